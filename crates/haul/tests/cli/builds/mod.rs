//! Builds other than the one under test: for other systems, with fewer features, installed, or in a release.

mod arm;
mod build;
mod installed;
mod released;
mod windows;
