//! Maps, which in state can be partly in doubt.

use std::sync::Arc;

use super::entries::Entries;
use super::{OpaqueKind, Value};

/// What is known of a variable or a map entry.
#[derive(Clone, Debug, Default)]
pub enum Cell {
    #[default]
    Absent,
    /// It may or may not have a value.
    Doubtful,
    Set(Value),
}

#[derive(Clone, Debug, Default)]
pub struct Map {
    entries: Entries<Value, Cell>,
    /// Keys that are not listed are doubtful. Only then are absent keys listed.
    open: bool,
    /// Made to hold a doubt, so that even its existence is not certain.
    tentative: bool,
    counts: Counts,
    entries_weight: usize,
    /// The greatest that an entry has had; it never falls.
    entries_depth: usize,
}

/// How many entries there are of each kind that makes answers uncertain.
#[derive(Clone, Debug, Default)]
struct Counts {
    doubtful: u32,
    /// Entries that are set, to a map with doubt inside it.
    partial: u32,
    uncaptured_values: u32,
    uncaptured_keys: u32,
    redacted_keys: u32,
    digest_keys: u32,
}

impl Counts {
    /// Calls `change` with each count that the entry belongs to.
    #[inline]
    fn update(&mut self, key: &Value, cell: &Cell, change: impl Fn(&mut u32)) {
        match key.opaque_kind() {
            Some(OpaqueKind::Redacted | OpaqueKind::PartlyRedacted) => change(&mut self.redacted_keys),
            Some(OpaqueKind::Digest) => change(&mut self.digest_keys),
            Some(OpaqueKind::Uncaptured) => change(&mut self.uncaptured_keys),
            Some(OpaqueKind::WideNumber) | None => {}
        }
        match cell {
            _ if cell.presence().is_none() => change(&mut self.doubtful),
            Cell::Set(value) if !value.is_known() => {
                if value.has_doubt() {
                    change(&mut self.partial);
                }
                if value.has_uncaptured() {
                    change(&mut self.uncaptured_values);
                }
            }
            _ => {}
        }
    }
}

/// A path ran through a value that has no entries. It holds that value's type.
#[derive(Debug, thiserror::Error)]
#[error("the target is inside a value of type {0}, which has no entries")]
pub struct NotAMap(pub &'static str);

impl Cell {
    /// Whether there is a value, if that is known.
    pub fn presence(&self) -> Option<bool> {
        match self {
            Cell::Absent => Some(false),
            Cell::Doubtful => None,
            Cell::Set(Value::Map(map)) if map.tentative => None,
            Cell::Set(_) => Some(true),
        }
    }

    pub fn has_doubt(&self) -> bool {
        match self {
            Cell::Absent => false,
            Cell::Doubtful => true,
            Cell::Set(value) => !value.is_known(),
        }
    }

    /// Unlike equality of values, this tells doubts apart.
    pub fn is_same(&self, other: &Cell) -> bool {
        match (self, other) {
            (Cell::Absent, Cell::Absent) | (Cell::Doubtful, Cell::Doubtful) => true,
            (Cell::Set(Value::Map(a)), Cell::Set(Value::Map(b))) => {
                let outline = |map: &Map| (map.open, map.tentative, map.entries.len());
                let mut pairs = a.entries.iter().zip(b.entries.iter());
                Arc::ptr_eq(a, b) || outline(a) == outline(b) && pairs.all(|(a, b)| a.0 == b.0 && a.1.is_same(b.1))
            }
            // 1 and 1.0 are equal, but do not divide alike.
            (Cell::Set(a), Cell::Set(b)) => {
                let outline = |value: &Value| (value.type_name(), value.has_uncaptured());
                outline(a) == outline(b) && !a.has_doubt() && !b.has_doubt() && a == b
            }
            _ => false,
        }
    }

    pub fn weight(&self) -> usize {
        match self {
            Cell::Set(value) => value.weight(),
            Cell::Absent | Cell::Doubtful => size_of::<Cell>(),
        }
    }

    /// Puts `new` at `path` below this cell, and makes the maps above it.
    /// A value in the way that is not a map becomes doubtful.
    pub fn write(&mut self, path: &[Value], new: Cell) -> Result<(), NotAMap> {
        let Some((key, rest)) = path.split_first() else {
            *self = new;
            return Ok(());
        };
        let mut map = match std::mem::replace(self, Cell::Doubtful) {
            Cell::Absent if matches!(new, Cell::Absent) => {
                *self = Cell::Absent;
                return Ok(());
            }
            Cell::Absent => Arc::new(Map { tentative: true, ..Map::default() }),
            Cell::Doubtful => Arc::new(Map { tentative: true, open: true, ..Map::default() }),
            Cell::Set(Value::Map(map)) => map,
            // An opaque value may be a map, with any entries.
            Cell::Set(Value::Opaque(opaque)) if opaque.kind != OpaqueKind::WideNumber => {
                Arc::new(Map { tentative: true, open: true, ..Map::default() })
            }
            Cell::Set(other) => return Err(NotAMap(other.type_name())),
        };
        let inner = Arc::make_mut(&mut map);
        inner.tentative &= !matches!(new, Cell::Set(_));
        let mut entry = inner.take(key);
        let written = entry.write(rest, new);
        inner.put(key.clone(), entry);
        *self = Cell::Set(Value::Map(map));
        written
    }
}

impl Map {
    /// A map that may have any entries.
    pub fn with_unlisted_entries() -> Map {
        Map { open: true, ..Map::default() }
    }

    pub fn get(&self, key: &Value) -> &Cell {
        self.entries.get(key).unwrap_or(if self.open { &Cell::Doubtful } else { &Cell::Absent })
    }

    /// Like `get`, as a checker sees the map: an opaque key may stand for any key of another kind.
    pub fn find(&self, key: &Value) -> &Cell {
        match self.get(key) {
            Cell::Absent if self.has_key_of_another_kind(key) => &Cell::Doubtful,
            cell => cell,
        }
    }

    fn has_key_of_another_kind(&self, key: &Value) -> bool {
        let Counts { redacted_keys, digest_keys, uncaptured_keys, .. } = self.counts;
        match key {
            Value::Null => false,
            _ if key.is_redacted() => self.entries.len() > redacted_keys as usize,
            _ if key.as_digest().is_some() => self.entries.len() > digest_keys as usize,
            _ => redacted_keys + digest_keys + uncaptured_keys > 0,
        }
    }

    pub fn insert(&mut self, key: Value, value: Value) {
        self.take(&key);
        self.put(key, Cell::Set(value));
    }

    /// The entries that are set, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.entries.iter().filter_map(|(key, cell)| match cell {
            Cell::Set(value) => Some((key, value)),
            Cell::Absent | Cell::Doubtful => None,
        })
    }

    /// Every key of which something is recorded.
    pub fn listed_keys(&self) -> impl Iterator<Item = &Value> {
        self.entries.iter().map(|(key, _)| key)
    }

    /// Every entry of which something is recorded, in key order.
    pub fn cells(&self) -> impl Iterator<Item = (&Value, &Cell)> {
        self.entries.iter()
    }

    /// Whether there can be no entry but those of `cells`. Keys that were not captured may have run together.
    pub fn lists_every_key(&self) -> bool {
        !self.open && self.counts.uncaptured_keys == 0
    }

    /// Whether the map may not be there at all.
    pub fn is_tentative(&self) -> bool {
        self.tentative
    }

    /// The number of entries, if it is known which there are.
    pub fn known_len(&self) -> Option<usize> {
        (self.lists_every_key() && self.counts.doubtful == 0).then_some(self.entries.len())
    }

    pub(super) fn has_doubt(&self) -> bool {
        self.open || self.tentative || self.counts.doubtful + self.counts.partial > 0
    }

    pub(super) fn has_uncaptured(&self) -> bool {
        self.counts.uncaptured_keys + self.counts.uncaptured_values > 0
    }

    /// Ends the doubt about keys that are not listed: they are absent.
    pub fn close(&mut self) {
        if std::mem::take(&mut self.open) {
            let absent = self.entries.iter().filter(|(_, cell)| matches!(cell, Cell::Absent));
            for key in absent.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                self.take(&key);
            }
        }
    }

    pub(super) fn weight(&self) -> usize {
        // The list of entries starts with room for four.
        self.entries_weight.saturating_add(size_of::<Map>() + 2 * size_of::<(Value, Cell)>())
    }

    pub(super) fn depth(&self) -> usize {
        self.entries_depth + 1
    }

    fn take(&mut self, key: &Value) -> Cell {
        let unlisted = if self.open { Cell::Doubtful } else { Cell::Absent };
        let Some((key, cell)) = self.entries.remove(key) else { return unlisted };
        self.entries_weight = self.entries_weight.saturating_sub(entry_weight(&key, &cell));
        self.counts.update(&key, &cell, |count| *count -= 1);
        cell
    }

    /// The key must not be listed.
    fn put(&mut self, key: Value, cell: Cell) {
        // A doubt is listed even in an open map, since it must outlast the map being closed.
        if matches!(cell, Cell::Absent) && !self.open {
            return;
        }
        self.count(&key, &cell);
        self.entries.insert(key, cell);
    }

    /// Adds an entry to the totals.
    fn count(&mut self, key: &Value, cell: &Cell) {
        self.entries_weight = self.entries_weight.saturating_add(entry_weight(key, cell));
        self.entries_depth = self.entries_depth.max(key.depth());
        if let Cell::Set(value) = cell {
            self.entries_depth = self.entries_depth.max(value.depth());
        }
        self.counts.update(key, cell, |count| *count += 1);
    }
}

/// The storage is about half full, so each entry pays for an empty place too.
fn entry_weight(key: &Value, cell: &Cell) -> usize {
    key.weight().saturating_add(cell.weight()).saturating_add(size_of::<(Value, Cell)>())
}

impl FromIterator<(Value, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (Value, Value)>>(entries: I) -> Map {
        let entries = Entries::from_pairs(entries.into_iter().map(|(key, value)| (key, Cell::Set(value))).collect());
        let mut map = Map::default();
        for (key, cell) in entries.iter() {
            map.count(key, cell);
        }
        Map { entries, ..map }
    }
}
