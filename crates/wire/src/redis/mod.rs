//! Decodes Redis.
