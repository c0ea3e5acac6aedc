//! Proposes checkers from what the tests show. It knows no system, operation or field by name.
//!
//! Each module looks for one family of patterns in the [`Corpus`], and asks for enough evidence that chance is an
//! unlikely explanation. None has the last word: the engine has, in validation.

mod agreement;
mod builder;
mod column;
mod condition;
mod corpus;
mod delivery;
mod exclusion;
mod flow;
mod invariants;
mod keys;
mod members;
mod monotonic;
mod queue;
mod register;
mod shape;
mod subscription;
mod table;

use corpus::Corpus;
use serde::Serialize;
use telltale_core::spec::CheckerSpec;

use crate::trace::Test;

/// The families of checkers, the most useful first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    Value,
    Refusal,
    Members,
    Order,
    Exclusion,
    Rising,
    Agreement,
    AtMostOnce,
    OnlyAfter,
    Deadline,
    Relation,
    Constant,
    Shape,
    /// Whatever a language model wrote.
    Model,
}

pub struct Proposal {
    pub pattern: Pattern,
    /// Each variant is tried only if those before it are dropped.
    pub variants: Vec<CheckerSpec>,
    /// Whether the checker reads a field that the tests asserted on.
    pub is_asserted: bool,
}

pub struct Search {
    pub proposals: Vec<Proposal>,
    /// How many operations the search looked at.
    pub operations: usize,
    /// False if the search ran out of its budget.
    pub is_complete: bool,
}

impl Proposal {
    fn new(pattern: Pattern, checker: CheckerSpec) -> Proposal {
        Proposal::with_fallbacks(pattern, vec![checker])
    }

    fn with_fallbacks(pattern: Pattern, mut variants: Vec<CheckerSpec>) -> Proposal {
        variants.dedup();
        Proposal { pattern, variants, is_asserted: false }
    }

    fn asserted_if(self, is_asserted: bool) -> Proposal {
        Proposal { is_asserted, ..self }
    }
}

/// Searches each test's first operations, whose number is given with the test.
pub fn search(tests: &[(&Test, usize)]) -> Search {
    let corpus = Corpus::new(tests);
    let (mut proposals, is_complete) = register::propose(&corpus);
    let flows = flow::find(&corpus);
    proposals.extend(members::propose(&corpus));
    proposals.extend(queue::propose(&corpus, &flows));
    proposals.extend(exclusion::propose(&corpus));
    proposals.extend(monotonic::propose(&corpus));
    proposals.extend(agreement::propose(&corpus));
    proposals.extend(delivery::propose(&corpus, &flows));
    proposals.extend(subscription::propose(&corpus));
    proposals.extend(invariants::propose(&corpus));
    proposals.extend(shape::propose(&corpus));
    proposals.sort_by_key(|proposal| (!proposal.is_asserted, proposal.pattern));
    Search { proposals, operations: corpus.events.len(), is_complete }
}
