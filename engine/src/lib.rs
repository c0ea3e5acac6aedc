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
//! - A violation comes as a [`Case`], which is cut down to its [`Evidence`] off the hot path.
//! - A [`Replay`] drives a stream from recorded events, on their own clock.

mod bundle;
mod cel;
mod checker;
mod diagnostic;
mod event;
mod evidence;
mod ingest;
mod lint;
mod monitor;
mod replay;
mod report;
mod sample;
pub mod spec;
mod stream;
pub mod text;
mod throttle;
pub mod time;
mod value;
mod workload;

pub use bundle::{Bundle, MAX_CHECKERS, Manifest, Selector, is_dns_label, parse_part};
pub use checker::{Checker, DEFAULT_WARMUP, Program, parse_bytes};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use event::{
    Decoded, Event, FLUSHED, Framer, LineSplitter, MAX_EVENT_BYTES, QUEUING, RESERVED_PREFIX, Rejection, decode,
};
pub use evidence::{Case, Effort, Evidence};
pub use ingest::{Ingest, Mapped, Record, RedactionKey, otlp, validate_redaction};
pub use replay::{CheckerSummary, Replay, ReplaySummary};
pub use report::{CheckerId, Counts, Loss, Observed, Report, Sink, Violation, capped_sum};
pub use sample::Sample;
pub use stream::{Admission, Gap, SenderId, Stream};
pub use throttle::Throttle;
pub use workload::{Aggregate, Batch, Member, Mishaps, Relay, Shard};
