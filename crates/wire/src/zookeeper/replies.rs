//! What the replies to reads and writes share: errors, and claims about nodes.

use telltale_core::value::Value;

use super::jute::Stat;
use crate::reporter::Fields;

/// It bounds what one event costs to send and to check.
pub const MAX_ITEMS: usize = 128;

/// The numbers of `KeeperException.Code`.
pub mod error {
    pub const BAD_ARGUMENTS: i32 = -8;
    pub const NO_NODE: i32 = -101;
    pub const NO_AUTH: i32 = -102;
    pub const BAD_VERSION: i32 = -103;
    pub const NO_CHILDREN_FOR_EPHEMERALS: i32 = -108;
    pub const NODE_EXISTS: i32 = -110;
    pub const NOT_EMPTY: i32 = -111;
    pub const INVALID_ACL: i32 = -114;
    pub const NO_WATCHER: i32 = -121;
    pub const QUOTA_EXCEEDED: i32 = -125;

    /// Any other error, such as a time-out, leaves the outcome open.
    pub const REFUSALS: [i32; 10] = [
        BAD_ARGUMENTS,
        NO_NODE,
        NO_AUTH,
        BAD_VERSION,
        NO_CHILDREN_FOR_EPHEMERALS,
        NODE_EXISTS,
        NOT_EMPTY,
        INVALID_ACL,
        NO_WATCHER,
        QUOTA_EXCEEDED,
    ];
}

/// What a reply's header says, and the session that it came in.
#[derive(Clone, Copy)]
pub struct Reply {
    pub session: i64,
    pub zxid: i64,
    pub error: i32,
}

pub enum Answer {
    Ok(Fields),
    Refused(Fields),
    Unknown,
}

pub fn refused(error: i32, result: Fields) -> Answer {
    if error::REFUSALS.contains(&error) { Answer::Refused(result.with("error", int(error))) } else { Answer::Unknown }
}

pub fn int(number: impl TryInto<i64>) -> Value {
    Value::Int(number.try_into().unwrap_or(i64::MAX))
}

pub fn list(items: impl IntoIterator<Item = Fields>) -> Value {
    Value::list(items.into_iter().take(MAX_ITEMS).map(Value::from).collect())
}

/// The list of what is claimed of each path. Each server changes the nodes under /zookeeper by itself, with no zxid.
pub fn claims<P: AsRef<str>>(claims: impl IntoIterator<Item = (P, Fields)>) -> Value {
    let is_checked = |path: &str| path != "/zookeeper" && !path.starts_with("/zookeeper/");
    let checked = claims.into_iter().filter(|(path, _)| is_checked(path.as_ref()));
    list(checked.map(|(path, claim)| claim.with("path", path.as_ref())))
}

/// What a reply implies, with no stat.
pub fn implied(exists: bool, zxid: i64) -> Fields {
    Fields::new().with("exists", Value::Bool(exists)).with("at", int(zxid))
}

pub fn absent(zxid: i64) -> Fields {
    implied(false, zxid).with("mod", int(zxid))
}

pub fn present(stat: Stat, zxid: i64) -> Fields {
    let fact = implied(true, zxid)
        .with("created", int(stat.created))
        .with("mod", int(stat.modified))
        .with("version", int(stat.version))
        .with("owner", int(stat.owner))
        .with("length", int(stat.length));
    let Some(children) = stat.children else { return fact };
    fact.with("childMod", int(children.modified))
        .with("childVersion", int(children.version))
        .with("childCount", int(children.count))
}
