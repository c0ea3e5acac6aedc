//! The threads that evaluate expressions.

use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result};

/// Evaluation recurses as deep as an expression or a value is nested.
const STACK_BYTES: usize = 16 << 20;

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = Builder::new().name(name.into()).stack_size(STACK_BYTES);
    thread.spawn(work).with_context(|| format!("cannot start the {name} thread"))
}
