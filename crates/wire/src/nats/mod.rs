//! Decodes NATS.
