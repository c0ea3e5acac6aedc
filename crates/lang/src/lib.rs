//! The checker language: reads manifests, compiles checkers, and finds mistakes in them. It runs none.

pub mod checker;
pub mod lint;
pub mod manifest;
