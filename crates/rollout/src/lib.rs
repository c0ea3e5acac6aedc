//! Decides where each checker runs, and when it has earned the next stage. No I/O, and time is an argument.
//!
//! ```text
//! (spec, status, what sidecars reported, the cluster, now) ─step─▶ status ─placements─▶ what sidecars run
//! ```
//!
//! - [`gate`] bounds a checker's false-positive rate, in a way that holds however often it is asked.
//! - [`Rollout::step`] is the stage machine. Stepping twice over the same tallies counts them once.
//! - [`notices`] words the decisions between one status and the next.
//! - [`summarize`] gives a bundle's status from those of its checkers.

mod absorb;
mod cluster;
mod evidence;
mod findings;
pub mod gate;
mod machine;
mod notices;
mod pace;
mod placement;
mod quarantine;
mod route;
mod share;
mod sight;
mod succession;
mod summary;
mod urgency;
mod waiting;
pub mod words;

pub use cluster::{Cluster, Consent, Coverage, Denial, DenialReason, INJECT, Leave, ObservedFinding};
pub use evidence::{Intake, PodTally, trial};
pub use machine::{Role, Rollout, all_revisions, revisions};
pub use notices::{Notice, notices};
pub use pace::Pace;
pub use placement::Placement;
pub use share::{Share, buckets};
pub use succession::is_expired;
pub use summary::{BundleState, StagePods, summarize};
pub use urgency::Urgency;
pub use waiting::soaks_until;
