//! The lines of one request or connection, on their way into the inbox.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::Serialize;
use telltale_core::event::{FLUSHED, Framer, LineSplitter, MAX_EVENT_BYTES, QUEUING, Rejection, decode};
use telltale_core::sequence::SenderId;
use telltale_core::time::Time;

use super::{POD, Receiver, not_ahead};
use crate::clock;
use crate::inbox::{Lines, Message};
use crate::metrics::{Dropped, Gap, Source};

/// Of lines that have not ended, over all connections.
const MAX_HELD_BYTES: usize = 8 << 20;
/// Clients write within milliseconds, so what died in a queue is no older than this.
const MAX_QUEUED: Duration = Duration::from_secs(2);
const NAMED_REJECTIONS: usize = 10;

/// What became of the lines of one request or connection.
#[derive(Debug, Default, Serialize)]
pub struct Receipt {
    pub accepted: u64,
    pub rejected: u64,
    /// Valid, but there was no room.
    pub dropped: u64,
    /// The first few rejections.
    errors: Vec<LineError>,
}

#[derive(Debug, Serialize)]
struct LineError {
    line: u64,
    message: String,
}

/// One request or connection. If it is dropped before `finish`, it was cut off, and events may be lost.
pub struct Feed<'a> {
    lines: Splitter,
    intake: LineIntake<'a>,
    finished: bool,
}

/// A connection may stay open for ever, so there a line that is broken must be known as soon as it ends.
enum Splitter {
    Lines(LineSplitter),
    Objects(Framer),
}

impl Splitter {
    fn held(&self) -> usize {
        match self {
            Splitter::Lines(lines) => lines.held(),
            Splitter::Objects(objects) => objects.held(),
        }
    }
}

struct LineIntake<'a> {
    receiver: &'a Receiver,
    source: Source,
    sender: SenderId,
    receipt: Receipt,
    is_queuing: bool,
    /// When its last event came, unless it has flushed since.
    unflushed_since: Option<Time>,
    /// That of the current line. Those of one read are a nanosecond apart, so that their times keep their order.
    arrival: Time,
    /// Nobody waits to hear what became of a socket's lines, so they are passed on together, and not decoded here.
    unsent: Lines,
}

impl<'a> Feed<'a> {
    pub fn new(receiver: &'a Receiver, source: Source, sender: SenderId) -> Feed<'a> {
        let intake = LineIntake {
            receiver,
            source,
            sender,
            receipt: Receipt::default(),
            is_queuing: false,
            unflushed_since: None,
            arrival: clock::now(),
            unsent: Lines::default(),
        };
        let lines = if sender == POD {
            Splitter::Objects(Framer::new(MAX_EVENT_BYTES))
        } else {
            Splitter::Lines(LineSplitter::default())
        };
        Feed { lines, intake, finished: false }
    }

    pub async fn read(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(16 * 1024) {
            self.take(chunk);
            // A flood on one connection must not keep the others, or the clock, waiting.
            tokio::task::yield_now().await;
        }
    }

    pub fn take(&mut self, chunk: &[u8]) {
        let held_bytes = &self.intake.receiver.held_bytes;
        let others = held_bytes.load(Ordering::Relaxed) - self.lines.held();
        self.intake.arrival = clock::now();
        let take = |number, line: Result<&[u8], _>| self.intake.take(number, line);
        match &mut self.lines {
            Splitter::Lines(lines) => lines.feed(chunk, take),
            Splitter::Objects(objects) => objects.feed(chunk, take),
        }
        self.intake.send_lines();
        if others + self.lines.held() > MAX_HELD_BYTES {
            match &mut self.lines {
                Splitter::Lines(lines) => lines.discard(),
                Splitter::Objects(objects) => objects.discard(),
            }
        }
        // One thread serves every connection, so nothing has changed the total since it was read.
        held_bytes.store(others + self.lines.held(), Ordering::Relaxed);
    }

    pub fn finish(mut self) -> Receipt {
        self.release_held_bytes();
        self.intake.arrival = clock::now();
        let take = |number, line: Result<&[u8], _>| self.intake.take(number, line);
        match &mut self.lines {
            Splitter::Lines(lines) => lines.finish(take),
            Splitter::Objects(objects) => objects.finish(take),
        }
        self.intake.send_lines();
        self.finished = true;
        if let Some(since) = self.intake.unflushed_since.filter(|_| self.intake.is_queuing) {
            let (receiver, now) = (self.intake.receiver, clock::now());
            receiver.inbox.lose_to(telltale_core::gap::Gap::Crash, None, since.max(now - MAX_QUEUED), now);
            receiver.note_gap(Gap::Connection, || "a sender ended without flushing; this is a gap".into());
        }
        std::mem::take(&mut self.intake.receipt)
    }

    fn release_held_bytes(&self) {
        self.intake.receiver.held_bytes.fetch_sub(self.lines.held(), Ordering::Relaxed);
    }
}

impl Drop for Feed<'_> {
    fn drop(&mut self) {
        if !self.finished {
            self.release_held_bytes();
            self.intake.receiver.lose(Gap::Connection, || "a sender was cut off; this is a gap".into());
        }
    }
}

impl LineIntake<'_> {
    fn take(&mut self, number: u64, line: Result<&[u8], Rejection>) {
        self.arrival = self.arrival + Duration::from_nanos(1);
        let LineIntake { sender, arrival, .. } = *self;
        self.is_queuing |= matches!(line, Ok(QUEUING));
        self.unflushed_since = (!matches!(line, Ok(FLUSHED))).then_some(arrival);
        match line {
            Ok(QUEUING | FLUSHED) => {}
            Ok(line) if sender != POD => self.unsent.push(number, arrival, line),
            line => match line.and_then(decode).and_then(|event| not_ahead(event, arrival)) {
                Ok(event) => self.offer(Message::Event { event, arrival }, 1),
                Err(rejection) => self.reject(number, &rejection),
            },
        }
    }

    fn send_lines(&mut self) {
        let lines = std::mem::take(&mut self.unsent);
        if let events @ 1.. = lines.count() {
            self.offer(Message::Lines { sender: self.sender, lines }, events);
        }
    }

    fn offer(&mut self, message: Message, events: u64) {
        let receiver = self.receiver;
        receiver.metrics.received(self.source, events);
        if receiver.inbox.offer(message, self.arrival) {
            self.receipt.accepted += events;
            return;
        }
        self.receipt.dropped += events;
        receiver.metrics.dropped(Dropped::QueueFull, events);
        receiver.tail.dropped(self.source, "the queue is full");
        receiver.note_gap(Gap::Dropped, || "events come faster than they can be checked, and some are dropped".into());
    }

    fn reject(&mut self, line: u64, rejection: &Rejection) {
        self.send_lines();
        self.receipt.rejected += 1;
        if self.receipt.errors.len() < NAMED_REJECTIONS {
            self.receipt.errors.push(LineError { line, message: rejection.to_string() });
        }
        self.receiver.metrics.received(self.source, 1);
        self.receiver.inbox.lose(self.arrival, self.arrival);
        self.receiver.note_rejection(self.source, line, rejection);
    }
}
