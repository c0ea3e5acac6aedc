//! Scripted conversations for the decoders of HTTP, gRPC, etcd, ZooKeeper and NATS.
#![cfg(test)]

mod encode;
mod etcd;
mod grpc;
mod http1;
mod http2;
mod nats;
mod play;
mod zookeeper;
