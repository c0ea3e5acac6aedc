//! Keeps a checker from being fed by both a capture and a client library, which would each report an operation.

use std::sync::Arc;

use anyhow::{Result, ensure};
use telltale_core::event::{Event, RESERVED_PREFIX};
use telltale_lang::checker::Checker;

use crate::input::recording::Recording;

pub struct Feeds<'a> {
    /// Each with whether other files, and captures, have fed it. Empty unless there are files of both kinds.
    checkers: Vec<(&'a Checker, [bool; 2])>,
    is_capture: Vec<bool>,
}

impl<'a> Feeds<'a> {
    pub fn new(checkers: &'a [Arc<Checker>], recordings: &[Recording]) -> Feeds<'a> {
        let is_capture: Vec<_> = recordings.iter().map(Recording::is_capture).collect();
        let is_mixed = is_capture.contains(&true) && is_capture.contains(&false);
        let checkers = checkers.iter().filter(|_| is_mixed).map(|checker| (&**checker, [false; 2]));
        Feeds { checkers: checkers.collect(), is_capture }
    }

    pub fn note(&mut self, file: usize, event: &Event) -> Result<()> {
        for (checker, fed) in &mut self.checkers {
            let is_taken = checker.rules.iter().any(|rule| rule.may_match(event).is_some());
            fed[usize::from(self.is_capture[file])] |= is_taken && !event.op.starts_with(RESERVED_PREFIX);
            ensure!(
                *fed != [true; 2],
                "checker {:?} takes operations from both a capture and a file of events, which may each report the \
                 same one; check them apart",
                checker.name()
            );
        }
        Ok(())
    }
}
