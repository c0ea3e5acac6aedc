//! Events that are known to be missing.

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// Why events are missing. Each kind may hide more than the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Gap {
    /// They came before anyone listened.
    Join,
    Loss,
    /// Their sender died, so operations that it had begun may still take effect.
    #[serde(other)]
    Crash,
}

/// A stretch of time in which events are missing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LostInterval {
    pub since: Time,
    pub until: Time,
    pub gap: Gap,
}

impl LostInterval {
    pub fn merge_into(self, known: &mut Option<LostInterval>) {
        let LostInterval { since, until, gap } = known.unwrap_or(self);
        *known =
            Some(LostInterval { since: since.min(self.since), until: until.max(self.until), gap: gap.max(self.gap) });
    }
}
