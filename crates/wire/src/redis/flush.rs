//! Writes to keys that are not named one by one: to a database, or to all its keys with a prefix.

use telltale_core::value::{OpaqueKind, Value};

use super::resp::Word;
use super::steps::{TRUE, key_text};
use crate::reporter::Fields;

/// A key's text has no more than its start.
const MAX_PREFIX_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub enum Databases {
    Own,
    Numbered(i64),
    All,
}

pub struct Flush {
    databases: Databases,
    args: Fields,
    /// Its keys are surely gone, and not just in doubt.
    pub deletes: bool,
}

impl Flush {
    pub fn deleting(databases: Databases) -> Flush {
        Flush { deletes: true, ..Flush::changing(databases) }
    }

    pub fn changing(databases: Databases) -> Flush {
        Flush { databases, args: Fields::new(), deletes: false }
    }

    /// For a script that is not known to keep to the keys that it declares.
    pub fn by_script(databases: Databases) -> Flush {
        Flush { databases, args: Fields::new().with("script", TRUE), deletes: false }
    }

    /// The prefix ends before its first byte that is not ASCII, whose text depends on the bytes after it.
    pub fn of_prefix(databases: Databases, prefix: &[u8]) -> Flush {
        let length = prefix.iter().take(MAX_PREFIX_BYTES).take_while(|byte| byte.is_ascii()).count();
        let args = Fields::new().with("prefix", key_text(&Word::new(&prefix[..length])));
        Flush { databases, args, deletes: false }
    }

    /// The arguments of its event, when it is sent to `space`. Unless it `is_sure` to run there, it deletes nothing.
    pub fn args(&self, space: &Value, is_sure: bool) -> Fields {
        let server = space.as_text().and_then(|space| space.rsplit_once('/')).map_or("", |(server, _)| server);
        let args = self.args.clone().with_some("deletes", (self.deletes && is_sure).then_some(TRUE));
        match self.databases {
            Databases::Own => args.with("space", space.clone()),
            Databases::Numbered(database) => args.with("space", &*format!("{server}/{database}")),
            Databases::All => args.with("server", server),
        }
    }

    /// The bundle of release 0.1.0 needs a gap at a flush. It takes a `change` whose key is not known for one.
    pub fn legacy_args() -> Fields {
        Fields::new().with("key", Value::opaque(OpaqueKind::Uncaptured, "<keys>")).with("legacy", TRUE)
    }
}
