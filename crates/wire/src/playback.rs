//! Plays a capture file into a tap, and gives its events and gaps in the order of time.
//!
//! A loss may show long after it happened, as when an idle connection next speaks. So outputs wait for the file's end,
//! and those that fall within a loss are each given after a gap.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use telltale_core::gap::{Gap, LostInterval};
use telltale_core::time::Time;

use crate::output::{Cause, Output, Stop};
use crate::packet::Packet;
use crate::pcap::{FileError, PcapReader, Record};
use crate::tap::Tap;

/// How far out of the order of time a file's packets may be.
const MAX_DISORDER: Duration = Duration::from_secs(1);
const ADVANCE_INTERVAL: Duration = Duration::from_millis(50);
/// Past this many bytes of events, the earliest is given without waiting for the file's end.
const MAX_WAITING_BYTES: usize = 256 << 20;

pub struct Playback {
    tap: Tap,
    reader: PcapReader,
    /// The start of a record that is not whole yet.
    unread: Vec<u8>,
    /// The times of the first packet and of the newest.
    span: Option<(Time, Time)>,
    advanced: Time,
    is_finished: bool,
    /// By time and arrival, each with the number of the packet that gave it.
    waiting: BTreeMap<(Time, u64), (u64, Output)>,
    waiting_bytes: usize,
    arrivals: u64,
    losses: Losses,
    /// Packets that the file says were dropped.
    pub dropped: u64,
    /// Packets that were too far out of order.
    pub disordered: u64,
}

impl Playback {
    pub fn new(tap: Tap) -> Playback {
        Playback {
            tap,
            reader: PcapReader::default(),
            unread: Vec::new(),
            span: None,
            advanced: Time::MIN,
            is_finished: false,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            arrivals: 0,
            losses: Losses::default(),
            dropped: 0,
            disordered: 0,
        }
    }

    pub fn tap(&self) -> &Tap {
        &self.tap
    }

    /// Takes the file's next bytes. After an error, only [`Playback::finish`] is left to call.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(bytes);
        let mut read = 0;
        while let Some((record, length)) = self.reader.read(&unread[read..])? {
            read += length;
            match record {
                Record::Packet(packet, dropped) => self.play(packet, dropped),
                Record::Dropped(0) | Record::Other => {}
                Record::Dropped(count) => {
                    self.dropped = self.dropped.saturating_add(count);
                    self.span.iter().for_each(|(first, newest)| self.tap.lose(*first, *newest, Cause::LostPackets));
                }
            }
            self.collect();
        }
        unread.drain(..read);
        self.unread = unread;
        Ok(())
    }

    /// The file has ended. What was read of it stands, even with an error.
    pub fn finish(&mut self) -> Result<(), FileError> {
        self.tap.finish(self.span.map_or(Time::MIN, |(_, newest)| newest));
        self.collect();
        self.is_finished = true;
        if self.unread.is_empty() { Ok(()) } else { Err(FileError::Truncated) }
    }

    /// The next event or gap that nothing can come before, with the number of the packet that gave it.
    pub fn pop(&mut self) -> Option<(u64, Output)> {
        let first =
            self.waiting.first_entry().filter(|_| self.is_finished || self.waiting_bytes > MAX_WAITING_BYTES)?;
        let (&(time, _), (packet, output)) = (first.key(), first.get());
        self.losses.pass_to(time);
        if let Output::Event { port, .. } = output
            && let Some(gap) = self.losses.gap_before(time, *port)
        {
            return Some((*packet, gap));
        }
        self.waiting_bytes -= weight(output);
        Some(first.remove())
    }

    fn play(&mut self, mut packet: Packet, dropped: u64) {
        let (first, previous) = self.span.unwrap_or((packet.time, packet.time));
        let newest = previous.max(packet.time);
        self.span = Some((first, newest));
        if dropped > 0 {
            self.dropped = self.dropped.saturating_add(dropped);
            self.tap.lose(previous.min(packet.time), newest, Cause::LostPackets);
        }
        let is_disordered = packet.time < newest - MAX_DISORDER;
        let time = packet.time;
        if is_disordered {
            packet.time = newest;
        }
        self.tap.push(&packet);
        if is_disordered {
            self.disordered += 1;
            self.tap.lose(time, newest, Cause::LostPackets);
        }
        if newest - MAX_DISORDER >= self.advanced + ADVANCE_INTERVAL {
            self.advanced = newest - MAX_DISORDER;
            self.tap.advance(self.advanced);
        }
    }

    fn collect(&mut self) {
        let packet = self.tap.traffic().packets;
        for output in self.tap.drain() {
            let time = match &output {
                Output::Event { event, .. } => event.end,
                Output::Gap { lost, cause, .. } => {
                    self.losses.add(*lost, *cause);
                    lost.until
                }
                Output::Vouch(_) => continue,
            };
            self.arrivals += 1;
            self.waiting_bytes += weight(&output);
            self.waiting.insert((time, self.arrivals), (packet, output));
        }
    }
}

/// The gaps that are still waiting to be given, since they come at their ends.
#[derive(Default)]
struct Losses {
    /// Those that have not begun: their starts, ends and causes.
    ahead: BTreeSet<(Time, Time, Cause)>,
    /// Of those that have begun, the one that ends last.
    current: Option<(Time, Time, Cause)>,
    /// The end of the last gap that was given before an event.
    given: Option<Time>,
}

impl Losses {
    fn add(&mut self, lost: LostInterval, cause: Cause) {
        // Such a gap dates from the start of the capture, though nothing shows that a packet was lost.
        if !matches!(cause, Cause::NoHandshake | Cause::Stopped(Stop::Encrypted)) {
            self.ahead.insert((lost.since, lost.until, cause));
        }
    }

    fn pass_to(&mut self, now: Time) {
        while self.ahead.first().is_some_and(|(since, ..)| *since < now) {
            self.current = self.current.into_iter().chain(self.ahead.pop_first()).max_by_key(|(_, until, _)| *until);
        }
    }

    /// The part so far of a loss that is going on. It is given once for each time.
    fn gap_before(&mut self, now: Time, port: u16) -> Option<Output> {
        let (since, _, cause) = self.current.filter(|(_, until, _)| now < *until && self.given < Some(now))?;
        self.given = Some(now);
        Some(Output::Gap { port, lost: LostInterval { since: since.min(now), until: now, gap: Gap::Loss }, cause })
    }
}

fn weight(output: &Output) -> usize {
    size_of::<Output>() + if let Output::Event { event, .. } = output { event.weight() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redis::Redis;

    const SYN: u8 = 2;
    const ACK: u8 = 0x10;

    /// A pcap record of raw IP, from a client's port. The server has sent only its SYN.
    fn record(second: u8, port: u8, flags: u8, seq: u8, payload: &str) -> Vec<u8> {
        let length = 40 + payload.len() as u8;
        let header = [second, 0, 0, 0, 0, 0, 0, 0, length, 0, 0, 0, length, 0, 0, 0];
        let ip = [0x45, 0, 0, length, 0, 0, 0, 0, 64, 6, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2];
        let tcp = [0, port, 0, 99, 0, 0, 0, seq, 0, 0, 0, 1, 0x50, flags, 0, 0, 0, 0, 0, 0];
        [&header[..], &ip, &tcp, payload.as_bytes()].concat()
    }

    /// The first outputs with their times, where a client writes at 1, 5 and 40 s, and another's packet comes `late`.
    fn play(opening: &[Vec<u8>], late: Vec<u8>) -> Vec<String> {
        let mut tap = Tap::default();
        tap.watch::<Redis>([99], Default::default());
        let mut playback = Playback::new(tap);
        let header = [&[0xD4, 0xC3, 0xB2, 0xA1][..], &[0; 16], &[101, 0, 0, 0]].concat();
        let before = [header, record(0, 1, SYN, 0, ""), record(1, 1, ACK, 1, "DEL a\n")];
        let after =
            [record(5, 1, ACK, 7, "DEL b\n"), record(9, 1, ACK, 13, ""), late, record(40, 1, ACK, 13, "DEL c\n")];
        let mut outputs = Vec::new();
        for record in before.iter().chain(opening).chain(&after) {
            playback.feed(record).unwrap();
            outputs.extend(std::iter::from_fn(|| playback.pop()));
        }
        playback.finish().unwrap();
        outputs.extend(std::iter::from_fn(|| playback.pop()));
        let brief = |(_, output)| match output {
            Output::Event { event, .. } => format!("event {}", event.end.0 / 1_000_000_000),
            Output::Gap { lost, .. } => {
                format!("gap {}..{}", lost.since.0 / 1_000_000_000, lost.until.0 / 1_000_000_000)
            }
            Output::Vouch(_) => unreachable!(),
        };
        outputs.into_iter().map(brief).take(4).collect()
    }

    #[test]
    fn a_loss_that_shows_late_is_a_gap_before_the_events_that_it_may_explain() {
        let opening = [record(2, 2, SYN, 0, ""), record(2, 2, ACK, 1, "")];
        assert_eq!(play(&opening, record(20, 2, ACK, 7, "")), ["event 1", "gap 2..5", "event 5", "gap 2..39"]);
    }

    #[test]
    fn a_connection_with_no_handshake_shows_no_earlier_loss() {
        assert_eq!(play(&[], record(20, 2, ACK, 7, "DEL d\n"))[..3], ["event 1", "event 5", "gap 0..20"]);
    }
}
