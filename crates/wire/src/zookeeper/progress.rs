//! How far a connection has come, and what its persistent watches were told between two replies: `zk.progress`.

use std::collections::BTreeMap;

use smol_str::{SmolStr, format_smolstr};
use telltale_core::value::{Map, Value};

use super::args;
use super::watches::{Mode, Watches};
use crate::reporter::{Fields, Reporter};

/// It bounds what one event costs to check.
const MAX_TOLD: usize = 1000;

#[derive(Default)]
pub struct Progress {
    /// Counts the notifications since the last reply, by `TYPE path`.
    told: BTreeMap<SmolStr, i64>,
    told_bytes: usize,
    reached: i64,
    /// The zxid of the last notification that had one.
    last_told: i64,
}

impl Progress {
    pub fn weight(&self) -> usize {
        self.told_bytes
    }

    /// The zxid after which the next notification's change must be. The changes of a multi share a zxid.
    pub fn next_is_after(&self) -> Option<i64> {
        Some(self.reached.max(self.last_told - 1)).filter(|&zxid| zxid > 0)
    }

    pub fn notified(&mut self, kind: &str, path: &str, zxid: i64, watches: &Watches) {
        self.last_told = self.last_told.max(zxid);
        if !watches.persistent().is_empty() && self.told.len() <= MAX_TOLD {
            let count = self.told.entry(format_smolstr!("{kind} {path}")).or_insert_with_key(|name| {
                self.told_bytes += size_of::<(SmolStr, i64)>() + name.len();
                0
            });
            *count += 1;
        }
    }

    /// A reply comes after the notifications of every change up to its zxid.
    pub fn pass_to(&mut self, zxid: i64, watches: &Watches, out: &mut Reporter) {
        if zxid <= self.reached {
            return;
        }
        let after = std::mem::replace(&mut self.reached, zxid);
        let told = std::mem::take(&mut self.told);
        self.told_bytes = 0;
        if told.len() > MAX_TOLD {
            out.skip("spans with too many ZooKeeper notifications");
        } else if !watches.persistent().is_empty() {
            let watch = |(path, mode): &(SmolStr, Mode)| {
                Fields::new()
                    .with("path", Value::String(path.clone()))
                    .with("recursive", Value::Bool(*mode == Mode::Recursive))
                    .into()
            };
            let args = args::common().with("watches", Value::list(watches.persistent().iter().map(watch).collect()));
            let told: Map = told.into_iter().map(|(name, count)| (Value::String(name), Value::Int(count))).collect();
            let span = Fields::new().with("after", Value::Int(after)).with("through", Value::Int(zxid));
            out.emit("zk.progress", args, span.with("told", told));
        }
    }
}
