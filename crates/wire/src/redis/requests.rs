//! What each command that is sent does to the connection, and which reply it makes due.

use smallvec::SmallVec;

use super::call::{Call, Lesson};
use super::commands;
use super::resp::Word;
use super::steps::Arguments;
use super::subscriptions::Subscription;
use super::{Due, Redis, Servers, Silence, Transaction};
use crate::decoder::Stop;
use crate::reporter::Reporter;

impl Redis {
    pub(super) fn request(
        &mut self,
        command: &[Word],
        is_clipped: bool,
        servers: &mut Servers,
        out: &mut Reporter,
    ) -> Result<(), Stop> {
        let Some((name, words)) = command.split_first() else { return Ok(()) };
        let name: SmallVec<[u8; 32]> = name.head().iter().map(u8::to_ascii_uppercase).collect();
        let mut is_silent = self.silence != Silence::None;
        if self.silence == Silence::Next {
            self.silence = Silence::None;
        }
        let in_transaction = self.transaction.is_some();
        let due = match (&*name, words) {
            // Redis closes the connection at these.
            (b"POST" | b"HOST:", _) => {
                self.is_http = true;
                return Ok(());
            }
            (b"CLIENT", [reply, mode]) if reply.is("REPLY") && !in_transaction => {
                let due = self.set_silence(mode);
                is_silent &= due.is_none();
                due.unwrap_or(Due::Other)
            }
            (b"RESET", []) if !is_silent || self.silence == Silence::All => {
                (self.transaction, self.silence, self.database, is_silent) = (None, Silence::None, 0, false);
                self.accepts_lag = false;
                Due::Reset
            }
            (b"SELECT" | b"MULTI" | b"RESET" | b"HELLO" | b"REPLICAOF" | b"SLAVEOF", _) if is_silent => {
                return Err(Stop::Unsupported("a change of the connection's state while replies are off"));
            }
            (b"MULTI", []) if !in_transaction => {
                self.transaction = Some(Transaction { calls: Vec::new(), weight: 0, database_before: self.database });
                Due::Multi
            }
            (b"EXEC", []) if let Some(mut transaction) = self.transaction.take() => {
                transaction.calls.iter_mut().for_each(|call| self.announce(call, servers, out));
                Due::Exec(transaction)
            }
            (b"DISCARD", []) if let Some(transaction) = self.transaction.take() => {
                self.database = transaction.database_before;
                Due::Discard
            }
            (b"EXEC", _) if in_transaction => return Err(Stop::Malformed("an EXEC with arguments")),
            // These are never queued.
            (b"MULTI" | b"WATCH" | b"QUIT", _) => Due::Other,
            _ if in_transaction => self.queue(&name, words, is_clipped, servers, out)?,
            _ if let Some(due) = self.special(&name, words, is_clipped, is_silent)? => due,
            _ if is_silent => {
                let call = self.call(&name, words, is_clipped, servers, out);
                self.send_unanswered(call, servers, out);
                Due::Other
            }
            _ => {
                let mut call = self.call(&name, words, is_clipped, servers, out);
                self.announce(&mut call, servers, out);
                if *name == *b"HELLO" { Due::Hello(call) } else { Due::Call(call) }
            }
        };
        if !is_silent {
            self.expect(due);
        }
        Ok(())
    }

    /// Gives nothing for a mode that Redis does not know.
    fn set_silence(&mut self, mode: &Word) -> Option<Due> {
        self.silence = match self.silence {
            _ if mode.is("ON") => Silence::None,
            Silence::None if mode.is("SKIP") => Silence::Next,
            _ if mode.is("SKIP") || mode.is("OFF") => Silence::All,
            _ => return None,
        };
        Some(if self.silence == Silence::None { Due::Other } else { Due::Silence })
    }

    /// The commands that change what the connection is, and touch no key.
    fn special(&mut self, name: &[u8], words: &[Word], is_clipped: bool, is_silent: bool) -> Result<Option<Due>, Stop> {
        Ok(Some(match (name, words) {
            // A proxy may refuse even the database that is in use, which changes nothing.
            (b"SELECT", [index]) => match index.number().filter(|database| *database != self.database) {
                Some(database) => Due::Select(std::mem::replace(&mut self.database, database)),
                None => Due::Other,
            },
            (b"READONLY", []) if !self.accepts_lag => {
                self.accepts_lag = true;
                Due::ReadOnly
            }
            (b"READWRITE", []) => {
                self.accepts_lag = false;
                Due::Other
            }
            (b"SYNC" | b"PSYNC", _) => Due::Replication,
            (b"MONITOR", []) => Due::Monitor,
            (b"REPLCONF", [option, port, ..]) if option.is("listening-port") => {
                self.listening_port = port.number().and_then(|port| port.try_into().ok());
                Due::Other
            }
            _ if name.ends_with(b"SUBSCRIBE")
                && let Some(subscription) = Subscription::named(name) =>
            {
                if is_silent || is_clipped {
                    return Err(Stop::Unsupported("a subscription whose confirmations cannot be counted"));
                }
                Due::Confirmations(subscription, Some(words.len()).filter(|count| *count > 0))
            }
            _ => return Ok(None),
        }))
    }

    fn queue(
        &mut self,
        name: &[u8],
        words: &[Word],
        is_clipped: bool,
        servers: &mut Servers,
        out: &mut Reporter,
    ) -> Result<Due, Stop> {
        match (name, words) {
            (b"SELECT", [index]) => self.database = index.number().unwrap_or(self.database),
            _ if matches!(name, b"HELLO" | b"MONITOR")
                || name == b"CLIENT" && words.first().is_some_and(|word| word.is("REPLY"))
                || Subscription::named(name).is_some() =>
            {
                return Err(Stop::Unsupported("a transaction that changes how replies are sent"));
            }
            _ => {}
        }
        let call = self.call(name, words, is_clipped, servers, out);
        let Some(transaction) = &mut self.transaction else { return Ok(Due::Other) };
        transaction.weight += call.weight();
        transaction.calls.push(call);
        Ok(Due::Queued)
    }

    fn call(&self, name: &[u8], words: &[Word], is_clipped: bool, servers: &mut Servers, out: &Reporter) -> Call {
        let work = commands::work(name, Arguments { words, now: out.now() }, is_clipped, &mut servers.scripts);
        let lesson = Lesson::of(name, words, &work);
        Call::new(work, lesson, self.database, self.accepts_lag)
    }

    fn announce(&mut self, call: &mut Call, servers: &mut Servers, out: &mut Reporter) {
        if call.is_deferred() {
            self.deferred.push_back(out.now());
        } else {
            call.announce(out.now(), true, servers.view(&mut self.view, out.server(), call.database), out);
        }
    }

    fn send_unanswered(&mut self, mut call: Call, servers: &mut Servers, out: &mut Reporter) {
        if call.is_deferred() {
            return Call::abandon_unnamed(out.now(), out);
        }
        call.announce(out.now(), false, servers.view(&mut self.view, out.server(), call.database), out);
        call.abandon(out);
    }

    fn expect(&mut self, due: Due) {
        let held = match &due {
            Due::Silence if matches!(self.due.back(), Some((Due::Silence, _))) => return,
            Due::Call(call) => call.weight(),
            Due::Exec(transaction) => transaction.weight,
            _ => 0,
        };
        let weight = held + size_of::<(Due, usize)>();
        self.due_weight += weight;
        self.due.push_back((due, weight));
    }
}
