//! The output of a recording's sources. It logs and spools each event at once, so it has no queue that could overflow.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use telltale_core::event::{Decoded, EXIT, EventBuilder, RESERVED_PREFIX, Rejection, decode};
use telltale_core::gap::LostInterval;
use telltale_core::sequence::SenderId;
use telltale_core::time::Time;
use telltale_receive::{Backpressure, Data, Input, InputLoss, LossCause, OtlpRequest, Output, SendError, clock};
use telltale_sources::otlp;
use telltale_tap::frames::Loss;

use super::line::trace_line;
use super::run_log::RunLog;
use super::spoil::SpoilCause;

pub struct Recorder(Mutex<State>);

struct State {
    log: RunLog,
    spool: BufWriter<File>,
    /// Once a write to the spool has failed, no more are tried.
    spool_error: Option<io::Error>,
    last_arrival: Time,
    /// The exits of sessions whose sender has gone. They matter only to later operations, so they wait for one.
    exits: Vec<(SenderId, Decoded)>,
}

impl Recorder {
    pub fn new(spool: File) -> Recorder {
        let log = RunLog::new(clock::now());
        Recorder(Mutex::new(State {
            log,
            spool: BufWriter::new(spool),
            spool_error: None,
            last_arrival: Time::MIN,
            exits: Vec::new(),
        }))
    }

    pub fn finish(&self) -> io::Result<RunLog> {
        let mut state = self.state();
        if let Some(error) = state.spool_error.take() {
            return Err(error);
        }
        state.spool.flush()?;
        Ok(std::mem::take(&mut state.log))
    }

    pub fn add_tapped(&self, sender: SenderId, event: &Decoded) {
        let mut state = self.state();
        if let Err(rejection) = state.add(sender, event) {
            state.lose(sender, SpoilCause::Rejected(rejection));
        }
    }

    pub fn lose_tapped(&self, sender: SenderId, lost: LostInterval, cause: Loss) {
        self.state().log.lose_between(sender, SpoilCause::Tap(cause), lost.since, lost.until);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Output for Recorder {
    fn send(&self, Input { sender, data, .. }: Input) -> Result<(), SendError> {
        let mut state = self.state();
        match data {
            Data::Lines(lines) => {
                for (_, _, line) in lines.iter() {
                    if let Err(rejection) = decode(line).and_then(|event| state.add(sender, &event)) {
                        state.lose(sender, SpoilCause::Rejected(rejection));
                    }
                }
            }
            Data::Event(event) => state.add(sender, &event).map_err(SendError::Rejected)?,
            Data::Otlp(request) => state.add_request(&request),
            Data::Closed => state.close(sender),
            // A recording follows no files.
            Data::LogLine { .. } => {}
        }
        Ok(())
    }

    fn report_loss(&self, InputLoss { origin, sender, cause, .. }: InputLoss) {
        let cause = match cause {
            LossCause::Rejected { rejection, .. } => SpoilCause::Rejected(rejection),
            cause => SpoilCause::NotReceived(Arc::new(cause)),
        };
        let mut state = self.state();
        if origin.records.is_some() { state.lose_otlp(cause) } else { state.lose(sender, cause) }
    }

    fn backpressure(&self) -> Backpressure {
        Backpressure::None
    }
}

impl State {
    fn add(&mut self, sender: SenderId, event: &Decoded) -> Result<(), Rejection> {
        if !event.event.op.starts_with(RESERVED_PREFIX) {
            let has_marks = self.log.has_marks();
            // Among marked tests, a process's exit would belong to none of them.
            for (gone, exit) in std::mem::take(&mut self.exits).into_iter().filter(|_| !has_marks) {
                self.add(gone, &exit)?;
                self.log.close(gone);
            }
        }
        let arrival = self.next_arrival();
        let line = trace_line(event, arrival)?;
        if self.log.add(sender, event, line.len(), arrival) {
            self.write(&line);
        }
        Ok(())
    }

    fn close(&mut self, sender: SenderId) {
        let end = Some(self.next_arrival());
        for session in self.log.close(sender) {
            let exit =
                EventBuilder { op: Some(EXIT.into()), session: Some(session.into()), end, ..EventBuilder::default() };
            self.exits.extend(exit.build().map(|exit| (sender, exit)));
        }
    }

    /// Takes the records that have `telltale.*` attributes. A recording has no bundle to map the others.
    fn add_request(&mut self, OtlpRequest { signal, encoding, body, is_repeat }: &OtlpRequest) {
        let read = otlp::read(*signal, *encoding, body, |record| {
            let added = match record.and_then(|record| record.as_event().transpose()) {
                // Only its time shows that a record is the same one, and not the same operation again.
                Ok(Some(event)) if *is_repeat && event.end().is_some() => Ok(()),
                Ok(Some(event)) => self.add_record(&event),
                Ok(None) => Ok(()),
                Err(rejection) => Err(rejection),
            };
            if let Err(rejection) = added {
                self.lose_otlp(SpoilCause::RejectedRecord(rejection));
            }
        });
        if let Err(rejection) = read {
            self.lose_otlp(SpoilCause::RejectedRecord(rejection));
        }
    }

    fn add_record(&mut self, event: &Decoded) -> Result<(), Rejection> {
        let arrival = self.next_arrival();
        let line = trace_line(event, arrival)?;
        if self.log.add_otlp(event, line.len(), arrival) {
            self.write(&line);
        }
        Ok(())
    }

    fn lose(&mut self, sender: SenderId, cause: SpoilCause) {
        let arrival = self.next_arrival();
        self.log.lose(sender, cause, arrival);
    }

    fn lose_otlp(&mut self, cause: SpoilCause) {
        let arrival = self.next_arrival();
        self.log.lose_otlp(cause, arrival);
    }

    fn write(&mut self, line: &str) {
        if self.spool_error.is_none() {
            self.spool_error = self.spool.write_all(line.as_bytes()).err();
        }
    }

    /// No two arrivals are equal, whatever their source, so they also give the order of arrival.
    fn next_arrival(&mut self) -> Time {
        self.last_arrival = clock::now().max(self.last_arrival + Duration::from_nanos(1));
        self.last_arrival
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    #[test]
    fn a_session_exits_before_the_first_operation_after_its_sender_has_gone() {
        let spool = tempfile::NamedTempFile::new().unwrap();
        let recorder = Recorder::new(spool.reopen().unwrap());
        for (sender, session) in [(1, "a"), (2, "b")] {
            let line = json!({"op": "lock", "session": session, "seq": 1}).to_string();
            recorder.state().add(SenderId(sender), &decode(line.as_bytes()).unwrap()).unwrap();
            recorder.state().close(SenderId(sender));
        }
        recorder.finish().unwrap();
        let text = std::fs::read_to_string(spool.path()).unwrap();
        let events = text.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
        let seen: Vec<_> = events.map(|event| json!([event["op"], event["session"]])).collect();
        assert_eq!(json!(seen), json!([["lock", "a"], [EXIT, "a"], ["lock", "b"]]));
    }
}
