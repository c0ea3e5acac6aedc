//! Decodes etcd's gRPC API into the events that `bundles/etcd/README.md` lists.

mod call;
mod facts;
mod keys;
mod kv;
mod lease;
mod methods;
mod proto;
mod recipes;
mod watch;

use crate::http::Connection;

pub type Etcd = Connection<call::Call>;
