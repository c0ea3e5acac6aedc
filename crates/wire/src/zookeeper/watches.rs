//! The watches that a connection has set, and that have neither fired nor been removed.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use smol_str::SmolStr;
use telltale_core::value::Value;

use crate::reporter::{Fields, Reporter};

const MAX_ONE_SHOT: usize = 1000;
/// These bound what one event costs to check.
const MAX_PERSISTENT: usize = 20;
const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Mode {
    Data,
    Children,
    Persistent,
    Recursive,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Mode::Data => "data",
            Mode::Children => "children",
            Mode::Persistent => "persistent",
            Mode::Recursive => "recursive",
        }
    }

    pub fn names(modes: impl IntoIterator<Item = Mode>) -> Value {
        Value::list(modes.into_iter().map(|mode| mode.name().into()).collect())
    }

    pub fn is_one_shot(self) -> bool {
        matches!(self, Mode::Data | Mode::Children)
    }
}

#[derive(Default)]
pub struct Watches {
    /// Hashes of a path and a mode, which take less room than paths.
    one_shot: BTreeSet<u64>,
    persistent: Vec<(SmolStr, Mode)>,
    /// The connection may have others too.
    is_partial: bool,
}

impl Watches {
    pub fn weight(&self) -> usize {
        2 * size_of::<u64>() * self.one_shot.len() + self.persistent.iter().map(|(path, _)| path.len()).sum::<usize>()
    }

    pub fn persistent(&self) -> &[(SmolStr, Mode)] {
        &self.persistent
    }

    pub fn has(&self, path: &str, mode: Mode) -> bool {
        if mode.is_one_shot() {
            return self.one_shot.contains(&hash(path, mode));
        }
        self.persistent.iter().any(|(watched, own)| watched == path && *own == mode)
    }

    pub fn add(&mut self, path: &str, mode: Mode, out: &mut Reporter) {
        if self.has(path, mode) {
            return;
        }
        if mode.is_one_shot() && self.one_shot.len() < MAX_ONE_SHOT {
            self.one_shot.insert(hash(path, mode));
        } else if !mode.is_one_shot() && self.persistent.len() < MAX_PERSISTENT && path.len() <= MAX_PATH_BYTES {
            self.persistent.push((path.into(), mode));
        } else {
            self.lose_track(out);
        }
    }

    /// A watch may have been set that is not held here.
    pub fn lose_track(&mut self, out: &mut Reporter) {
        self.is_partial = true;
        out.skip("ZooKeeper watches that are not followed");
    }

    /// Any watch may have been set or removed.
    pub fn forget(&mut self) {
        *self = Watches { is_partial: true, ..Watches::default() };
    }

    pub fn remove(&mut self, path: &str, modes: &[Mode]) {
        for &mode in modes {
            self.one_shot.remove(&hash(path, mode));
        }
        self.persistent.retain(|(watched, mode)| watched != path || !modes.contains(mode));
    }

    /// Ends the one-shot watches that a notification of this kind fires.
    pub fn fire(&mut self, kind: &str, path: &str) {
        let modes: &[Mode] = match kind {
            "CREATED" | "CHANGED" => &[Mode::Data],
            "CHILD" => &[Mode::Children],
            "DELETED" => &[Mode::Data, Mode::Children],
            _ => &[],
        };
        self.remove(path, modes);
    }

    /// Every watch on a path, and the persistent ones above it. `None` if there may be more.
    pub fn near(&self, path: &str) -> Option<Value> {
        if self.is_partial {
            return None;
        }
        let is_at_or_under = |root: &str| {
            root == "/" || path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let one_shot =
            [(path, Mode::Data), (path, Mode::Children)].into_iter().filter(|&(_, mode)| self.has(path, mode));
        let persistent = self.persistent.iter().map(|(root, mode)| (root.as_str(), *mode));
        let near = one_shot.chain(persistent.filter(|(root, _)| is_at_or_under(root)));
        let watches = near.map(|(root, mode)| Fields::new().with("path", root).with("mode", mode.name()).into());
        Some(Value::list(watches.collect()))
    }
}

fn hash(path: &str, mode: Mode) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((path, mode))
}
