//! Decodes HTTP.
