//! The native module of haul's Python package.
