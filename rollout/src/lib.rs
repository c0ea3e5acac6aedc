//! Decides where each checker runs, and when it has earned the next stage. No I/O, and time is an argument.
//!
//! ```text
//! (spec, status, what sidecars reported, the cluster, now) ─step─▶ status ─placements─▶ what sidecars run
//! ```
//!
//! - [`gate`] bounds a checker's false-positive rate, in a way that holds however often it is asked.
//! - [`Rollout::step`] is the stage machine. Stepping twice over the same tallies counts them once.
//! - [`summarize`] gives a bundle's status from those of its checkers.

mod cluster;
mod evidence;
mod findings;
pub mod gate;
mod machine;
mod pace;
mod route;
mod summary;
mod urgency;
mod waiting;
pub mod words;

pub use cluster::{Cluster, Consent, Coverage, INJECT, ObservedFinding};
pub use evidence::{Intake, PodTally, trial};
pub use machine::{Placement, Role, Rollout, revisions};
pub use pace::Pace;
pub use summary::{BundleState, StagePods, summarize};
pub use urgency::Urgency;
