//! Tells which version of HTTP a connection speaks, and follows it through an upgrade.

use telltale_core::time::Time;

use super::exchange::{Exchange, Exchanges};
use super::v1::{Http1, Upgrade};
use super::v2::{self, Http2};
use super::websocket::WebSocket;
use crate::decoder::{Decoder, Stop};
use crate::reporter::Reporter;

pub struct Connection<E> {
    protocol: Protocol,
    exchanges: Exchanges<E>,
}

enum Protocol {
    Undecided,
    Http1(Http1),
    Http2(Box<Http2>),
    WebSocket(WebSocket),
}

impl<E: Exchange> Connection<E> {
    fn upgrade(&mut self, upgrade: Upgrade, out: &mut Reporter) -> Result<(), Stop> {
        match upgrade {
            Upgrade::WebSocket => self.protocol = Protocol::WebSocket(WebSocket::default()),
            // The request that asked for the upgrade is answered on stream 1.
            Upgrade::Http2 { request } => {
                let exchange = self.exchanges.remove(request);
                self.exchanges.abandon_from(0, out);
                self.protocol = Protocol::Http2(Box::new(Http2::after_upgrade()));
                if let Some(exchange) = exchange {
                    self.exchanges.insert(1, exchange)?;
                }
            }
        }
        Ok(())
    }
}

impl<E: Exchange> Decoder for Connection<E> {
    type Shared = E::Shared;

    fn new(_: &mut E::Shared) -> Connection<E> {
        Connection { protocol: Protocol::Undecided, exchanges: Exchanges::new() }
    }

    fn client(&mut self, bytes: &[u8], shared: &mut E::Shared, out: &mut Reporter) -> Result<usize, Stop> {
        match &mut self.protocol {
            Protocol::Undecided => {
                self.protocol = match bytes {
                    _ if bytes.starts_with(v2::PREFACE) => Protocol::Http2(Box::new(Http2::new())),
                    _ if v2::PREFACE.starts_with(bytes) => return Ok(0),
                    _ => Protocol::Http1(Http1::default()),
                };
                self.client(bytes, shared, out)
            }
            Protocol::Http1(http) => http.client(bytes, &mut self.exchanges, shared, out),
            Protocol::Http2(http) => http.client(bytes, &mut self.exchanges, shared, out),
            Protocol::WebSocket(socket) => Ok(socket.client(bytes, out)),
        }
    }

    fn server(&mut self, bytes: &[u8], _: &mut E::Shared, out: &mut Reporter) -> Result<usize, Stop> {
        // A gRPC server sends its settings at once. Their length starts with a zero, as no text does.
        match (&self.protocol, bytes) {
            (Protocol::Undecided, [0, ..]) => self.protocol = Protocol::Http2(Box::new(Http2::new())),
            (Protocol::Undecided, _) => self.protocol = Protocol::Http1(Http1::default()),
            _ => {}
        }
        match &mut self.protocol {
            Protocol::Http1(http) => {
                let consumed = http.server(bytes, &mut self.exchanges, out)?;
                if let Some(upgrade) = http.upgrade.take() {
                    self.upgrade(upgrade, out)?;
                }
                Ok(consumed)
            }
            Protocol::Http2(http) => http.server(bytes, &mut self.exchanges, out),
            Protocol::WebSocket(_) | Protocol::Undecided => Ok(bytes.len()),
        }
    }

    fn weight(&self) -> usize {
        self.exchanges.weight() + if let Protocol::Http2(http) = &self.protocol { http.weight() } else { 0 }
    }

    fn unannounced_since(&self) -> Option<Time> {
        self.exchanges.unannounced_since()
    }

    fn tick(&mut self, _: &mut E::Shared, out: &mut Reporter) {
        self.exchanges.tick(out);
    }

    fn close(&mut self, is_whole: bool, _: &mut E::Shared, out: &mut Reporter) {
        if is_whole && let Protocol::Http1(http) = &self.protocol {
            http.server_closed(&mut self.exchanges, out);
        }
        self.exchanges.abandon_from(0, out);
    }
}
