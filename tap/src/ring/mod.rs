//! The kernel's ring of captured packets. The kernel fills one block at a time, and then hands it over.

#[cfg(target_os = "linux")]
mod filter;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

#[cfg(target_os = "linux")]
pub use self::linux::Ring;
#[cfg(not(target_os = "linux"))]
pub use self::unsupported::Ring;

/// What is in the ring, unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub enum Unread {
    Nothing,
    /// Packets in the block that the kernel still has.
    Pending,
    Block,
}
