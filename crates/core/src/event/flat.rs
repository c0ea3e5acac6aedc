//! A small object of scalars, left in its line. Building a map for it would cost more than checking it.

use std::sync::Arc;

use super::plain::{Span, scalar_value};
use crate::value::Value;

const MAX_MEMBERS: usize = 6;

#[derive(Clone, Debug)]
pub struct Flat {
    pub line: Arc<str>,
    pub members: Members,
}

/// Where each name, without its quotes, and each value are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Members {
    spans: [(Span, Span); MAX_MEMBERS],
    count: u8,
}

impl Members {
    /// Gives nothing if there is no room.
    pub fn push(&mut self, name: Span, value: Span) -> Option<()> {
        *self.spans.get_mut(usize::from(self.count))? = (name, value);
        self.count += 1;
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn iter(&self) -> std::slice::Iter<'_, (Span, Span)> {
        self.spans.get(..self.count.into()).unwrap_or_default().iter()
    }
}

impl Flat {
    /// Of two with one name, the last counts.
    #[inline(always)]
    pub fn member(&self, wanted: &[u8]) -> Option<Value> {
        let (_, value) = self.members.iter().rfind(|(name, _)| name.bytes(&self.line) == wanted)?;
        scalar_value(&self.line, *value)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, Value)> {
        self.members.iter().filter_map(|(name, value)| Some((name.text(&self.line), scalar_value(&self.line, *value)?)))
    }

    pub fn members_named(&self, is_wanted: impl Fn(&str) -> bool) -> Option<Members> {
        let mut kept = Members::default();
        let mut wanted = self.members.iter().filter(|(name, _)| is_wanted(name.text(&self.line)));
        wanted.try_for_each(|(name, value)| kept.push(*name, *value))?;
        Some(kept)
    }
}
