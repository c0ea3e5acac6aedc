//! Where the receivers meet: it gives each line a time of arrival, and spools those that the ledger keeps.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use telltale_core::event::Rejection;
use telltale_core::time::Time;

use super::ledger::{Ledger, Sender};
use super::line::Line;

#[derive(Clone)]
pub struct Intake(Arc<Mutex<State>>);

struct State {
    ledger: Ledger,
    /// Or why it could not be written.
    spool: std::io::Result<BufWriter<File>>,
    last_arrival: Time,
    senders: u64,
}

impl Intake {
    pub fn new(spool: File) -> Intake {
        let (ledger, spool) = (Ledger::new(now()), Ok(BufWriter::new(spool)));
        Intake(Arc::new(Mutex::new(State { ledger, spool, last_arrival: Time::MIN, senders: 0 })))
    }

    pub fn new_sender(&self) -> Sender {
        let mut state = self.state();
        state.senders += 1;
        Sender(state.senders)
    }

    pub fn take(&self, sender: Sender, line: Result<&[u8], Rejection>) -> Result<(), Rejection> {
        let line = line
            .and_then(Line::read)
            .inspect_err(|cause| self.lose(sender, &format!("a line was rejected: {cause}")))?;
        let mut state = self.state();
        let arrival = state.arrival();
        if let Some(text) = state.ledger.take(sender, &line, arrival)
            && let Ok(spool) = &mut state.spool
            && let Err(error) = spool.write_all(text.as_bytes())
        {
            state.spool = Err(error);
        }
        Ok(())
    }

    pub fn lose(&self, sender: Sender, cause: &str) {
        let mut state = self.state();
        let arrival = state.arrival();
        state.ledger.lose(sender, cause, arrival);
    }

    pub fn finish(self) -> std::io::Result<Ledger> {
        let mut state = self.state();
        std::mem::replace(&mut state.spool, Err(std::io::ErrorKind::Other.into()))?.flush()?;
        Ok(std::mem::take(&mut state.ledger))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// No two are equal, so they also give the order of arrival.
    fn arrival(&mut self) -> Time {
        self.last_arrival = now().max(self.last_arrival + Duration::from_nanos(1));
        self.last_arrival
    }
}

fn now() -> Time {
    Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
