//! What each of ZooKeeper's requests is taken as, and the `args` that announce it.

use smol_str::SmolStr;
use telltale_core::value::Value;

use super::jute::Reader;
use crate::decoder::Stop;
use crate::digest::digest;
use crate::reporter::Fields;

/// The numbers of `ZooDefs.OpCode`.
pub mod code {
    pub const CLOSE_SESSION: i32 = -11;
    pub const ERROR: i32 = -1;
    pub const CREATE: i32 = 1;
    pub const DELETE: i32 = 2;
    pub const EXISTS: i32 = 3;
    pub const GET_DATA: i32 = 4;
    pub const SET_DATA: i32 = 5;
    pub const GET_ACL: i32 = 6;
    pub const SET_ACL: i32 = 7;
    pub const GET_CHILDREN: i32 = 8;
    pub const SYNC: i32 = 9;
    pub const PING: i32 = 11;
    pub const GET_CHILDREN_2: i32 = 12;
    pub const CHECK: i32 = 13;
    pub const MULTI: i32 = 14;
    pub const CREATE_2: i32 = 15;
    pub const RECONFIG: i32 = 16;
    pub const CHECK_WATCHES: i32 = 17;
    pub const REMOVE_WATCHES: i32 = 18;
    pub const CREATE_CONTAINER: i32 = 19;
    pub const CREATE_TTL: i32 = 21;
    pub const MULTI_READ: i32 = 22;
    pub const AUTH: i32 = 100;
    pub const SET_WATCHES: i32 = 101;
    pub const SASL: i32 = 102;
    pub const GET_EPHEMERALS: i32 = 103;
    pub const GET_ALL_CHILDREN_NUMBER: i32 = 104;
    pub const SET_WATCHES_2: i32 = 105;
    pub const ADD_WATCH: i32 = 106;
    pub const WHO_AM_I: i32 = 107;
}

const MAX_STEPS: usize = 20_000;
/// For each kind of watch in one request.
const MAX_RESTORED_WATCHES: usize = 1000;
const RECURSIVE: i32 = 1;

pub enum Request {
    Read(Read),
    Write(Write),
    /// A client sets its watches again on a new connection.
    SetWatches(Restored),
    RemoveWatches(SmolStr),
    Ping,
    /// It changes no node that is checked, so it is only counted, under this name. Its body is not read.
    Harmless(&'static str),
    /// It may change any node.
    Unknown,
}

pub struct Read {
    pub kind: ReadKind,
    pub path: SmolStr,
    pub sets_watch: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadKind {
    Exists,
    Data,
    Children { has_stat: bool },
    Acl,
    Sync,
    AddWatch { is_recursive: bool },
}

pub struct Write {
    pub kind: WriteKind,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WriteKind {
    Single,
    Multi,
    Close,
}

pub struct Step {
    pub path: SmolStr,
    pub action: Action,
}

pub enum Action {
    Create { value: Value, lifetime: Lifetime },
    Delete,
    SetData { value: Value },
    SetAcl,
    Check,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    Persistent,
    Ephemeral,
    /// The server itself deletes containers and nodes with a TTL.
    Managed,
}

#[derive(Default)]
pub struct Restored {
    /// Paths, with what is watched: `data` or `children`.
    pub one_shot: Vec<(SmolStr, &'static str)>,
    /// Paths, and whether each watch is recursive.
    pub persistent: Vec<(SmolStr, bool)>,
    pub is_partial: bool,
}

pub fn parse(code: i32, body: &mut Reader) -> Result<Request, Stop> {
    let write = |kind, steps| Request::Write(Write { kind, steps });
    Ok(match code {
        code::EXISTS => watchable(ReadKind::Exists, body)?,
        code::GET_DATA => watchable(ReadKind::Data, body)?,
        code::GET_CHILDREN => watchable(ReadKind::Children { has_stat: false }, body)?,
        code::GET_CHILDREN_2 => watchable(ReadKind::Children { has_stat: true }, body)?,
        code::GET_ACL => Request::Read(Read { kind: ReadKind::Acl, path: body.text()?, sets_watch: false }),
        code::SYNC => Request::Read(Read { kind: ReadKind::Sync, path: body.text()?, sets_watch: false }),
        code::ADD_WATCH => {
            let path = body.text()?;
            let kind = ReadKind::AddWatch { is_recursive: body.int()? == RECURSIVE };
            Request::Read(Read { kind, path, sets_watch: false })
        }
        code::SET_WATCHES => Request::SetWatches(restored(body, false)?),
        code::SET_WATCHES_2 => Request::SetWatches(restored(body, true)?),
        code::REMOVE_WATCHES => Request::RemoveWatches(body.text()?),
        code::MULTI => multi(body)?.map_or(Request::Unknown, |steps| write(WriteKind::Multi, steps)),
        code::CLOSE_SESSION => write(WriteKind::Close, Vec::new()),
        code::PING => Request::Ping,
        code::AUTH | code::SASL | code::WHO_AM_I | code::RECONFIG => {
            Request::Harmless("ZooKeeper requests about users and members")
        }
        code::CHECK | code::CHECK_WATCHES | code::MULTI_READ | code::GET_EPHEMERALS | code::GET_ALL_CHILDREN_NUMBER => {
            Request::Harmless("ZooKeeper reads that are not modelled")
        }
        _ => step(code, body)?.map_or(Request::Unknown, |step| write(WriteKind::Single, vec![step])),
    })
}

fn watchable(kind: ReadKind, body: &mut Reader) -> Result<Request, Stop> {
    Ok(Request::Read(Read { kind, path: body.text()?, sets_watch: body.flag()? }))
}

/// `None` if the code is not that of a known write.
fn step(code: i32, body: &mut Reader) -> Result<Option<Step>, Stop> {
    let action: fn(i32, &mut Reader) -> Result<Action, Stop> = match code {
        code::CREATE | code::CREATE_2 | code::CREATE_CONTAINER | code::CREATE_TTL => create,
        code::DELETE => |_, body| versioned(Action::Delete, body),
        code::SET_DATA => |_, body| versioned(Action::SetData { value: digest(body.buffer()?) }, body),
        code::SET_ACL => |_, body| body.skip_acl().and_then(|()| versioned(Action::SetAcl, body)),
        code::CHECK => |_, body| versioned(Action::Check, body),
        _ => return Ok(None),
    };
    Ok(Some(Step { path: body.text()?, action: action(code, body)? }))
}

fn versioned(action: Action, body: &mut Reader) -> Result<Action, Stop> {
    body.int().map(|_version| action)
}

fn create(code: i32, body: &mut Reader) -> Result<Action, Stop> {
    let value = digest(body.buffer()?);
    body.skip_acl()?;
    // The numbers of `CreateMode`. 2 and 3 are sequential.
    let lifetime = match (code, body.int()?) {
        (code::CREATE | code::CREATE_2, 0 | 2) => Lifetime::Persistent,
        (code::CREATE | code::CREATE_2, 1 | 3) => Lifetime::Ephemeral,
        _ => Lifetime::Managed,
    };
    if code == code::CREATE_TTL {
        let _ttl = body.long()?;
    }
    Ok(Action::Create { value, lifetime })
}

/// `None` if a step is of an unknown kind, or there are too many.
fn multi(body: &mut Reader) -> Result<Option<Vec<Step>>, Stop> {
    let mut steps = Vec::new();
    while steps.len() <= MAX_STEPS {
        let header = body.multi_header()?;
        if header.is_done {
            return Ok(Some(steps));
        }
        let Some(step) = step(header.code, body)? else { break };
        steps.push(step);
    }
    Ok(None)
}

fn restored(body: &mut Reader, has_persistent: bool) -> Result<Restored, Stop> {
    let _last_zxid_seen = body.long()?;
    let mut is_partial = false;
    let mut paths = || {
        let paths = body.texts(MAX_RESTORED_WATCHES)?;
        is_partial |= paths.is_none();
        Ok::<_, Stop>(paths.into_iter().flatten())
    };
    let mut restored = Restored::default();
    // The second list is of nodes that did not exist.
    for watched in ["data", "data", "children"] {
        restored.one_shot.extend(paths()?.map(|path| (path, watched)));
    }
    for is_recursive in [false, true].into_iter().filter(|_| has_persistent) {
        restored.persistent.extend(paths()?.map(|path| (path, is_recursive)));
    }
    Ok(Restored { is_partial, ..restored })
}

/// ZooKeeper does not say which ensemble it is, so all the servers that a bundle selects are taken as one.
pub fn args() -> Fields {
    Fields::new().with("ensemble", "")
}

pub fn read_args(call: &str, path: Value, sets_watch: bool) -> Fields {
    args().with("call", call).with("path", path).with("watch", Value::Bool(sets_watch))
}

impl Read {
    pub fn args(&self) -> Fields {
        let call = match self.kind {
            ReadKind::Exists => "exists",
            ReadKind::Data => "getData",
            ReadKind::Children { .. } => "getChildren",
            ReadKind::Acl => "getACL",
            ReadKind::Sync => "sync",
            ReadKind::AddWatch { .. } => "addWatch",
        };
        read_args(call, Value::String(self.path.clone()), self.sets_watch)
    }
}

impl Write {
    pub fn args(&self) -> Fields {
        let single = self.steps.first().filter(|_| self.kind == WriteKind::Single);
        let call = match single.map(|step| &step.action) {
            Some(Action::Create { .. }) => "create",
            Some(Action::Delete) => "delete",
            Some(Action::SetData { .. }) => "setData",
            Some(Action::SetAcl) => "setACL",
            Some(Action::Check) => "check",
            None if self.kind == WriteKind::Close => "close",
            None => "multi",
        };
        let path = |step: &Step| Value::String(step.path.clone());
        let paths = |is_wanted: fn(&Action) -> bool| {
            Value::list(self.steps.iter().filter(|step| is_wanted(&step.action)).map(path).collect())
        };
        args()
            .with("call", call)
            .with("path", single.map_or(Value::Null, path))
            .with("creates", paths(|action| matches!(action, Action::Create { .. })))
            .with("deletes", paths(|action| matches!(action, Action::Delete)))
    }
}

impl Request {
    /// Beyond the text of its paths.
    pub fn weight(&self) -> usize {
        let parts = match self {
            Request::Write(write) => write.steps.len(),
            Request::SetWatches(restored) => restored.one_shot.len() + restored.persistent.len(),
            _ => 0,
        };
        size_of::<Request>() + parts * size_of::<Step>()
    }
}
