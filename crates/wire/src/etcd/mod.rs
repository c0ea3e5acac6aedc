//! Decodes etcd.
