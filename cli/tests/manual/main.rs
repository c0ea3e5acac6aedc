//! The manual says what the code does: its references are generated, its bundles are valid, and its links resolve.
#![cfg(test)]

mod api;
mod commands;
mod examples;
mod links;
mod pages;
mod reference;
mod values;
