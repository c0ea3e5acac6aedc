//! Turns the reply to a read or a write into an outcome and a `result`.

use hashlink::{LinkedHashMap, LinkedHashSet};
use smol_str::SmolStr;
use telltale_core::value::Value;

use super::jute::{Reader, Stat};
use super::requests::{Action, Lifetime, Read, ReadKind, Step, Write, WriteKind, code};
use crate::decoder::Stop;
use crate::digest::digest;
use crate::reporter::Fields;

/// These bound what one event costs to send and to check.
const MAX_ITEMS: usize = 128;
const MAX_CHILDREN: usize = 1000;

const NO_NODE: i32 = -101;
/// Errors such as NodeExists and BadVersion. Any other, such as a time-out, leaves the outcome open.
const REFUSALS: [i32; 9] = [-8, NO_NODE, -102, -103, -108, -110, -111, -114, -121];

/// What a reply's header says, and the session that it came in.
#[derive(Clone, Copy)]
pub struct Reply {
    pub session: i64,
    pub zxid: i64,
    pub error: i32,
}

pub enum Answer {
    Ok(Fields),
    Refused(i32),
    Unknown,
}

fn refused(error: i32) -> Answer {
    if REFUSALS.contains(&error) { Answer::Refused(error) } else { Answer::Unknown }
}

/// The result of a read that shows no node. `arms` is what it sets a one-shot watch on.
pub fn no_facts(arms: Option<&str>) -> Fields {
    Fields::new().with("facts", Value::list(Vec::new())).with("arms", arms.map_or(Value::Null, Value::from))
}

pub fn of_read(read: &Read, reply: Reply, body: &mut Reader) -> Result<Answer, Stop> {
    let Read { kind, ref path, sets_watch } = *read;
    let watched = if matches!(kind, ReadKind::Children { .. }) { "children" } else { "data" };
    // Of a missing node, only `exists` sets a watch.
    let mut result = no_facts((sets_watch && (reply.error == 0 || kind == ReadKind::Exists)).then_some(watched));
    let fact = match (kind, reply.error) {
        (ReadKind::Exists | ReadKind::Data | ReadKind::Children { .. }, NO_NODE) => Some(absent(path, reply.zxid)),
        (ReadKind::Exists, 0) => Some(present(path, body.stat()?, reply.zxid)),
        (ReadKind::Data, 0) => {
            let value = digest(body.buffer()?);
            Some(present(path, body.stat()?, reply.zxid).with("value", value))
        }
        (ReadKind::Children { has_stat }, 0) => {
            let children = body.texts(MAX_CHILDREN)?.map(|names| names.into_iter().map(Value::String).collect());
            result = result.with_some("children", children.map(Value::list));
            if has_stat { Some(present(path, body.stat()?, reply.zxid)) } else { None }
        }
        (ReadKind::Acl | ReadKind::Sync | ReadKind::AddWatch { .. }, 0) => None,
        (_, error) => return Ok(refused(error)),
    };
    Ok(Answer::Ok(result.with("facts", list(fact.filter(|_| is_checked(path))))))
}

pub fn of_write(write: &Write, reply: Reply, body: &mut Reader) -> Result<Answer, Stop> {
    if reply.error != 0 {
        return Ok(refused(reply.error));
    }
    let mut changes = Changes::default();
    let mut errors = Vec::new();
    for step in &write.steps {
        if write.kind != WriteKind::Multi {
            changes.add(step, reply, body)?;
            continue;
        }
        let header = body.multi_header()?;
        match header.code {
            _ if header.is_done => return Err(Stop::Malformed("a multi with fewer results than steps")),
            code::ERROR => errors.push(body.int()?),
            _ => changes.add(step, reply, body)?,
        }
        if matches!(header.code, code::CREATE_2 | code::CREATE_CONTAINER | code::CREATE_TTL) {
            body.stat()?;
        }
    }
    if errors.is_empty() {
        return Ok(Answer::Ok(changes.into_result()));
    }
    // The other steps of a refused multi have 0, or -2 if they were not reached.
    Ok(errors.into_iter().filter(|error| REFUSALS.contains(error)).min().map_or(Answer::Unknown, Answer::Refused))
}

/// Of several steps on one path, only the last is ever seen.
#[derive(Default)]
struct Changes {
    facts: LinkedHashMap<SmolStr, Fields>,
    made: LinkedHashMap<SmolStr, Fields>,
    triggers: LinkedHashSet<(&'static str, SmolStr)>,
}

impl Changes {
    fn add(&mut self, step: &Step, reply: Reply, body: &mut Reader) -> Result<(), Stop> {
        match &step.action {
            Action::Create { value, lifetime } => {
                let path = body.text()?;
                let owner = if *lifetime == Lifetime::Ephemeral { reply.session } else { 0 };
                let digits = path.strip_prefix(step.path.as_str()).filter(|it| it.bytes().all(|b| b.is_ascii_digit()));
                let made = Fields::new()
                    .with("path", path.as_str())
                    .with("parent", parent(&path))
                    .with("owner", Value::Int(owner))
                    .with("isPlain", Value::Bool(*lifetime != Lifetime::Managed))
                    .with_some("number", digits.and_then(|digits| digits.parse().ok()).map(Value::Int));
                self.made.replace(path.clone(), made);
                let fact = present(&path, Stat { modified: reply.zxid, owner }, reply.zxid);
                self.change("CREATED", &path, fact.with("value", value.clone()));
            }
            Action::Delete => {
                self.made.remove(&step.path);
                self.change("DELETED", &step.path, absent(&step.path, reply.zxid));
            }
            Action::SetData { value } => {
                let fact = present(&step.path, body.stat()?, reply.zxid);
                self.change("CHANGED", &step.path, fact.with("value", value.clone()));
            }
            Action::SetAcl | Action::Check => {}
        }
        Ok(())
    }

    fn change(&mut self, kind: &'static str, path: &SmolStr, fact: Fields) {
        self.facts.replace(path.clone(), fact);
        self.triggers.replace((kind, path.clone()));
        if kind != "CHANGED" {
            self.triggers.replace(("CHILD", parent(path).into()));
        }
    }

    fn into_result(self) -> Fields {
        let facts = self.facts.into_iter().filter(|(path, _)| is_checked(path)).map(|(_, fact)| fact);
        let trigger = |(kind, path)| Fields::new().with("type", kind).with("path", Value::String(path));
        Fields::new()
            .with("facts", list(facts))
            .with("made", list(self.made.into_iter().map(|(_, node)| node)))
            .with("triggers", list(self.triggers.into_iter().map(trigger)))
    }
}

fn list(items: impl IntoIterator<Item = Fields>) -> Value {
    Value::list(items.into_iter().take(MAX_ITEMS).map(Value::from).collect())
}

/// Each server changes the nodes under /zookeeper by itself, with no zxid.
fn is_checked(path: &str) -> bool {
    path != "/zookeeper" && !path.starts_with("/zookeeper/")
}

fn present(path: &str, stat: Stat, zxid: i64) -> Fields {
    fact(path, true, stat.modified, zxid).with("owner", Value::Int(stat.owner))
}

fn absent(path: &str, zxid: i64) -> Fields {
    fact(path, false, zxid, zxid)
}

fn fact(path: &str, exists: bool, modified: i64, at: i64) -> Fields {
    Fields::new()
        .with("path", path)
        .with("exists", Value::Bool(exists))
        .with("mod", Value::Int(modified))
        .with("at", Value::Int(at))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty()).unwrap_or("/")
}
