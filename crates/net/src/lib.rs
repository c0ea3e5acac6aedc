//! The accept loop, the HTTP server and the back-off that Telltale's programs share.

mod accept;
mod backoff;
mod http;

pub use accept::{Accepted, Acceptor, Listener, bind_dual_stack};
pub use backoff::Backoff;
pub use http::{HttpServer, STALL_TIMEOUT};
