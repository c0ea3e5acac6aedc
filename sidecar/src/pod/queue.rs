//! The bounded queue into the checking thread. Pushing never waits.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::spec::SourceKind;
use telltale_core::time::Time;
use telltale_receive::{Backpressure, Data, Input};
use telltale_sources::RedactionKey;

use crate::common::loaded_checker::LoadedChecker;

/// With fewer bytes queued, the checking thread sleeps on until the next tick.
const WAKE_BYTES: usize = 128 * 1024;
const HIGH_BACKPRESSURE_BYTES: usize = 1 << 20;

pub enum Message {
    Input(Input),
    Lost {
        /// In times of arrival.
        interval: LostInterval,
        /// Set if only records of this kind are lost.
        records: Option<SourceKind>,
    },
    Tick(Time),
    /// A stream cannot go back in time, so the checkers must restart.
    ClockWentBack,
    Assign(CheckerSet),
    Stop,
}

/// All the checkers that should be running from `at` on.
pub struct CheckerSet {
    pub local: Vec<LoadedChecker>,
    /// The checkers that run in the aggregator, on events that this pod relays.
    pub relayed: Vec<LoadedChecker>,
    pub key: RedactionKey,
    pub at: Time,
}

impl Message {
    /// Roughly the bytes of its events or records, or 0 if it has none.
    fn weight(&self) -> usize {
        let Message::Input(input) = self else { return 0 };
        let bytes = match &input.data {
            Data::Lines(lines) => lines.weight(),
            Data::Event(event) => event.weight(),
            Data::Otlp(request) => request.body.len(),
            Data::LogLine { line, .. } => line.weight(),
            Data::Closed => return 0,
        };
        bytes + size_of::<Message>()
    }
}

pub struct InputQueue {
    state: Mutex<State>,
    filled: Condvar,
    capacity: usize,
}

#[derive(Default)]
struct State {
    messages: VecDeque<Message>,
    weight: usize,
    /// Since `take_activity` was last called.
    has_had_events: bool,
}

impl InputQueue {
    /// `capacity` is in bytes of events. Other messages are merged, or come at most once for each event.
    pub fn new(capacity: usize) -> InputQueue {
        InputQueue { state: Mutex::default(), filled: Condvar::new(), capacity }
    }

    /// Returns whether there was room. If not, a loss is queued in the input's place.
    pub fn try_push(&self, input: Input) -> bool {
        if self.backpressure() == Backpressure::Full {
            self.push_loss(Gap::Loss, input.origin.records, input.arrival, input.arrival);
            return false;
        }
        self.push(Message::Input(input));
        true
    }

    /// Queues the message even if the queue is full.
    pub fn push(&self, message: Message) {
        let weight = message.weight();
        let has_events = weight > 0;
        let mut state = self.state.lock();
        state.weight += weight;
        state.has_had_events |= has_events;
        state.messages.push_back(message);
        let should_wake = !has_events || state.weight > WAKE_BYTES.min(self.capacity / 4);
        drop(state);
        if should_wake {
            self.filled.notify_one();
        }
    }

    /// Losses with nothing but ticks between them are merged.
    pub fn push_loss(&self, gap: Gap, kind: Option<SourceKind>, since: Time, until: Time) {
        let mut state = self.state.lock();
        match state.messages.iter_mut().rev().find(|message| !matches!(message, Message::Tick(_))) {
            Some(Message::Lost { interval, records }) => {
                interval.since = interval.since.min(since);
                interval.until = interval.until.max(until);
                interval.gap = interval.gap.max(gap);
                *records = kind.filter(|_| kind == *records);
            }
            _ => {
                state.messages.push_back(Message::Lost { interval: LostInterval { since, until, gap }, records: kind })
            }
        }
    }

    /// Replaces a tick that is last in the queue.
    pub fn push_tick(&self, now: Time) {
        self.state.lock().messages.pop_back_if(|message| matches!(message, Message::Tick(_)));
        self.push(Message::Tick(now));
    }

    /// Waits for the next message.
    pub fn pop(&self) -> Message {
        let mut state = self.state.lock();
        loop {
            if let Some(message) = state.messages.pop_front() {
                state.weight -= message.weight();
                return message;
            }
            self.filled.wait(&mut state);
        }
    }

    pub fn backpressure(&self) -> Backpressure {
        match self.state.lock().weight {
            weight if weight > self.capacity => Backpressure::Full,
            weight if weight >= HIGH_BACKPRESSURE_BYTES.min(self.capacity / 2) => Backpressure::High,
            _ => Backpressure::None,
        }
    }

    /// Whether events have come since the last call.
    pub fn take_activity(&self) -> bool {
        std::mem::take(&mut self.state.lock().has_had_events)
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().messages.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use telltale_receive::{CONNECTIONLESS, Origin};

    use super::*;

    fn event(arrival: i64) -> Input {
        let data = Data::Event(telltale_core::event::decode(br#"{"op":"a"}"#).unwrap());
        Input { origin: Origin::HTTP, sender: CONNECTIONLESS, arrival: Time(arrival), data }
    }

    #[test]
    fn a_flood_becomes_one_loss_and_room_comes_back() {
        let queue = InputQueue::new(1);
        assert!(queue.try_push(event(1)));
        for time in 2..1000 {
            assert!(!queue.try_push(event(time)));
            queue.push_tick(Time(time));
        }
        assert_eq!(queue.state.lock().messages.len(), 3);
        assert!(matches!(queue.pop(), Message::Input(_)));
        let Message::Lost { interval, records: None } = queue.pop() else { panic!("no loss of events is queued") };
        assert_eq!((interval.since, interval.until, interval.gap), (Time(2), Time(999), Gap::Loss));
        assert!(queue.try_push(event(1000)));
    }
}
