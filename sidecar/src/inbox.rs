//! The bounded queue into the checking thread. Putting into it never waits.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use telltale_core::event::Decoded;
use telltale_core::gap::Gap;
use telltale_core::sequence::SenderId;
use telltale_core::spec::SourceKind;
use telltale_core::time::Time;
use telltale_sources::RedactionKey;
use telltale_sources::otlp::{Encoding, Signal};

use crate::duty::Duty;

/// With less waiting, the checking thread sleeps on until the next tick.
const WORTH_WAKING: usize = 128 * 1024;
const BEHIND: usize = 1 << 20;

pub enum Message {
    /// From a request.
    Event {
        event: Decoded,
        arrival: Time,
    },
    /// From a socket.
    Lines {
        sender: SenderId,
        lines: Lines,
    },
    /// It stays as it came, since its records would take ten times as much.
    Otlp {
        signal: Signal,
        encoding: Encoding,
        request: Vec<u8>,
        arrival: Time,
    },
    Line {
        path: Arc<str>,
        line: Vec<u8>,
        arrival: Time,
    },
    /// Events between these two arrival times are lost.
    Lost {
        first: Time,
        last: Time,
        gap: Gap,
        /// Only records of this kind are.
        of: Option<SourceKind>,
    },
    Closed {
        sender: SenderId,
        at: Time,
    },
    Tick(Time),
    /// The stream cannot go back with it, so it must start again.
    ClockWentBack,
    /// All that should be running from now on.
    Duties {
        duties: Vec<Duty>,
        /// Those that run in the aggregator.
        relayed: Vec<Duty>,
        key: RedactionKey,
        at: Time,
    },
    Stop,
}

/// Many lines in one allocation.
#[derive(Default)]
pub struct Lines {
    text: Vec<u8>,
    /// Each line's number, arrival and length.
    index: Vec<(u64, Time, usize)>,
}

impl Lines {
    pub fn push(&mut self, number: u64, arrival: Time, line: &[u8]) {
        self.text.extend_from_slice(line);
        self.index.push((number, arrival, line.len()));
    }

    pub fn count(&self) -> u64 {
        self.index.len() as u64
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, Time, &[u8])> {
        let mut rest = &self.text[..];
        self.index
            .iter()
            .map_while(move |(number, arrival, length)| Some((*number, *arrival, rest.split_off(..*length)?)))
    }

    fn weight(&self) -> usize {
        self.text.capacity() + self.index.capacity() * size_of::<(u64, Time, usize)>()
    }
}

impl Message {
    fn weight(&self) -> usize {
        match self {
            Message::Event { event, .. } => event.weight() + size_of::<Message>(),
            Message::Lines { lines, .. } => lines.weight() + size_of::<Message>(),
            Message::Otlp { request: bytes, .. } | Message::Line { line: bytes, .. } => {
                bytes.len() + size_of::<Message>()
            }
            _ => 0,
        }
    }
}

pub struct Inbox {
    queue: Mutex<Queue>,
    filled: Condvar,
    capacity: usize,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    weight: usize,
    /// Since `take_activity` was last called.
    has_had_events: bool,
}

impl Inbox {
    /// `capacity` is in bytes of events. Other messages are merged, or come at most once for each event.
    pub fn new(capacity: usize) -> Inbox {
        Inbox { queue: Mutex::default(), filled: Condvar::new(), capacity }
    }

    /// Returns whether there was room. If not, the loss takes the place of its events.
    pub fn offer(&self, events: Message, arrival: Time) -> bool {
        let has_room = self.has_room();
        if has_room {
            self.send(events)
        } else {
            self.lose(arrival, arrival)
        }
        has_room
    }

    /// Much is waiting, but nothing is being dropped yet.
    pub fn is_behind(&self) -> bool {
        (BEHIND.min(self.capacity / 2)..=self.capacity).contains(&self.queue.lock().weight)
    }

    /// Whether events have come since it was last asked.
    pub fn take_activity(&self) -> bool {
        std::mem::take(&mut self.queue.lock().has_had_events)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.lock().messages.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.queue.lock().weight <= self.capacity
    }

    pub fn lose(&self, from: Time, to: Time) {
        self.lose_to(Gap::Loss, None, from, to);
    }

    pub fn lose_to(&self, cause: Gap, kind: Option<SourceKind>, from: Time, to: Time) {
        let mut queue = self.queue.lock();
        let latest = queue.messages.iter_mut().rev().find(|message| !matches!(message, Message::Tick(_)));
        match latest {
            Some(Message::Lost { first, last, gap, of }) => {
                (*first, *last, *gap, *of) =
                    (from.min(*first), to.max(*last), cause.max(*gap), kind.filter(|_| kind == *of));
            }
            _ => queue.messages.push_back(Message::Lost { first: from, last: to, gap: cause, of: kind }),
        }
    }

    pub fn tick(&self, now: Time) {
        self.queue.lock().messages.pop_back_if(|message| matches!(message, Message::Tick(_)));
        self.send(Message::Tick(now));
    }

    pub fn send(&self, message: Message) {
        let (mut queue, weight) = (self.queue.lock(), message.weight());
        let has_events = weight > 0;
        queue.weight += weight;
        queue.has_had_events |= has_events;
        queue.messages.push_back(message);
        let is_worth_waking = !has_events || queue.weight > WORTH_WAKING.min(self.capacity / 4);
        drop(queue);
        if is_worth_waking {
            self.filled.notify_one();
        }
    }

    pub fn receive(&self) -> Message {
        let mut queue = self.queue.lock();
        loop {
            match queue.messages.pop_front() {
                Some(message) => {
                    queue.weight -= message.weight();
                    return message;
                }
                None => self.filled.wait(&mut queue),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_becomes_one_loss_and_room_comes_back() {
        let event =
            || Message::Event { event: telltale_core::event::decode(br#"{"op":"a"}"#).unwrap(), arrival: Time(0) };
        let inbox = Inbox::new(1);
        assert!(inbox.offer(event(), Time(1)));
        for time in 2..1000 {
            assert!(!inbox.offer(event(), Time(time)));
            inbox.tick(Time(time));
        }
        assert_eq!(inbox.queue.lock().messages.len(), 3);
        assert!(matches!(inbox.receive(), Message::Event { .. }));
        assert!(matches!(inbox.receive(), Message::Lost { first: Time(2), last: Time(999), gap: Gap::Loss, of: None }));
        assert!(inbox.offer(event(), Time(1000)));
    }
}
