//! Plays a capture file into a tap, and gives its events and gaps in the order of time.

use std::collections::BTreeMap;
use std::time::Duration;

use telltale_core::time::Time;

use crate::output::{Cause, Output};
use crate::packet::Packet;
use crate::pcap::{FileError, PcapReader, Record};
use crate::tap::Tap;

/// How far out of the order of time a file's packets may be.
const MAX_DISORDER: Duration = Duration::from_secs(1);
const VOUCH_INTERVAL: Duration = Duration::from_millis(50);
/// Past this many bytes of events, the earliest is given without waiting for a vouch.
const MAX_WAITING_BYTES: usize = 256 << 20;

pub struct Playback {
    tap: Tap,
    reader: PcapReader,
    /// The start of a record that is not whole yet.
    unread: Vec<u8>,
    /// The times of the first packet and of the newest.
    span: Option<(Time, Time)>,
    advanced: Time,
    vouched: Time,
    /// By time and arrival, each with the number of the packet that gave it.
    waiting: BTreeMap<(Time, u64), (u64, Output)>,
    waiting_bytes: usize,
    arrivals: u64,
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
            vouched: Time::MIN,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            arrivals: 0,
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
        self.vouched = Time::MAX;
        if self.unread.is_empty() { Ok(()) } else { Err(FileError::Truncated) }
    }

    /// The next event or gap that nothing can come before, with the number of the packet that gave it.
    pub fn pop(&mut self) -> Option<(u64, Output)> {
        let first = self.waiting.first_entry()?;
        let is_ready =
            first.key().0 < self.vouched || self.vouched == Time::MAX || self.waiting_bytes > MAX_WAITING_BYTES;
        is_ready.then(|| first.remove()).inspect(|(_, output)| self.waiting_bytes -= weight(output))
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
        if newest - MAX_DISORDER >= self.advanced + VOUCH_INTERVAL {
            self.advanced = newest - MAX_DISORDER;
            self.tap.advance(self.advanced);
        }
    }

    fn collect(&mut self) {
        let packet = self.tap.traffic().packets;
        for output in self.tap.drain() {
            let time = match &output {
                Output::Event { event, .. } => event.end,
                Output::Gap { lost, .. } => lost.until,
                Output::Vouch(time) => {
                    self.vouched = *time;
                    continue;
                }
            };
            self.arrivals += 1;
            self.waiting_bytes += weight(&output);
            self.waiting.insert((time, self.arrivals), (packet, output));
        }
    }
}

fn weight(output: &Output) -> usize {
    size_of::<Output>() + if let Output::Event { event, .. } = output { event.weight() } else { 0 }
}
