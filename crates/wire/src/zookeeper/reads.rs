//! Turns the reply to a read into an outcome and a `result`.

use smol_str::SmolStr;
use telltale_core::value::Value;

use super::jute::Reader;
use super::replies::error::{NO_NODE, NO_WATCHER};
use super::replies::{Answer, Reply, absent, claims, implied, int, present, refused};
use super::requests::{Read, ReadKind};
use super::watches::{Mode, Watches};
use crate::decoder::Stop;
use crate::digest::digest;
use crate::reporter::{Fields, Reporter};

/// It bounds what one event costs to send and to check.
const MAX_NAMES: usize = 1000;

/// The result of a read that shows no node. `arms` is the one-shot watch that it sets.
pub fn no_facts(arms: Option<Mode>) -> Fields {
    let arms = arms.map_or(Value::Null, |mode| mode.name().into());
    Fields::new().with("facts", Value::list(Vec::new())).with("arms", arms)
}

/// The watch that a read sets, if it is answered with this error.
pub fn watch_set_by(read: &Read, error: i32) -> Option<Mode> {
    match (read.kind, error) {
        (ReadKind::AddWatch(mode), 0) => Some(mode),
        (ReadKind::Children { .. }, 0) if read.sets_watch => Some(Mode::Children),
        (ReadKind::Data, 0) | (ReadKind::Exists, 0 | NO_NODE) if read.sets_watch => Some(Mode::Data),
        _ => None,
    }
}

/// `watches` are the connection's before this reply.
pub fn answer(
    read: &Read,
    reply: Reply,
    body: &mut Reader,
    watches: &Watches,
    out: &mut Reporter,
) -> Result<Answer, Stop> {
    use ReadKind::{Acl, AddWatch, CheckWatches, Children, Data, Descendants, Ephemerals, Exists, RemoveWatches, Sync};

    let Reply { zxid, error, .. } = reply;
    let result = no_facts(watch_set_by(read, error).filter(|mode| mode.is_one_shot()));
    let of_node = |claim| claims([(&read.path, claim)]);
    Ok(Answer::Ok(match (read.kind, error) {
        (Exists | Data | Children { .. } | Acl | Descendants, NO_NODE) => result.with("facts", of_node(absent(zxid))),
        (Exists, 0) => result.with("facts", of_node(present(body.stat()?, zxid))),
        (Data, 0) => {
            let value = digest(body.buffer()?);
            result.with("facts", of_node(present(body.stat()?, zxid).with("value", value)))
        }
        (Acl, 0) => {
            body.acl_is_open()?;
            result.with("facts", of_node(present(body.stat()?, zxid)))
        }
        (Children { has_stat }, 0) => {
            let (count, children) = names(body, out)?;
            let result = result.with("childCount", int(count)).with_some("children", children.map(texts));
            if has_stat {
                result.with("facts", of_node(present(body.stat()?, zxid)))
            } else {
                result.with("implied", of_node(implied(true, zxid)))
            }
        }
        (Descendants, 0) => result.with("descendants", int(body.int()?)).with("implied", of_node(implied(true, zxid))),
        (Ephemerals, 0) => result.with_some("ephemerals", names(body, out)?.1.map(texts)),
        (CheckWatches(modes) | RemoveWatches(modes), 0 | NO_WATCHER) => {
            let held = modes.iter().copied().filter(|&mode| watches.has(&read.path, mode));
            result.with("found", Value::Bool(error == 0)).with("held", Mode::names(held))
        }
        (Sync | AddWatch(_), 0) => result,
        _ => return Ok(refused(error, Fields::new())),
    }))
}

fn names(body: &mut Reader, out: &mut Reporter) -> Result<(usize, Option<Vec<SmolStr>>), Stop> {
    let (count, names) = body.texts(MAX_NAMES)?;
    if names.is_none() {
        out.skip("names in ZooKeeper listings that are over a limit");
    }
    Ok((count, names))
}

fn texts(names: Vec<SmolStr>) -> Value {
    Value::list(names.into_iter().map(Value::String).collect())
}
