//! The tap: where it is injected, and an unmodified Redis that is checked through it.

mod injection;
mod redis;
