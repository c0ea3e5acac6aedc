//! The connection to a cluster, and the reads that several commands share.

pub mod api;
pub mod connect;
pub mod json;
pub mod lookup;

use self::api::Api;
use self::connect::Flags;
use crate::output::format::Format;
use crate::output::hints::Voice;

/// What every command has to work with.
pub struct Session<'a> {
    pub api: Api,
    pub flags: &'a Flags,
    pub voice: Voice,
}

impl Session<'_> {
    /// `None` is all namespaces.
    pub fn scope(&self) -> Option<&str> {
        (!self.flags.all_namespaces).then_some(&self.api.namespace)
    }

    pub fn format(&self) -> Format {
        self.flags.output
    }
}
