//! What follows from rollouts' statuses: Events, the bundle's status, and how soon to write.

pub mod notices;
pub mod summary;
pub mod urgency;
