//! A connection's persistent watches, and what they were told between two replies, which is `zk.progress`.

use std::collections::BTreeMap;

use smol_str::{SmolStr, format_smolstr};
use telltale_core::value::{Map, Value};

use super::requests;
use crate::reporter::{Fields, Reporter};

/// These bound what one event costs to check.
const MAX_WATCHES: usize = 20;
const MAX_TOLD: usize = 1000;
const MAX_PATH_BYTES: usize = 4096;

#[derive(Default)]
pub struct PersistentWatches {
    /// By path, and whether each is recursive. Older servers keep only a path's latest watch.
    watches: Vec<(SmolStr, bool)>,
    /// Counts the notifications since the last reply, by `TYPE path`.
    told: BTreeMap<SmolStr, i64>,
    told_bytes: usize,
    reached: i64,
}

impl PersistentWatches {
    pub fn weight(&self) -> usize {
        self.told_bytes + self.watches.iter().map(|(path, _)| path.len()).sum::<usize>()
    }

    pub fn add(&mut self, path: SmolStr, is_recursive: bool, out: &mut Reporter) {
        if let Some(watch) = self.watches.iter_mut().find(|(watched, _)| *watched == path) {
            watch.1 = is_recursive;
        } else if self.watches.len() < MAX_WATCHES && path.len() <= MAX_PATH_BYTES {
            self.watches.push((path, is_recursive));
        } else {
            out.skip("ZooKeeper watches that are over a limit");
        }
    }

    pub fn remove(&mut self, path: &str) {
        self.watches.retain(|(watched, _)| watched != path);
    }

    pub fn notified(&mut self, kind: &str, path: &str) {
        if !self.watches.is_empty() && self.told.len() <= MAX_TOLD {
            let count = self.told.entry(format_smolstr!("{kind} {path}")).or_insert_with_key(|name| {
                self.told_bytes += size_of::<(SmolStr, i64)>() + name.len();
                0
            });
            *count += 1;
        }
    }

    /// A reply comes after the notifications of every change up to its zxid.
    pub fn pass_to(&mut self, zxid: i64, out: &mut Reporter) {
        if zxid <= self.reached {
            return;
        }
        let after = std::mem::replace(&mut self.reached, zxid);
        let told = std::mem::take(&mut self.told);
        self.told_bytes = 0;
        if told.len() > MAX_TOLD {
            out.skip("spans with too many ZooKeeper notifications");
        } else if !self.watches.is_empty() {
            let watch = |(path, is_recursive): &(SmolStr, bool)| {
                Fields::new()
                    .with("path", Value::String(path.clone()))
                    .with("recursive", Value::Bool(*is_recursive))
                    .into()
            };
            let args = requests::args().with("watches", Value::list(self.watches.iter().map(watch).collect()));
            let told: Map = told.into_iter().map(|(name, count)| (Value::String(name), Value::Int(count))).collect();
            let span = Fields::new().with("after", Value::Int(after)).with("through", Value::Int(zxid));
            out.emit("zk.progress", args, span.with("told", told));
        }
    }
}
