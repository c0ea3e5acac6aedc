//! What a protocol implements.

use std::net::SocketAddr;

use telltale_core::time::Time;

pub use crate::output::Stop;
use crate::reporter::Reporter;

/// Follows one connection from its first byte.
///
/// It is given each direction's bytes once, in order and with none missing, and a reply never before its request. After
/// a hole, an error or the connection's end it is closed, and its open operations become `unknown`.
pub trait Decoder: Sized + 'static {
    /// Settings, and what the connections to one port learn for each other. It must bound its own size. The port may be
    /// that of several servers, which [`Reporter::server`] tells apart.
    type Shared: 'static;

    fn new(shared: &mut Self::Shared) -> Self;

    /// Takes bytes from the client, and says how many it has consumed.
    ///
    /// It is called until it consumes none, so it may take one message at a time. The rest is offered again with the
    /// next packet's bytes, so finding that a message is not whole must take little time.
    fn client(&mut self, bytes: &[u8], shared: &mut Self::Shared, out: &mut Reporter) -> Result<usize, Stop>;

    /// Like [`Decoder::client`], for bytes from the server.
    fn server(&mut self, bytes: &[u8], shared: &mut Self::Shared, out: &mut Reporter) -> Result<usize, Stop>;

    /// Roughly the bytes that it holds. It is asked after each packet, so it must take little time.
    fn weight(&self) -> usize;

    /// When the oldest request began that the server may be acting on, and that is not announced yet. Vouches wait.
    fn unannounced_since(&self) -> Option<Time> {
        None
    }

    /// Called about once a second.
    fn tick(&mut self, _shared: &mut Self::Shared, _out: &mut Reporter) {}

    /// The last call. `is_whole` says that the server closed its side in good order, and that all it sent was offered.
    fn close(&mut self, _is_whole: bool, _shared: &mut Self::Shared, _out: &mut Reporter) {}

    /// Takes one segment that another host's server has sent to a live tap's host. It may name a cause for a gap.
    fn overhear(_shared: &mut Self::Shared, _peer: SocketAddr, _bytes: &[u8]) -> Option<&'static str> {
        None
    }

    /// Traffic on the port was missed, which may have outdated what is shared.
    fn missed_traffic(_shared: &mut Self::Shared) {}
}
