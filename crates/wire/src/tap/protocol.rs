//! Hides a decoder's type, so that one table holds the connections of every protocol.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use telltale_core::time::Time;

use crate::conversation::{Conversation, Side};
use crate::decoder::{Decoder, Stop};
use crate::output::Outbox;
use crate::reporter::{Ledger, Sent};

pub trait Protocol {
    fn open(&self, ledger: Ledger) -> Box<dyn Decoding>;
    fn missed_traffic(&self);
    fn overhear(&self, peer: SocketAddr, bytes: &[u8]) -> Option<&'static str>;
}

/// A [`Conversation`], with what its decoder shares.
pub trait Decoding {
    fn take(&mut self, side: Side, bytes: &[u8], sent: Sent, outbox: &mut Outbox) -> Result<(), Stop>;
    fn close(self: Box<Self>, is_whole: bool, sent: Sent, outbox: &mut Outbox);
    fn tick(&mut self, now: Time, outbox: &mut Outbox);
    fn ledger(&self) -> &Ledger;
    fn weight(&self) -> usize;
    fn held_since(&self) -> Option<Time>;
}

pub struct Shared<D: Decoder>(Rc<RefCell<D::Shared>>);

impl<D: Decoder> Shared<D> {
    pub fn new(shared: D::Shared) -> Shared<D> {
        Shared(Rc::new(RefCell::new(shared)))
    }
}

impl<D: Decoder> Protocol for Shared<D> {
    fn open(&self, ledger: Ledger) -> Box<dyn Decoding> {
        let conversation = Conversation::<D>::new(ledger, &mut self.0.borrow_mut());
        Box::new(Sharing { conversation, shared: self.0.clone() })
    }

    fn overhear(&self, peer: SocketAddr, bytes: &[u8]) -> Option<&'static str> {
        D::overhear(&mut self.0.borrow_mut(), peer, bytes)
    }

    fn missed_traffic(&self) {
        D::missed_traffic(&mut self.0.borrow_mut());
    }
}

struct Sharing<D: Decoder> {
    conversation: Conversation<D>,
    shared: Rc<RefCell<D::Shared>>,
}

impl<D: Decoder> Decoding for Sharing<D> {
    fn take(&mut self, side: Side, bytes: &[u8], sent: Sent, outbox: &mut Outbox) -> Result<(), Stop> {
        self.conversation.take(side, bytes, sent, &mut self.shared.borrow_mut(), outbox)
    }

    fn close(self: Box<Self>, is_whole: bool, sent: Sent, outbox: &mut Outbox) {
        self.conversation.close(is_whole, sent, &mut self.shared.borrow_mut(), outbox);
    }

    fn tick(&mut self, now: Time, outbox: &mut Outbox) {
        self.conversation.tick(now, &mut self.shared.borrow_mut(), outbox);
    }

    fn ledger(&self) -> &Ledger {
        &self.conversation.ledger
    }

    fn weight(&self) -> usize {
        self.conversation.weight()
    }

    fn held_since(&self) -> Option<Time> {
        self.conversation.held_since()
    }
}
