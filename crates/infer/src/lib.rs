//! Checkers from the events of a system's own tests. Nothing here does I/O.
//!
//! ```text
//! events ─TraceReader─▶ Test ─Split─▶ mine ─candidates─▶ validate ─Survivor─▶ Derivation ─Header─▶ YAML
//!                        │           model                  └─Flaw─▶ Report
//!                        └─mutants─▶ Score
//! ```
//!
//! - A [`TraceReader`] cuts a file's events at its marks into [`Test`]s, each a list of completed [`Operation`]s.
//! - A [`Split`] holds some of them out. `mine` proposes candidates from the rest, each of one [`Pattern`].
//! - [`validate`] tries one candidate in the engine. It gives a [`Survivor`], or the [`Flaw`] for which it is dropped.
//! - [`derive`] does both, and gives the checkers of a bundle with a [`Report`]. A [`Header`] makes them YAML.
//! - [`score`] plants mutants in tests, and counts those that any checkers catch.

mod bundle;
mod derivation;
mod example;
mod hash;
mod holdout;
mod mine;
pub mod model;
mod mutant;
mod path;
mod replay;
mod score;
mod trace;
mod validate;

pub use bundle::Header;
pub use derivation::{Derivation, Dropped, Kept, Portion, Report, derive};
pub use holdout::Split;
pub use mine::Pattern;
pub use mutant::MutantKind;
pub use score::{CheckerScore, Sampling, Score, Tally, Target, score};
pub use trace::{Assertion, Operation, Test, Trace, TraceReader};
pub use validate::{Flaw, Stage, Survivor, validate};
