//! Builds other than the one under test: for other systems, with fewer features, installed, or in a release.

mod build;
mod installed;
mod released;
mod small;
mod windows;
