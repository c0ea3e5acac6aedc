//! Turns the reply to a write into an outcome and a `result`.

use hashlink::{LinkedHashMap, LinkedHashSet};
use smol_str::SmolStr;
use telltale_core::value::Value;

use super::jute::{Reader, Stat};
use super::replies::error::{BAD_VERSION, NO_CHILDREN_FOR_EPHEMERALS, NO_NODE, NODE_EXISTS, NOT_EMPTY, REFUSALS};
use super::replies::{Answer, MAX_ITEMS, Reply, absent, claims, implied, int, list, present, refused};
use super::requests::{Action, Lifetime, Step, Write, WriteKind, code};
use crate::decoder::Stop;
use crate::reporter::{Fields, Reporter};

pub fn answer(write: &Write, reply: Reply, body: &mut Reader, out: &mut Reporter) -> Result<Answer, Stop> {
    let is_multi = write.kind == WriteKind::Multi;
    if reply.error != 0 {
        // An error in the header of a multi names no step.
        return Ok(refusal(if is_multi { &[] } else { &write.steps }, reply));
    }
    let mut changes = Changes { is_multi, ..Changes::default() };
    let mut errors = Vec::new();
    for (index, step) in write.steps.iter().enumerate() {
        if !is_multi {
            changes.add(step, step.code, reply, body)?;
            continue;
        }
        let header = body.multi_header()?;
        match header.code {
            _ if header.is_done => return Err(Stop::Malformed("a multi with fewer results than steps")),
            code::ERROR => errors.push((index, body.int()?)),
            code => changes.add(step, code, reply, body)?,
        }
    }
    if errors.is_empty() {
        return Ok(Answer::Ok(changes.into_result(out)));
    }
    // The other steps of a refused multi have 0, or -2 if they were not reached.
    let first = errors.into_iter().find(|(_, error)| REFUSALS.contains(error));
    Ok(first.map_or(Answer::Unknown, |(index, error)| refusal(&write.steps[..=index], Reply { error, ..reply })))
}

/// The last of `steps` was refused. A refusal has a zxid of its own, and tells of the nodes at that zxid.
fn refusal(steps: &[Step], Reply { zxid, error, .. }: Reply) -> Answer {
    let claim = steps.split_last().filter(|_| zxid > 0).and_then(|(step, earlier)| {
        let (path, claim) = implied_by_error(step, error, zxid)?;
        // The step saw what earlier ones had done, which was then undone. A sequential node's path is only a prefix.
        let may_change = |other: &Step| match other.action {
            Action::Check => false,
            Action::Create { is_sequential: true, .. } => path.starts_with(other.path.as_str()),
            _ => path == other.path,
        };
        (!earlier.iter().any(may_change)).then_some((path, claim))
    });
    refused(error, Fields::new().with("implied", claims(claim)))
}

fn implied_by_error(step: &Step, error: i32, zxid: i64) -> Option<(&str, Fields)> {
    let path = step.path.as_str();
    Some(match (&step.action, error) {
        (Action::Create { .. }, NO_NODE) => (parent(path), implied(false, zxid)),
        (Action::Create { .. }, NO_CHILDREN_FOR_EPHEMERALS) => (parent(path), implied(true, zxid)),
        (Action::Create { is_sequential: false, .. }, NODE_EXISTS) | (_, NOT_EMPTY) => (path, implied(true, zxid)),
        (_, NO_NODE) => (path, implied(false, zxid)),
        (_, BAD_VERSION) => (path, implied(true, zxid).with_some("notVersion", step.version.map(int))),
        _ => return None,
    })
}

/// Of several steps on one path, only the first shows how the node was, and only the last how it is.
#[derive(Default)]
struct Changes {
    is_multi: bool,
    before: LinkedHashMap<SmolStr, Fields>,
    facts: LinkedHashMap<SmolStr, Fields>,
    made: LinkedHashMap<SmolStr, Fields>,
    triggers: LinkedHashSet<(&'static str, SmolStr)>,
}

impl Changes {
    /// `code` says which record the server answered with.
    fn add(&mut self, step: &Step, code: i32, reply: Reply, body: &mut Reader) -> Result<(), Stop> {
        let zxid = reply.zxid;
        let had_to_exist = matches!(step.action, Action::Delete | Action::Check) || step.version.is_some();
        if had_to_exist {
            self.found(&step.path, implied(true, zxid - 1).with_some("version", step.version.map(int)));
        }
        match &step.action {
            Action::Create { value, length, lifetime, is_sequential } => {
                let path = body.text()?;
                if !is_sequential {
                    self.found(&path, implied(false, zxid - 1));
                }
                let owner = if *lifetime == Lifetime::Ephemeral { reply.session } else { 0 };
                let stat = if code == code::CREATE { Stat::new(zxid, owner, *length) } else { self.stat(body)? };
                self.made.replace(path.clone(), made(&path, step, *lifetime, owner));
                self.change("CREATED", &path, present(stat, zxid).with("value", value.clone()));
            }
            Action::Delete => {
                self.made.remove(&step.path);
                self.change("DELETED", &step.path, absent(zxid));
            }
            Action::SetData { value } => {
                let fact = present(self.stat(body)?, zxid).with("value", value.clone());
                self.change("CHANGED", &step.path, fact);
            }
            Action::SetAcl => {
                let fact = present(self.stat(body)?, zxid);
                self.facts.replace(step.path.clone(), fact);
            }
            Action::Check => {}
        }
        Ok(())
    }

    /// Later steps of a multi may change the node's children.
    fn stat(&self, body: &mut Reader) -> Result<Stat, Stop> {
        let stat = body.stat()?;
        Ok(Stat { children: stat.children.filter(|_| !self.is_multi), ..stat })
    }

    fn found(&mut self, path: &SmolStr, claim: Fields) {
        if !self.facts.contains_key(path) && !self.before.contains_key(path) {
            self.before.insert(path.clone(), claim);
        }
    }

    fn change(&mut self, kind: &'static str, path: &SmolStr, fact: Fields) {
        self.facts.replace(path.clone(), fact);
        self.triggers.replace((kind, path.clone()));
        if kind != "CHANGED" {
            self.triggers.replace(("CHILD", parent(path).into()));
        }
    }

    fn into_result(self, out: &mut Reporter) -> Fields {
        if self.triggers.len().max(self.before.len()) > MAX_ITEMS {
            out.skip("steps of ZooKeeper transactions that are over a limit");
        }
        let trigger = |(kind, path)| Fields::new().with("type", kind).with("path", Value::String(path));
        Fields::new()
            .with("facts", claims(self.facts))
            .with("implied", claims(self.before))
            .with("made", list(self.made.into_iter().map(|(_, node)| node)))
            .with("triggers", list(self.triggers.into_iter().map(trigger)))
    }
}

fn made(path: &str, step: &Step, lifetime: Lifetime, owner: i64) -> Fields {
    let digits = path.strip_prefix(step.path.as_str()).filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
    let ttl = if let Lifetime::Ttl(ttl) = lifetime { Some(ttl) } else { None };
    Fields::new()
        .with("path", path)
        .with("parent", parent(path))
        .with("owner", int(owner))
        .with("isPlain", Value::Bool(matches!(lifetime, Lifetime::Persistent | Lifetime::Ephemeral)))
        .with_some("ttl", ttl.map(int))
        .with_some("number", digits.and_then(|digits| digits.parse().ok()).map(Value::Int))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty()).unwrap_or("/")
}
