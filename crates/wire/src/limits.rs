//! The bounds on what traffic can make the tap hold. To pass one is a gap.

/// The bytes of one direction that a decoder may leave unconsumed.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// What one connection may hold: unconsumed bytes, open operations, and its decoder's weight.
pub const MAX_CONNECTION_BYTES: usize = 12 << 20;
/// What all connections may hold together. Past it, the heaviest is given up.
pub const MAX_TOTAL_BYTES: usize = 24 << 20;
/// The segments of one connection that wait for a missing one.
pub const MAX_HELD_BYTES: usize = 4 << 20;
/// Past it, the connection that has been idle for longest is given up. Redis takes 10,000 by default.
pub const MAX_CONNECTIONS: usize = 16_384;
/// The outputs that one packet may give. If it fills a hole, those of the segments that waited for it count too.
pub(crate) const MAX_BURST: usize = 1 << 16;
