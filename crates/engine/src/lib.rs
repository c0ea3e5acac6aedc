//! Events in, verdicts out. Nothing here reads a clock or does I/O: time is always an argument.
//!
//! ```text
//! line ─decode─▶ Event ─▶ Stream ─▶ Monitor ─▶ Report
//!                         (gaps,    (one checker's
//!                          order)    state and deadlines)
//! ```
//!
//! - A [`Bundle`] compiles into [`Checker`]s. A [`Program`] is one checker with all that it needs to be compiled
//!   again somewhere else.
//! - An [`Ingest`] maps a bundle's spans and logs to events, and redacts them.
//! - A [`Stream`] takes one pod's events, notices what was lost, puts the rest in order and runs the checkers.
//! - A [`Relay`] passes a stream's events on to the [`Aggregate`]s, which run the checkers that span pods.
//! - A violation comes as a [`RawViolation`], which is cut down to its [`Counterexample`] off the hot path.
//! - A [`Replay`] drives a stream from recorded events, on their own clock.

mod bundle;
mod counterexample;
mod error;
mod monitor;
mod replay;
mod report;
mod sessions;
mod state;
mod stream;
mod violation;
mod workload;

pub use bundle::{Bundle, MAX_CHECKERS};
pub use counterexample::{RawViolation, ShrinkBudget};
pub use error::{RuleError, RuleField};
pub use replay::{CheckerSummary, Replay, ReplaySummary};
pub use report::{CheckerId, Loss, Report, Sink};
pub use stream::{Admission, Stream};
pub use violation::{Counterexample, Observed, Violation};
pub use workload::{Aggregate, Batch, BatchLosses, Relay};
