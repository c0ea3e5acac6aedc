//! Notes the tests, events and losses of a run as they come. It does no I/O, and reads no clock.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Value as Json, json};
use telltale_core::text::shorten;
use telltale_core::time::Time;

use super::line::Line;
use super::sequence::{Continuity, Place, Sequences};

pub const BEGIN: &str = "telltale.test.begin";
pub const END: &str = "telltale.test.end";
const ASSERT: &str = "telltale.test.assert";
const PING: &str = "telltale.ping";
const MAX_EVENTS: usize = 10_000_000;
const MAX_SPOOL_BYTES: u64 = 8 << 30;
const MAX_TESTS: usize = 200_000;
const MAX_LOSSES: usize = 1000;
const MAX_TEXT_BYTES: usize = 1000;
const SECOND: i64 = 1_000_000_000;

/// A connection to the socket, or all of HTTP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sender(pub u64);

#[derive(Default)]
pub struct Test {
    pub name: String,
    /// The arguments of its `begin` mark.
    pub begin: Json,
    /// Nothing, if it never ended.
    pub passed: Option<bool>,
    /// Why its trace may not be what happened.
    pub spoiled: Option<String>,
    pub events: Vec<Event>,
    pub sender: Sender,
    /// By its marks' arrivals, which place the lines of its own sender.
    pub arrivals: Range<Time>,
    /// By its marks' own times, which place the lines of others.
    pub times: Range<Time>,
    pub has_own_time: bool,
}

pub struct Event {
    /// In the spool.
    pub bytes: Range<u64>,
    pub is_assertion: bool,
    pub sender: Sender,
    /// By this machine's clock: its own, if they can be, and else its arrival.
    pub start: Time,
    pub end: Time,
    /// The end that its line gives.
    pub written_end: Option<Time>,
}

pub struct Loss {
    /// Nothing, if it may be anybody's.
    pub sender: Option<Sender>,
    pub arrivals: Range<Time>,
    pub times: Range<Time>,
    pub cause: String,
}

#[derive(Default)]
pub struct Ledger {
    pub tests: Vec<Test>,
    /// Events that came while their sender had no test open.
    pub unplaced: Vec<Event>,
    /// Indexes of `tests`, by the sender that began them.
    pub begun: HashMap<Sender, Vec<usize>>,
    pub losses: Vec<Loss>,
    pub loss_count: u64,
    began: Time,
    last_lines: HashMap<Sender, Place>,
    sequences: Sequences,
    events: usize,
    spooled: u64,
}

impl Test {
    pub fn spoil(&mut self, cause: &str) {
        self.spoiled.get_or_insert_with(|| shorten(cause.into(), MAX_TEXT_BYTES));
    }
}

impl Ledger {
    pub fn new(began: Time) -> Ledger {
        Ledger { began, ..Ledger::default() }
    }

    /// Gives the text to add to the spool, if there is any.
    pub fn take(&mut self, sender: Sender, line: &Line, arrival: Time) -> Option<String> {
        // A test may fake its clock, and whole seconds are too coarse to tell tests apart.
        let own = line.times.filter(|(start, end)| *start >= self.began && *end <= arrival && start.0 % SECOND != 0);
        let (start, end) = own.unwrap_or((arrival, arrival));
        let place = Place { arrival, end };
        match self.sequences.follow(sender, line, place, self.tests.len()) {
            Continuity::Unbroken => {}
            Continuity::Resend => return None,
            Continuity::Hole(before) => {
                let since = before.unwrap_or(Place { arrival, end: start });
                self.note_loss(sender, "a sender lost events, as a hole in its `seq` shows", since, place);
            }
        }
        if self.last_lines.len() >= MAX_TESTS {
            self.last_lines.clear();
        }
        self.last_lines.insert(sender, place);
        match line.op.as_str() {
            PING => {}
            BEGIN if self.tests.len() < MAX_TESTS => self.begin(sender, &line.field("args"), place, own.is_some()),
            END => self.end(sender, &line.field("args"), &line.field("result"), place),
            op if op != BEGIN && self.events < MAX_EVENTS && self.spooled < MAX_SPOOL_BYTES => {
                return Some(self.keep(sender, line, start, place));
            }
            _ => self.lose(sender, "the recording is too large", arrival),
        }
        None
    }

    /// What was lost lies somewhere after the sender's last good line.
    pub fn lose(&mut self, sender: Sender, cause: &str, arrival: Time) {
        let now = Place { arrival, end: arrival };
        self.note_loss(sender, cause, self.last_lines.get(&sender).copied().unwrap_or(now), now);
    }

    fn note_loss(&mut self, sender: Sender, cause: &str, since: Place, until: Place) {
        self.loss_count += 1;
        let (arrivals, times) = (since.arrival..until.arrival, since.end.min(until.end)..since.end.max(until.end));
        let is_full = self.losses.len() >= MAX_LOSSES;
        match self.losses.last_mut() {
            Some(last) if is_full || last.sender == Some(sender) && arrivals.start <= last.arrivals.end => {
                last.sender = last.sender.filter(|known| *known == sender);
                last.arrivals = last.arrivals.start.min(arrivals.start)..arrivals.end;
                last.times = last.times.start.min(times.start)..last.times.end.max(times.end);
            }
            _ => self.losses.push(Loss { sender: Some(sender), arrivals, times, cause: cause.into() }),
        }
    }

    fn keep(&mut self, sender: Sender, line: &Line, start: Time, place: Place) -> String {
        let is_assertion = line.op == ASSERT;
        let added_time = (line.times.is_none() && !is_assertion).then_some(place.arrival);
        let text = line.text(added_time);
        let bytes = self.spooled..self.spooled + text.len() as u64;
        (self.spooled, self.events) = (bytes.end, self.events + 1);
        let written_end = line.times.map(|(_, end)| end).or(added_time);
        let event = Event { bytes, is_assertion, sender, start, end: place.end, written_end };
        match self.owner(sender, start) {
            Some(index) => self.tests[index].events.push(event),
            None => self.unplaced.push(event),
        }
        text
    }

    /// The sender's test in which an operation began, though it may end in a later one.
    fn owner(&self, sender: Sender, start: Time) -> Option<usize> {
        let had_begun = |test: &Test| !test.has_own_time || test.times.start <= start;
        let index = *self.begun.get(&sender)?.iter().rfind(|index| had_begun(&self.tests[**index]))?;
        (start <= self.tests[index].times.end).then_some(index)
    }

    fn begin(&mut self, sender: Sender, args: &Json, place: Place, has_own_time: bool) {
        let name = text(&args["name"]).unwrap_or_else(|| format!("test {}", self.tests.len() + 1));
        let mut begin = json!({"name": name});
        if let Some(file) = text(&args["file"]) {
            begin["file"] = file.into();
        }
        if let Some(line) = args["line"].as_u64() {
            begin["line"] = line.into();
        }
        let (arrivals, times) = (place.arrival..Time::MAX, place.end..Time::MAX);
        self.begun.entry(sender).or_default().push(self.tests.len());
        self.tests.push(Test { name, begin, sender, arrivals, times, has_own_time, ..Test::default() });
    }

    fn end(&mut self, sender: Sender, args: &Json, result: &Json, place: Place) {
        let name = text(&args["name"]);
        let is_meant = |test: &Test| test.passed.is_none() && name.as_ref().is_none_or(|name| *name == test.name);
        let own =
            self.begun.get(&sender).and_then(|own| own.iter().copied().rfind(|index| is_meant(&self.tests[*index])));
        // A script may make a connection for each mark.
        let Some(index) = own.or_else(|| self.tests.iter().rposition(is_meant)) else {
            return self.note_loss(sender, "a test ended that had not begun", place, place);
        };
        let test = &mut self.tests[index];
        (test.passed, test.arrivals.end, test.times.end) = (Some(result["passed"] == true), place.arrival, place.end);
        text(&result["spoiled"]).inspect(|cause| test.spoil(cause));
        let siblings = self.begun.get(&test.sender).map(Vec::as_slice).unwrap_or_default();
        if let overlapping @ [_, _, ..] = &siblings[siblings.partition_point(|sibling| *sibling < index)..] {
            overlapping.iter().for_each(|index| self.tests[*index].spoil("one sender ran several tests at once"));
        }
    }
}

fn text(value: &Json) -> Option<String> {
    value.as_str().map(|text| shorten(text.into(), MAX_TEXT_BYTES))
}
