//! Receives an application's events, for the sidecar and for `telltale record`.
//!
//! ```text
//! SocketSource ─┐
//! HttpSource   ─┼─ Input, InputLoss ─▶ Output
//! FileSource   ─┘
//! ```
//!
//! Each way in implements [`Source`], and each program implements [`Output`]. A new way in is one more `Source` with an
//! [`Origin`] of its own: one that builds its events itself sends them as [`Data::Event`].

mod backlog;
pub mod clock;
pub mod files;
pub mod http;
mod input;
mod limits;
mod loss;
mod process_lock;
mod reader;
pub mod socket;
mod source;

pub use backlog::Backlog;
pub use input::{CONNECTIONLESS, Data, Input, Lines, Origin, OtlpRequest, new_request, new_sender};
pub use limits::MemoryLimits;
pub use loss::{FileError, InputLoss, LossCause, RequestError};
pub use source::{Backpressure, Output, SendError, Shutdown, Source};
