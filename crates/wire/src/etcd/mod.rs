//! Decodes etcd's gRPC API into the events that `bundles/etcd/README.md` lists.

mod call;
mod conditions;
mod errors;
mod evidence;
mod facts;
mod keys;
mod kv;
mod lease;
mod maintenance;
mod methods;
mod proto;
mod recipes;
mod shared;
mod steps;
mod watch;
mod watches;

use crate::http::Connection;

pub type Etcd = Connection<call::Call>;
