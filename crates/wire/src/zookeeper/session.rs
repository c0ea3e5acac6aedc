//! Pairs a session's requests with their replies on one connection, and reports them with its notifications.

use std::collections::{BTreeSet, VecDeque};

use smol_str::SmolStr;
use telltale_core::value::Value;

use super::handshake::Accepted;
use super::jute::Reader;
use super::replies::{self, Answer, Reply};
use super::requests::{self, ReadKind, Request, Restored, WriteKind};
use super::watches::PersistentWatches;
use crate::decoder::Stop;
use crate::reporter::{Fields, Operation, Reporter};

const NOTIFICATION_XID: i32 = -1;
const PING_XID: i32 = -2;
/// How far back a reply looks for its request. Only those about authentication overtake others.
const MAX_OVERTAKEN: usize = 16_384;

#[derive(Default)]
pub struct Session {
    id: i64,
    /// Events have this as `connection`. It changes when one-shot watches may have been removed.
    watch_epoch: i64,
    pending: VecDeque<Pending>,
    pending_weight: usize,
    persistent: PersistentWatches,
    /// How many of the pending requests are setWatches, and the paths of the notifications that came meanwhile.
    restoring: usize,
    fired: BTreeSet<SmolStr>,
    fired_weight: usize,
    /// A reply would no longer show that the session lives.
    is_closed: bool,
}

struct Pending {
    xid: i32,
    request: Request,
    operation: Option<Operation>,
    weight: usize,
}

impl Session {
    pub fn weight(&self) -> usize {
        self.pending_weight + self.fired_weight + self.persistent.weight()
    }

    /// A reply on an earlier connection may never have arrived, so only the client can say what it has seen.
    pub fn accept(&mut self, accepted: Accepted, out: &mut Reporter) {
        self.id = accepted.session;
        if let Some(zxid) = accepted.resumed_at {
            let args = requests::read_args("connect", Value::Null, false);
            out.emit("zk.read", args, self.at(zxid, replies::no_facts(None)));
        }
    }

    pub fn request(&mut self, frame: &[u8], out: &mut Reporter) -> Result<(), Stop> {
        let body = &mut Reader(frame);
        let xid = body.int()?;
        let request = requests::parse(body.int()?, body)?;
        let operation = match &request {
            Request::Read(read) => Some(out.begin("zk.read", read.args())),
            Request::Write(write) => Some(out.begin("zk.write", write.args())),
            Request::Unknown => Some(out.begin_sweep("zk.other", "an unknown request to ZooKeeper")),
            Request::SetWatches(_) => {
                self.restoring += 1;
                None
            }
            Request::RemoveWatches(_) => None,
            Request::Harmless(what) => {
                out.skip(what);
                None
            }
            Request::Ping => return Ok(()),
        };
        if let Some(operation) = operation {
            out.keep_order(operation);
        }
        // The paths of reads and writes are weighed with their operations.
        let weight = request.weight() + if operation.is_none() { frame.len() } else { 0 };
        self.pending_weight += weight;
        self.pending.push_back(Pending { xid, request, operation, weight });
        Ok(())
    }

    /// If the frame is too large to hold, only its header is given.
    pub fn reply(&mut self, frame: &[u8], is_whole: bool, out: &mut Reporter) -> Result<(), Stop> {
        let body = &mut Reader(frame);
        let xid = body.int()?;
        let reply = Reply { session: self.id, zxid: body.long()?, error: body.int()? };
        let has_position = reply.zxid >= 0 && !self.is_closed;
        match xid {
            NOTIFICATION_XID => self.notified(body, out)?,
            PING_XID if has_position && reply.error == 0 && reply.zxid > 0 => {
                out.emit("zk.ping", requests::args(), self.at(reply.zxid, Fields::new()));
                self.persistent.pass_to(reply.zxid, out);
            }
            PING_XID => {}
            _ => {
                let index = self.pending.iter().take(MAX_OVERTAKEN).position(|pending| pending.xid == xid);
                let pending = index.and_then(|index| self.pending.remove(index));
                let pending = pending.ok_or(Stop::Malformed("a reply with no request"))?;
                self.pending_weight -= pending.weight;
                self.answered(pending, Some(reply).filter(|_| has_position && is_whole), body, out)?;
            }
        }
        Ok(())
    }

    /// `reply` is `None` if it shows nothing.
    fn answered(
        &mut self,
        pending: Pending,
        reply: Option<Reply>,
        body: &mut Reader,
        out: &mut Reporter,
    ) -> Result<(), Stop> {
        match (pending.request, pending.operation, reply) {
            (Request::Read(read), Some(operation), Some(reply)) => {
                if self.complete(operation, reply, replies::of_read(&read, reply, body)?, out) {
                    self.persistent.pass_to(reply.zxid, out);
                }
                match read.kind {
                    ReadKind::AddWatch { is_recursive } if reply.error == 0 => {
                        self.persistent.add(read.path, is_recursive, out)
                    }
                    ReadKind::AddWatch { .. } => self.persistent.remove(&read.path),
                    _ => {}
                }
            }
            (Request::Write(write), Some(operation), Some(reply)) => {
                self.is_closed = write.kind == WriteKind::Close;
                if self.complete(operation, reply, replies::of_write(&write, reply, body)?, out) && !self.is_closed {
                    self.persistent.pass_to(reply.zxid, out);
                }
            }
            (Request::Unknown, Some(operation), Some(reply)) => {
                // It may have removed watches too.
                self.watch_epoch += 1;
                self.persistent = PersistentWatches::default();
                if reply.error == 0 { out.ok(operation, Fields::new()) } else { out.unknown(operation) }
            }
            (_, Some(operation), _) => out.unknown(operation),
            (Request::SetWatches(restored), None, reply) => self.restored(restored, reply, out),
            // Older servers remove a path's persistent watch whichever kind is named.
            (Request::RemoveWatches(path), None, _) => {
                self.watch_epoch += 1;
                self.persistent.remove(&path);
            }
            (_, None, _) => {}
        }
        Ok(())
    }

    /// Says whether the outcome is known.
    fn complete(&self, operation: Operation, reply: Reply, answer: Answer, out: &mut Reporter) -> bool {
        match answer {
            Answer::Ok(result) => out.ok(operation, self.at(reply.zxid, result)),
            Answer::Refused(error) => {
                out.fail(operation, self.at(reply.zxid, Fields::new().with("error", Value::Int(error.into()))));
            }
            Answer::Unknown => {
                out.unknown(operation);
                return false;
            }
        }
        true
    }

    /// Before it replies, the server fires each one-shot watch whose node has changed. The rest are set as by a read.
    fn restored(&mut self, restored: Restored, reply: Option<Reply>, out: &mut Reporter) {
        if restored.is_partial {
            out.skip("ZooKeeper watches that are over a limit");
        }
        if let Some(Reply { zxid, error: 0, .. }) = reply {
            for (path, watched) in restored.one_shot.into_iter().filter(|(path, _)| !self.fired.contains(path)) {
                let args = requests::read_args("setWatches", Value::String(path), true);
                out.emit("zk.read", args, self.at(zxid, replies::no_facts(Some(watched))));
            }
            self.persistent.pass_to(zxid, out);
            for (path, is_recursive) in restored.persistent {
                self.persistent.add(path, is_recursive, out);
            }
        }
        self.restoring -= 1;
        if self.restoring == 0 {
            self.fired.clear();
            self.fired_weight = 0;
        }
    }

    fn notified(&mut self, body: &mut Reader, out: &mut Reporter) -> Result<(), Stop> {
        let kind = match body.int()? {
            1 => "CREATED",
            2 => "DELETED",
            3 => "CHANGED",
            4 => "CHILD",
            _ => "OTHER",
        };
        let _state = body.int()?;
        let path = body.text()?;
        let args = requests::args().with("type", kind).with("path", path.as_str());
        out.emit("zk.notify", args, Fields::new().with("connection", Value::Int(self.watch_epoch)));
        self.persistent.notified(kind, &path);
        if self.restoring > 0 {
            self.fired_weight += size_of::<SmolStr>() + path.len();
            self.fired.insert(path);
        }
        Ok(())
    }

    /// Adds what every reply's result has.
    fn at(&self, zxid: i64, result: Fields) -> Fields {
        result
            .with("sessionId", Value::Int(self.id))
            .with("connection", Value::Int(self.watch_epoch))
            .with("zxid", Value::Int(zxid))
    }
}
