//! Events with no time, for checkers that need one. A replay gives such an event the time of the one before it, so
//! a deadline would always be met and `retain` would never delete.

use std::sync::Arc;

use telltale_cel::Expr;
use telltale_core::event::{Event, EventField};
use telltale_lang::checker::{Checker, Rule};

use crate::input::recording::Recording;

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Deadline,
    StartOrEnd,
    Retain,
    /// It has state, so it needs the order between files.
    Merging,
}

/// A checker that needs times.
struct TimedChecker {
    index: usize,
    checker: Arc<Checker>,
    need: Need,
    /// For each file, the events that the checker was given with no time.
    untimed: Vec<u64>,
}

pub struct UntimedEvents(Vec<TimedChecker>);

pub struct Complaint {
    /// The checker's place in its bundle.
    pub checker: usize,
    /// The checker's verdicts mean nothing.
    pub is_error: bool,
    pub message: String,
}

impl UntimedEvents {
    pub fn new(checkers: &[Arc<Checker>], files: usize) -> UntimedEvents {
        let timed = checkers.iter().enumerate().filter_map(|(index, checker)| {
            Some(TimedChecker { index, checker: checker.clone(), need: need(checker)?, untimed: vec![0; files] })
        });
        UntimedEvents(timed.collect())
    }

    /// Counts an event that has no time.
    pub fn count(&mut self, file: usize, event: &Event) {
        for TimedChecker { checker, untimed, .. } in &mut self.0 {
            let needs_time = |rule: &Rule| rule.matches(event).is_some() && (checker.has_state() || reads_times(rule));
            untimed[file] += u64::from(checker.rules.iter().any(needs_time));
        }
    }

    pub fn complaints(&self, recordings: &[Recording]) -> Vec<Complaint> {
        let any_has_times =
            recordings.iter().map(Recording::contents).any(|contents| contents.untimed < contents.events);
        let of_checker = |timed: &TimedChecker| {
            let files = recordings.iter().zip(&timed.untimed).filter(|(_, count)| **count > 0);
            files
                .filter_map(|(recording, count)| complaint(timed, recording, *count, any_has_times))
                .collect::<Vec<_>>()
        };
        self.0.iter().flat_map(of_checker).collect()
    }
}

fn complaint(timed: &TimedChecker, recording: &Recording, count: u64, any_has_times: bool) -> Option<Complaint> {
    let contents = recording.contents();
    let is_misnamed = contents.time_field.as_ref().is_some_and(|field| !field.is_in_payload);
    // A file may leave out a time on purpose, to mean that no time has passed.
    let has_no_time_at_all = contents.untimed == contents.events;
    let cannot_be_merged = has_no_time_at_all && any_has_times;
    if timed.need == Need::Merging && !cannot_be_merged {
        return None;
    }
    let is_error = is_misnamed
        || cannot_be_merged
        || has_no_time_at_all && (timed.need != Need::Retain || contents.time_field.is_some());
    let purpose = match timed.need {
        Need::Deadline => "for its deadline",
        Need::StartOrEnd => "as it reads `start` or `end`",
        Need::Retain => "for `retain`",
        Need::Merging => "to order them among those of the other files",
    };
    let remedy = match (&contents.time_field, recording.is_log()) {
        (Some(field), true) => format!("`{}` looks like one, so give it as the source's `event.end`", field.path),
        (Some(field), false) => format!("`{}` looks like one, so write it as the event's `time`", field.path),
        (None, true) => "give the source an `event.end`".into(),
        (None, false) => "give each a `time`, or a `start` and an `end`".into(),
    };
    let message = format!(
        "{}: {count} event(s) have no time, which checker {:?} needs {purpose}; {remedy}",
        recording.path.display(),
        timed.checker.name()
    );
    Some(Complaint { checker: timed.index, is_error, message })
}

fn need(checker: &Checker) -> Option<Need> {
    if checker.rules.iter().any(Rule::has_deadline) {
        Some(Need::Deadline)
    } else if checker.rules.iter().any(reads_times) {
        Some(Need::StartOrEnd)
    } else if checker.variables.iter().any(|variable| variable.retain.is_some()) {
        Some(Need::Retain)
    } else {
        checker.has_state().then_some(Need::Merging)
    }
}

/// A message decides nothing, so it does not count.
fn reads_times(rule: &Rule) -> bool {
    let message = rule.check.as_ref().and_then(|check| check.message.as_ref());
    rule.expressions().filter(|expr| message.is_none_or(|message| !std::ptr::eq(*expr, message))).any(has_time)
}

fn has_time(expr: &Expr) -> bool {
    matches!(expr, Expr::Field(EventField::Start | EventField::End)) || expr.parts().into_iter().any(has_time)
}
