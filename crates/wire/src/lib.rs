//! Turns captured packets into events. Nothing here reads a clock or does I/O.
//!
//! ```text
//! file ─pcap─▶ Packet ─▶ segment ─tap─▶ bytes in order ─a Decoder, its Reporter─▶ events, gaps and vouches
//! ```
//!
//! The bytes are untrusted. What cannot be followed costs bounded memory and time, and ends in a gap.

mod conversation;
pub mod decoder;
pub mod digest;
pub mod limits;
pub mod output;
pub mod packet;
pub mod pcap;
pub mod playback;
pub mod reporter;
pub mod script;
pub mod tap;

pub mod redis;

pub mod etcd;
pub mod grpc;
pub mod http;
pub mod nats;
pub mod zookeeper;
