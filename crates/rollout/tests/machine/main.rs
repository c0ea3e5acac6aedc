//! The stage machine, in a cluster that is only data.
#![cfg(test)]

mod consent;
mod edits;
mod findings;
mod model;
mod promotion;
mod quarantine;
mod sight;
mod world;
