//! Checkers from the events of a system's own tests. Nothing here does I/O.
//!
//! - A [`TraceReader`] cuts a file's events at its marks into [`Test`]s, each a list of completed [`Operation`]s.
//! - A [`HoldoutSplit`] holds some tests out. `mine` proposes candidates from the rest, each of one [`Pattern`], and
//!   [`model`] has a language model propose more.
//! - [`validate`] tries one candidate in the engine, and gives a [`ValidatedChecker`] or a [`ValidationError`].
//! - [`derive`] mines and validates, and gives a bundle's checkers with a [`DerivationReport`].
//! - A [`BundleHeader`] writes those checkers as YAML.
//! - [`score`] plants mutants in tests, and counts those that any checker catches.

mod bundle;
mod derivation;
mod example;
mod hash;
mod holdout;
mod mine;
pub mod model;
mod mutant;
mod path;
mod placeholders;
mod replay;
mod score;
mod trace;
mod validate;

pub use bundle::BundleHeader;
pub use derivation::{Derivation, DerivationReport, Dropped, InputSize, Kept, derive};
pub use holdout::HoldoutSplit;
pub use mine::Pattern;
pub use mutant::MutantKind;
pub use score::{CheckerScore, MutantCounts, MutantSampling, MutationTarget, Score, score};
pub use trace::{Assertion, Operation, Test, Trace, TraceReader};
pub use validate::{ValidatedChecker, ValidationError, ValidationStep, validate};
