//! The sidecar's side of the tap. Its events go only to the pipelines that have a Wire source on their port.

mod connection;
mod health;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use telltale_core::event::{Event, Payload};
use telltale_core::gap::LostInterval;
use telltale_core::spec::{Outcome, WireProtocol};
use telltale_core::text::printable;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use telltale_protocol::{TapCause, TapTrouble};
use telltale_receive::Origin;
use telltale_sources::Ingest;
use telltale_tap::frames::{self, Decoding, Frame, Loss, Notice, Order, Role};
use tokio::sync::watch;
use tracing::{info, warn};

pub use self::connection::TapConnection;
use self::health::TapHealth;
use super::admitter::Admitter;
use super::pipelines::Pipelines;
use super::wire_feed::Phase;
use crate::common::loaded_checker::LoadedChecker;

const REPORT_INTERVAL: Duration = Duration::from_millis(200);

/// Runs on the checking thread.
pub struct TapRouter {
    orders: watch::Sender<Order>,
    /// The ports of the tap's answer to the latest order.
    watched: Option<BTreeMap<u16, WireProtocol>>,
    health: TapHealth,
    /// Nothing more is taken from a connection that has sent a damaged frame.
    is_damaged: bool,
    reported: BTreeMap<String, TapTrouble>,
    reported_at: Time,
    log: Throttle,
}

impl Default for TapRouter {
    fn default() -> TapRouter {
        TapRouter {
            orders: watch::Sender::default(),
            watched: None,
            health: TapHealth::new(Time::MIN),
            is_damaged: false,
            reported: BTreeMap::new(),
            reported_at: Time::MIN,
            log: Throttle::new(10, Duration::from_secs(30)),
        }
    }
}

impl TapRouter {
    pub fn orders(&self) -> watch::Receiver<Order> {
        self.orders.subscribe()
    }

    /// Call it when pipelines have come or gone. `peers` is `None` if they are as before.
    pub fn order(&mut self, pipelines: &mut Pipelines, peers: Option<BTreeMap<IpAddr, String>>, now: Time) {
        let last = self.orders.borrow().clone();
        let mut order =
            Order { number: last.number + 1, ports: BTreeMap::new(), peers: peers.unwrap_or(last.peers.clone()) };
        let mut has_new_pipeline = false;
        for (ingest, feed, _) in pipelines.wired_mut() {
            has_new_pipeline |= *feed.order.get_or_insert(order.number) == order.number;
            for source in ingest.wire() {
                let decoding = Decoding { protocol: source.protocol, descriptors: source.descriptors.clone() };
                let known = order.ports.entry(source.port).or_insert(decoding.clone());
                // A port is decoded once. Messages gain fields, so the larger descriptors are taken to be the newer.
                if known.protocol == decoding.protocol && known.descriptors.len() < decoding.descriptors.len() {
                    *known = decoding;
                }
            }
        }
        if has_new_pipeline || order.ports != last.ports || order.peers != last.peers && !order.ports.is_empty() {
            if last.ports.is_empty() {
                self.health.heard = now;
            }
            self.watched = None;
            self.orders.send_replace(order);
        }
    }

    pub fn take(&mut self, mut bytes: &[u8], now: Time, pipelines: &mut Pipelines, admitter: &mut Admitter) {
        let mut events = 0;
        while let Some(frame) = frames::split(&mut bytes).filter(|_| !self.is_damaged) {
            match Frame::read(frame) {
                Some(Frame::Event { port, role, event }) => {
                    if role == Role::Whole {
                        admitter.admit_tapped(pipelines, port, announcement(&event), false, now);
                    }
                    admitter.admit_tapped(pipelines, port, *event, role == Role::Repeat, now);
                    events += 1 + u64::from(role == Role::Whole);
                }
                Some(Frame::Notice(notice)) => self.note(notice, now, pipelines, admitter),
                None => {
                    self.close(now, pipelines, admitter);
                    self.is_damaged = true;
                }
            }
        }
        admitter.metrics().received(Origin::TAP.name, events);
    }

    pub fn close(&mut self, now: Time, pipelines: &mut Pipelines, admitter: &mut Admitter) {
        (self.watched, self.health.latest, self.is_damaged) = (None, None, false);
        let mut is_gap = false;
        for (_, feed, stream) in pipelines.wired_mut().filter(|(_, feed, _)| feed.is_fed()) {
            feed.break_off(stream, now, &mut admitter.registry);
            is_gap = true;
        }
        if is_gap {
            admitter.metrics().tap_gap(Loss::Restart);
            warn!("the tap is gone; this is a gap, and verdicts wait until it is back");
        }
    }

    /// Tells the operator, Prometheus and the log of the checkers, here or `relayed`, whose sources are not read well.
    pub fn report(&mut self, relayed: &[LoadedChecker], admitter: &Admitter, now: Time) {
        if self.reported_at <= now && now < self.reported_at + REPORT_INTERVAL {
            return;
        }
        self.reported_at = now;
        let registry = &admitter.registry;
        let mut troubles = BTreeMap::new();
        for loaded in registry.checkers().chain(relayed) {
            let own = loaded.checker.ingest.wire().iter().filter_map(|source| {
                let is_refused = self.watched.as_ref().is_some_and(|it| it.get(&source.port) != Some(&source.protocol));
                let trouble = self.health.trouble(source.port, is_refused, now);
                // Until the tap has answered, to say that a port is quiet would suggest that it is being read.
                trouble.filter(|trouble| trouble.cause < TapCause::NotListening || self.watched.is_some())
            });
            troubles.extend(own.min_by_key(|trouble| trouble.cause).map(|trouble| (loaded.id.clone(), trouble)));
        }
        let is_blind = troubles.values().any(|trouble| trouble.cause < TapCause::NotListening);
        admitter.metrics().tap_blind.set(is_blind.into());
        if troubles == self.reported {
            return;
        }
        match troubles.values().min_by_key(|trouble| trouble.cause).filter(|_| self.log.allows(now)) {
            Some(trouble) if is_blind => warn!("{}", printable(&trouble.message)),
            Some(trouble) => info!("{}", printable(&trouble.message)),
            None if troubles.is_empty() => info!("the tap is reading traffic"),
            None => {}
        }
        registry.reports.update_loaded(|loaded| loaded.tap.clone_from(&troubles));
        self.reported = troubles;
    }

    fn note(&mut self, notice: Notice, now: Time, pipelines: &mut Pipelines, admitter: &mut Admitter) {
        let sink = &mut admitter.registry;
        match notice {
            Notice::Watching { order, ports, missing_until } => {
                let mut has_restarted = false;
                for (ingest, feed, stream) in pipelines.wired_mut() {
                    let is_watched = feed.order.is_some_and(|own| own <= order) && reads_only(ingest, &ports);
                    match (feed.is_fed(), is_watched) {
                        (false, true) => {
                            has_restarted |= feed.phase == Phase::Ended;
                            feed.join(stream, missing_until, now, sink);
                        }
                        (true, false) => feed.break_off(stream, now, sink),
                        (true, true) => feed.phase = Phase::Fed,
                        (false, false) => {}
                    }
                }
                if has_restarted {
                    admitter.metrics().tap_gap(Loss::Restart);
                }
                self.watched = Some(ports).filter(|_| order == self.orders.borrow().number);
            }
            Notice::Gap { port, lost: LostInterval { since, until, gap }, cause } => {
                let reads_port = |ingest: &Ingest| ingest.wire().iter().any(|source| source.port == port);
                for (_, _, stream) in
                    pipelines.wired_mut().filter(|(ingest, feed, _)| feed.is_fed() && reads_port(ingest))
                {
                    stream.lose(since, until, gap, sink);
                    self.health.losses.insert((port, cause), now);
                }
                admitter.metrics().tap_gap(cause);
            }
            Notice::Vouch(time) => {
                let time = time.min(now);
                (self.health.heard, pipelines.tap_vouched) = (self.health.heard.clamp(time, now), time);
                for (_, feed, stream) in pipelines.wired_mut().filter(|(_, feed, _)| feed.is_fed()) {
                    feed.phase = Phase::Fed;
                    feed.vouch(stream, time, sink);
                }
            }
            Notice::Health(health) => {
                admitter.metrics().tap_dropped_packets.inc_by(health.dropped_packets);
                self.health.latest = Some(health);
            }
            Notice::Ended => {
                for (_, feed, _) in pipelines.wired_mut().filter(|(_, feed, _)| feed.is_fed()) {
                    feed.phase = Phase::Ended;
                }
            }
        }
    }
}

fn reads_only(ingest: &Ingest, ports: &BTreeMap<u16, WireProtocol>) -> bool {
    ingest.wire().iter().all(|source| ports.get(&source.port) == Some(&source.protocol))
}

fn announcement(completion: &Event) -> Event {
    Event { outcome: Outcome::Started, end: completion.start, result: Payload::Empty, ..completion.clone() }
}
