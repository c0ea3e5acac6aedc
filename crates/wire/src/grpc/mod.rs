//! Decodes gRPC.
