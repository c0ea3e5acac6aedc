//! Reads a pcap or pcapng file through the decoders of a bundle's Wire sources.

use std::collections::VecDeque;
use std::io::BufRead;
use std::sync::Arc;

use anyhow::Result;
use telltale_core::event::{Decoded, Event};
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::spec::{Outcome, WireProtocol};
use telltale_lang::checker::Checker;
use telltale_sources::{Ingest, RedactionKey, UnmappedOperations};
use telltale_wire::etcd::Etcd;
use telltale_wire::grpc::{Descriptors, Grpc};
use telltale_wire::http::Http;
use telltale_wire::nats::Nats;
use telltale_wire::output::Output;
use telltale_wire::pcap::FileError;
use telltale_wire::playback::Playback;
use telltale_wire::redis::Redis;
use telltale_wire::tap::Tap;
use telltale_wire::zookeeper::ZooKeeper;

use super::pieces::{Contents, Line, Missing};

pub struct Capture<'a> {
    ingest: &'a Ingest,
    /// `None` once the file has ended.
    reader: Option<Box<dyn BufRead>>,
    pub playback: Playback,
    pub ports: Vec<(u16, WireProtocol)>,
    /// Why the file was not read to its end.
    pub fault: Option<FileError>,
    /// Requests with no reply that could not be mapped without one.
    pub unanswered: u64,
    unmapped: UnmappedOperations,
}

/// The protocols that are read on their usual ports, for a bundle with no Wire source. They are those whose events
/// the checkers name, so that another's traffic can neither blind them nor be mistaken for theirs.
pub fn usual_protocols(checkers: &[Arc<Checker>]) -> Vec<WireProtocol> {
    let rules = || checkers.iter().flat_map(|checker| &checker.program.checker.rules);
    let is_checked = |op: &str| rules().any(|rule| rule.ops.as_ref().is_none_or(|ops| ops.iter().any(|own| own == op)));
    let ops: [(_, &[&str]); 4] = [
        // NATS has a `get` too, so that tells neither apart.
        (WireProtocol::Redis, &["exists", "set", "del", "expire", "release", "extend", "change"]),
        (WireProtocol::Etcd, &["etcd.read", "etcd.write", "etcd.notify", "etcd.lease", "etcd.revoke"]),
        (WireProtocol::ZooKeeper, &["zk.read", "zk.write", "zk.notify", "zk.progress", "zk.ping", "zk.expired"]),
        (WireProtocol::Nats, &["publish", "deliver"]),
    ];
    let checked = ops.iter().filter(|(_, ops)| ops.iter().any(|op| is_checked(op)));
    let checked: Vec<_> = checked.map(|(protocol, _)| *protocol).collect();
    if checked.is_empty() { ops.map(|(protocol, _)| protocol).into() } else { checked }
}

impl<'a> Capture<'a> {
    pub fn new(reader: Box<dyn BufRead>, ingest: &'a Ingest, usual: &[WireProtocol]) -> Result<Capture<'a>> {
        let mut ports: Vec<_> = ingest.wire().iter().map(|source| (source.port, source.protocol)).collect();
        if ports.is_empty() {
            ports.extend(usual.iter().filter_map(|protocol| Some((protocol.usual_port()?, *protocol))));
        }
        ports.sort_by_key(|(port, _)| *port);
        ports.dedup();
        let of = |protocol| ports.iter().filter(move |(_, own)| *own == protocol).map(|(port, _)| *port);
        let mut tap = Tap::default();
        tap.watch::<Redis>(of(WireProtocol::Redis), Default::default());
        tap.watch::<Etcd>(of(WireProtocol::Etcd), Default::default());
        tap.watch::<ZooKeeper>(of(WireProtocol::ZooKeeper), Default::default());
        tap.watch::<Nats>(of(WireProtocol::Nats), Default::default());
        tap.watch::<Http>(of(WireProtocol::Http), ());
        for source in ingest.wire().iter().filter(|source| !source.descriptors.is_empty()) {
            tap.watch::<Grpc>([source.port], Descriptors::parse(&source.descriptors)?);
        }
        let (playback, unmapped) = (Playback::new(tap), UnmappedOperations::default());
        Ok(Capture { ingest, reader: Some(reader), playback, ports, fault: None, unanswered: 0, unmapped })
    }

    /// Adds what is ready to `ahead`. Returns false once the file has ended.
    pub fn read_more(&mut self, ahead: &mut VecDeque<Line>, contents: &mut Contents) -> std::io::Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let chunk = reader.fill_buf()?;
        let (length, fed) = (chunk.len(), self.playback.feed(chunk));
        reader.consume(length);
        if length == 0 || fed.is_err() {
            self.fault = fed.and(self.playback.finish()).err();
            self.reader = None;
        }
        while let Some((number, output)) = self.playback.pop() {
            let mut add = |event| ahead.push_back(Line { number, event });
            match output {
                Output::Event { port, event } => self.map(port, *event, contents, add),
                Output::Gap { lost, .. } => add(Err(Missing::Gap(lost))),
                Output::Vouch(_) => {}
            }
        }
        Ok(true)
    }

    fn map(&mut self, port: u16, event: Event, contents: &mut Contents, mut add: impl FnMut(Result<Decoded, Missing>)) {
        let (since, until, outcome) = (event.start, event.end, event.outcome);
        let id = event.id.clone();
        self.unmapped.end(&id);
        if let Some(lost) = self.unmapped.gap_at(until) {
            add(Err(Missing::Gap(lost)));
        }
        match self.ingest.map_wire(port, event, &RedactionKey::default(), &mut contents.usage) {
            None => contents.ignored += u64::from(outcome != Outcome::Started),
            Some(Ok(event)) => {
                contents.events += 1;
                add(Ok(event));
            }
            Some(Err(_)) if outcome == Outcome::Started => self.unmapped.begin(id, since),
            Some(Err(_)) if outcome == Outcome::Unknown => {
                self.unanswered += 1;
                add(Err(Missing::Gap(LostInterval { since, until, gap: Gap::Crash })));
            }
            Some(Err(cause)) => {
                add(Err(Missing::Gap(LostInterval { since, until, gap: Gap::Loss })));
                add(Err(Missing::Rejected(cause)));
            }
        }
    }
}
