//! One request with its response, and the table of those that are open on a connection.

use std::collections::BTreeMap;

use telltale_core::time::Time;

use super::head::{Headers, RequestHead, ResponseHead};
use crate::decoder::Stop;
use crate::limits::MAX_CONNECTION_BYTES;
use crate::reporter::Reporter;

const MAX_EXCHANGES: usize = 8192;

/// Gives meaning to one request and its response. The response may begin, and end, before the request has ended.
pub trait Exchange: Sized + 'static {
    type Shared: 'static;

    fn open(head: RequestHead, shared: &Self::Shared, out: &mut Reporter) -> Self;

    fn request_data(&mut self, bytes: &[u8], out: &mut Reporter);

    fn request_end(&mut self, _out: &mut Reporter) {}

    /// The final head: an informational one is not given.
    fn response_head(&mut self, head: &ResponseHead, out: &mut Reporter);

    fn response_data(&mut self, bytes: &[u8], out: &mut Reporter);

    /// The response is whole. An HTTP/2 head that ends its stream is its own trailers.
    fn finish(self, trailers: &Headers, out: &mut Reporter);

    /// The rest of the response will never come.
    fn abandon(self, out: &mut Reporter);

    /// The bytes that it holds beyond its own size. It must take little time.
    fn weight(&self) -> usize;

    fn unannounced_since(&self) -> Option<Time> {
        None
    }

    fn tick(&mut self, _out: &mut Reporter) {}
}

/// By HTTP/2's stream, or by the number of an HTTP/1 request. What comes for one that has ended is passed over.
pub struct Exchanges<E> {
    open: BTreeMap<u64, E>,
    weight: usize,
}

impl<E: Exchange> Exchanges<E> {
    pub fn new() -> Exchanges<E> {
        Exchanges { open: BTreeMap::new(), weight: 0 }
    }

    pub fn insert(&mut self, id: u64, exchange: E) -> Result<(), Stop> {
        self.weight += exchange.weight();
        self.open.insert(id, exchange);
        let is_full = self.open.len() > MAX_EXCHANGES || self.weight() > MAX_CONNECTION_BYTES;
        if is_full { Err(Stop::TooLarge("a backlog of requests")) } else { Ok(()) }
    }

    pub fn update(&mut self, id: u64, change: impl FnOnce(&mut E)) {
        if let Some(exchange) = self.open.get_mut(&id) {
            self.weight -= exchange.weight();
            change(exchange);
            self.weight += exchange.weight();
        }
    }

    pub fn remove(&mut self, id: u64) -> Option<E> {
        self.open.remove(&id).inspect(|exchange| self.weight -= exchange.weight())
    }

    pub fn finish(&mut self, id: u64, trailers: &Headers, out: &mut Reporter) {
        if let Some(exchange) = self.remove(id) {
            exchange.finish(trailers, out);
        }
    }

    pub fn abandon(&mut self, id: u64, out: &mut Reporter) {
        if let Some(exchange) = self.remove(id) {
            exchange.abandon(out);
        }
    }

    pub fn abandon_from(&mut self, first: u64, out: &mut Reporter) {
        for exchange in self.open.split_off(&first).into_values() {
            self.weight -= exchange.weight();
            exchange.abandon(out);
        }
    }

    pub fn tick(&mut self, out: &mut Reporter) {
        for exchange in self.open.values_mut() {
            exchange.tick(out);
        }
        self.weight = self.open.values().map(E::weight).sum();
    }

    pub fn unannounced_since(&self) -> Option<Time> {
        self.open.values().filter_map(E::unannounced_since).min()
    }

    pub fn weight(&self) -> usize {
        self.weight + 2 * size_of::<E>() * self.open.len()
    }
}
