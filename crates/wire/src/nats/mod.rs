//! Decodes JetStream's traffic on NATS's client protocol into the events that `bundles/nats/README.md` lists.

mod api;
mod calls;
mod catalog;
mod changes;
mod claims;
mod deliveries;
mod payload;
mod peer;
mod protocol;
mod requests;
mod settings;
mod shared;

use api::Outdates;
use deliveries::{Deliveries, Metadata};
use peer::Peer;
use protocol::{Command, Commands};
use requests::Requests;
pub use shared::Shared;
use telltale_core::time::Time;

use crate::decoder::{Decoder, Stop};
use crate::reporter::Reporter;

const WRONG_SIDE: Stop = Stop::Malformed("a NATS command from the wrong side");

pub struct Nats {
    from_client: Commands,
    from_server: Commands,
    peer: Peer,
    requests: Requests,
    deliveries: Deliveries,
}

impl Decoder for Nats {
    type Shared = Shared;

    fn new(_: &mut Shared) -> Nats {
        Nats {
            from_client: Commands::default(),
            from_server: Commands::default(),
            peer: Peer::default(),
            requests: Requests::default(),
            deliveries: Deliveries::new(),
        }
    }

    fn client(&mut self, bytes: &[u8], shared: &mut Shared, out: &mut Reporter) -> Result<usize, Stop> {
        let (command, consumed) = self.from_client.next(bytes)?;
        match command {
            Command::Connect(json) => {
                self.peer.connect(json, out)?;
                shared.note_account(&self.peer.account);
            }
            Command::Publish(message) => self.requests.sent(&message, &mut self.peer, shared, out),
            Command::Subscribe(id) => self.deliveries.subscribed(id, out.now()),
            Command::Info(_) | Command::Deliver(_) => return Err(WRONG_SIDE),
            Command::Other => {}
        }
        Ok(consumed)
    }

    fn server(&mut self, bytes: &[u8], shared: &mut Shared, out: &mut Reporter) -> Result<usize, Stop> {
        let (command, consumed) = self.from_server.next(bytes)?;
        match command {
            Command::Info(json) => self.peer.info(json, out)?,
            Command::Deliver(message) => match message.reply.filter(|reply| reply.starts_with("$JS.ACK.")) {
                Some(reply) => match Metadata::parse(reply) {
                    Some(about) => self.deliveries.report(&message, &about, &self.peer, &mut shared.catalog, out),
                    None => out.skip("deliveries whose reply subject has an unknown form"),
                },
                None => self.requests.received(&message, &self.peer, shared, out),
            },
            Command::Connect(_) | Command::Publish(_) | Command::Subscribe(_) => return Err(WRONG_SIDE),
            Command::Other => {}
        }
        Ok(consumed)
    }

    fn weight(&self) -> usize {
        self.requests.weight() + self.deliveries.weight()
    }

    fn tick(&mut self, shared: &mut Shared, out: &mut Reporter) {
        self.requests.expire(out.now(), &mut shared.catalog, out);
    }

    fn close(&mut self, _: bool, shared: &mut Shared, out: &mut Reporter) {
        self.requests.expire(Time::MAX, &mut shared.catalog, out);
    }

    fn missed_traffic(shared: &mut Shared) {
        shared.catalog.sweep(&Outdates::Everything);
    }
}
