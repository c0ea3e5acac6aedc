//! A checker to run, and the label under which its violations are raised.

use std::sync::Arc;

use telltale_core::spec::{Mode, Severity};
use telltale_lang::checker::Checker;
use telltale_protocol::Canary;

#[derive(Clone)]
pub struct Duty {
    /// While it stays the same, and so do the keys that are checked and the redactions, the checker keeps its state.
    pub id: String,
    pub bundle: String,
    pub bundle_namespace: String,
    pub revision: String,
    pub mode: Mode,
    pub canary: Option<Canary>,
    pub checker: Arc<Checker>,
}

impl Duty {
    pub fn severity(&self) -> Severity {
        self.checker.program.checker.severity.unwrap_or_default()
    }

    /// What a feed calls it. A pod that has yet to hear of a new redaction must not pass for one that has.
    pub fn feed_name(&self) -> String {
        let assignment = telltale_protocol::unqualified(&self.id).map_or(&*self.id, |(_, assignment)| assignment);
        format!("{assignment}#{}", self.checker.ingest.id)
    }

    /// Of the hundred buckets of keys.
    pub fn checked(&self) -> u8 {
        self.canary.as_ref().map_or(100, |canary| canary.checked)
    }

    /// Itself, and itself as it is for the keys that page, if it is a canary that has any.
    pub fn in_each_mode(&self) -> impl Iterator<Item = Duty> + use<> {
        let pages = self.canary.as_ref().is_some_and(|canary| !canary.alerting.is_empty()) && self.mode == Mode::Shadow;
        [self.clone()].into_iter().chain(pages.then(|| Duty { mode: Mode::Alerting, ..self.clone() }))
    }

    pub fn mode_for(&self, bucket: u8) -> Mode {
        if self.canary.as_ref().is_some_and(|canary| canary.alerting.contains(&bucket)) {
            Mode::Alerting
        } else {
            self.mode
        }
    }
}
