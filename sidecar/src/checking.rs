//! The checking thread: messages from the inbox, through the engine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use telltale_core::event::{Decoded, Rejection, decode};
use telltale_core::sequence::SenderId;
use telltale_core::spec::SourceKind;
use telltale_core::text::printable;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use telltale_engine::{Admission, Relay};
use telltale_sources::{Mapped, Record, RedactionKey, otlp};
use tracing::{error, warn};

use crate::clock;
use crate::duty::Duty;
use crate::inbox::{Lines, Message};
use crate::metrics::{Dropped, Gap, Source};
use crate::receive::{POD, Receiver, not_ahead};
use crate::roster::Roster;
use crate::streams::{Streams, View};

pub struct Checking {
    streams: Streams,
    relayed: Vec<Duty>,
    relay: Arc<Mutex<Relay>>,
    usher: Usher,
}

/// Takes events into one view's stream, and accounts for those that go wrong.
struct Usher {
    key: RedactionKey,
    roster: Roster,
    receiver: Arc<Receiver>,
    warnings: Throttle,
}

impl Checking {
    pub fn new(streams: Streams, roster: Roster, relay: Arc<Mutex<Relay>>, receiver: Arc<Receiver>) -> Checking {
        let warnings = Throttle::new(10, Duration::from_secs(10));
        Checking {
            streams,
            relayed: Vec::new(),
            relay,
            usher: Usher { key: RedactionKey::default(), roster, receiver, warnings },
        }
    }

    /// Runs until it is told to stop, and the last violations are reported.
    pub fn run(mut self) {
        loop {
            if self.usher.receiver.inbox.is_empty() {
                self.usher.roster.fairness.catch_up();
            }
            let message = match self.usher.receiver.inbox.receive() {
                Message::Stop => break,
                message => message,
            };
            // A sidecar that dies takes its pod out of its Service until it is back.
            if catch_unwind(AssertUnwindSafe(|| self.handle(message))).is_err() {
                error!("a bug in Telltale stopped the checkers; they start again, after a gap");
                self.usher.receiver.metrics.gap(Gap::Bug);
                self.start_again();
            }
        }
        self.streams.take_all().for_each(|stream| stream.finish(None, &mut self.usher.roster));
        drop(self.usher.roster.finish().join());
    }

    fn start_again(&mut self) {
        let (now, roster) = (clock::now(), &mut self.usher.roster);
        drop(self.streams.take_all());
        roster.reload_all(&mut self.streams, now);
        self.streams.settle(&self.relayed);
        self.streams.views().for_each(|view| view.stream.lose(now, now, telltale_core::gap::Gap::Crash, roster));
    }

    fn handle(&mut self, message: Message) {
        let roster = &mut self.usher.roster;
        match message {
            Message::Event { event, arrival } => self.take_event(POD, event, arrival),
            Message::Lines { sender, lines } => self.take_lines(sender, &lines),
            Message::Otlp { signal, encoding, request, arrival } => {
                let read = otlp::read(signal, encoding, &request, |record| {
                    self.take_record(signal.kind(), None, record, arrival)
                });
                read.err().into_iter().for_each(|cause| self.take_record(signal.kind(), None, Err(cause), arrival));
            }
            Message::Line { path, line, arrival } => {
                Record::of_line(&path, &line)
                    .into_iter()
                    .for_each(|record| self.take_record(SourceKind::File, Some(&path), record, arrival));
            }
            Message::Lost { first, last, gap, of } => {
                let concerned =
                    self.streams.views().filter(|view| of.is_none_or(|kind| view.ingest.relies_on(kind, None)));
                concerned.for_each(|view| view.stream.lose(first, last, gap, roster));
            }
            Message::Closed { sender, at } => {
                self.streams.views().for_each(|view| view.stream.close(sender, at, roster))
            }
            Message::Duties { duties, relayed, key, at } => self.assign(duties, relayed, key, at),
            Message::Tick(now) => {
                self.streams.views().for_each(|view| view.stream.advance(now, roster));
                roster.tick(now);
                self.relay.lock().advance(now);
            }
            Message::ClockWentBack => self.start_again(),
            Message::Stop => {}
        }
        self.relay_all();
    }

    fn relay_all(&mut self) {
        for view in self.streams.views().filter(|view| view.is_relayed) {
            let missed = self.relay.lock().drain(&mut view.stream, &view.ingest.id, clock::now());
            self.usher.receiver.metrics.dropped(Dropped::NotRelayed, missed);
        }
    }

    fn assign(&mut self, duties: Vec<Duty>, relayed: Vec<Duty>, key: RedactionKey, at: Time) {
        // State that holds hashes is no good under another key.
        if std::mem::replace(&mut self.usher.key, key) != self.usher.key {
            self.start_again();
        }
        self.streams.forget_bundles();
        self.usher.roster.assign(duties, &mut self.streams, at);
        self.streams.settle(&relayed);
        self.relay.lock().assign(relayed.iter().map(|duty| (duty.feed_name(), duty.checker.clone())).collect(), at);
        self.relayed = relayed;
        let files = self.streams.views().flat_map(|view| view.ingest.files().map(String::from).collect::<Vec<_>>());
        *self.usher.receiver.wanted_files.lock() = files.collect();
    }

    fn take_lines(&mut self, sender: SenderId, lines: &Lines) {
        // A run of bad lines is one gap.
        let mut lost: Option<(Time, Time)> = None;
        for (number, arrival, line) in lines.iter() {
            match decode(line).and_then(|event| not_ahead(event, arrival)) {
                Ok(event) => {
                    lost.take().into_iter().for_each(|lost| self.lose(lost));
                    self.take_event(sender, event, arrival);
                }
                Err(rejection) => {
                    self.usher.receiver.note_rejection(Source::Socket, number, &rejection);
                    lost = Some((lost.map_or(arrival, |(first, _)| first), arrival));
                }
            }
        }
        lost.into_iter().for_each(|lost| self.lose(lost));
    }

    fn lose(&mut self, (first, last): (Time, Time)) {
        let roster = &mut self.usher.roster;
        self.streams.views().for_each(|view| view.stream.lose(first, last, telltale_core::gap::Gap::Loss, roster));
    }

    fn take_event(&mut self, sender: SenderId, event: Decoded, arrival: Time) {
        let (source, views) = (if sender == POD { Source::Http } else { Source::Socket }, self.streams.views());
        if views.len() == 0 {
            self.usher.receiver.metrics.dropped(Dropped::NoChecker, 1);
            self.usher.receiver.tail.dropped(source, "no checker runs in this pod");
        }
        let copies = std::iter::repeat_n(event, views.len());
        for (index, (view, event)) in views.zip(copies).enumerate() {
            let event = view.ingest.redact(event, &self.usher.key);
            let admission = self.usher.admit(view, (source, None), sender, event, arrival);
            if index == 0 {
                self.usher.count(source, admission);
            }
        }
    }

    fn take_record(&mut self, kind: SourceKind, path: Option<&str>, record: Result<Record, Rejection>, arrival: Time) {
        let (usher, source, mut is_counted) = (&mut self.usher, Source::from(kind), false);
        for view in self.streams.views() {
            let ingest = view.ingest.clone();
            let unreadable = |cause: &Rejection| Mapped {
                source: None,
                complete: ingest.relies_on(kind, path),
                event: Err(cause.clone()),
            };
            let Some(mapped) =
                record.as_ref().map_or_else(|cause| Some(unreadable(cause)), |record| ingest.map(record, &usher.key))
            else {
                continue;
            };
            let is_first = !std::mem::replace(&mut is_counted, true);
            usher.receiver.metrics.received(source, is_first.into());
            match mapped.event.and_then(|event| not_ahead(event, arrival)) {
                Ok(event) => {
                    let admission = usher.admit(view, (source, mapped.source), POD, event, arrival);
                    usher.count(source, admission);
                }
                Err(cause) => {
                    usher.receiver.metrics.dropped(Dropped::from(&cause), is_first.into());
                    let place = mapped.source.map_or(source.as_label().into(), |name| format!("source {name}"));
                    usher.receiver.tail.dropped(source, &format!("{place}: {cause}"));
                    usher.warn(&format!("a record of {place} is dropped: {cause}"));
                    if mapped.complete {
                        usher.receiver.metrics.gap(Gap::Dropped);
                        view.stream.lose(arrival, arrival, telltale_core::gap::Gap::Loss, &mut usher.roster);
                    }
                }
            }
        }
        if !is_counted {
            usher.receiver.tail.show(|| json!({"from": source.as_label(), "ignored": "no source takes it, and it has no telltale.* attribute"}));
        }
        self.relay_all();
    }
}

impl Usher {
    fn admit(
        &mut self,
        view: &mut View,
        (from, source): (Source, Option<&str>),
        sender: SenderId,
        event: Decoded,
        arrival: Time,
    ) -> Admission {
        self.receiver.tail.show(|| {
            json!({"from": from.as_label(), "source": source, "bundles": view.bundles, "complete": !event.is_sampled(), "event": event.to_json()})
        });
        view.stream.push(sender, event, arrival, &mut self.roster)
    }

    fn count(&mut self, source: Source, admission: Admission) {
        if admission.resend {
            self.receiver.metrics.dropped(Dropped::Resend, 1);
            self.receiver.tail.dropped(source, "that one repeats a recent event with the same `seq`");
        }
        let too_late =
            "an event came more than events.maxDelay after its `end` (send sooner, with finer times, or raise it)";
        let hole = if admission.is_first_seen {
            "a session's first `seq` is above 1: its earlier events came before the checkers started, or were lost"
        } else {
            "an event's `seq` does not follow the one before it"
        };
        let gaps = [(admission.after_hole, Gap::Seq, hole), (admission.late, Gap::Late, too_late)];
        for (_, gap, what) in gaps.into_iter().filter(|(happened, ..)| *happened) {
            self.receiver.metrics.gap(gap);
            self.receiver.tail.show(|| json!({"from": source.as_label(), "gap": what}));
            self.warn(&format!("{what}; this is a gap"));
        }
    }

    fn warn(&mut self, text: &str) {
        if self.warnings.allows(clock::now()) {
            warn!("{}", printable(text));
        }
    }
}
