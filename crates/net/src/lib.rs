//! The accept loop and the back-off that Telltale's programs share.

mod accept;
mod backoff;

pub use accept::{Accepted, Acceptor, Listener, bind_dual_stack};
pub use backoff::Backoff;
