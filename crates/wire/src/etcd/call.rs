//! Follows one call to etcd, and pairs its requests with their responses.

use std::collections::VecDeque;

use telltale_core::value::Value;

use super::methods::{self, Method};
use super::proto::{self, AnyResponse, LeaseGrantRequest, LeaseRequest, Request, RevisionRequest};
use super::shared::Shared;
use super::watches::Watches;
use super::{errors, facts, kv, lease, maintenance, recipes, steps};
use crate::grpc::messages::Messages;
use crate::grpc::status;
use crate::http::Exchange;
use crate::http::head::{Headers, RequestHead, ResponseHead};
use crate::limits::MAX_MESSAGE_BYTES;
use crate::reporter::{Fields, Operation, Reporter};

/// By default etcd refuses a request of over 1.5 MiB.
const MAX_REQUEST_BYTES: usize = 2 << 20;
/// What a step of a transaction takes when it is decoded, beyond its bytes.
const STEP_WEIGHT: usize = size_of::<Request>();

pub struct Call {
    state: State,
    shared: Shared,
    requests: Messages,
    responses: Messages,
    /// Whether HTTP's status was 200.
    is_ok: bool,
}

enum State {
    /// The request has not come yet.
    Opened(Method),
    Asked(Operation, Reply),
    Renewing(VecDeque<Operation>),
    Watching(Watches),
    /// Nothing more is reported.
    Done,
}

/// How to read the response.
enum Reply {
    Kv {
        request: Request,
        weight: usize,
    },
    /// The result does not depend on the request.
    Plain(fn(&[u8]) -> Option<Fields>),
    /// It does not tell what was written, so the outcome is `unknown`.
    Recipe,
    Sweep,
}

/// Announces a call that has one request. `None` if that cannot be read.
fn announce(method: Method, bytes: &[u8], out: &mut Reporter) -> Option<State> {
    let of_kv = |request: Request| {
        let (op, args) = kv::describe_request(&request);
        let weight = bytes.len() + STEP_WEIGHT * steps::count_parts(&request);
        (op, args, Reply::Kv { request, weight })
    };
    let lease_id = || proto::decode::<LeaseRequest>(bytes).map(|request| request.id);
    let named = |call: &str| Fields::new().with("call", call);
    let at_revision = |call: &str| {
        proto::decode::<RevisionRequest>(bytes)
            .map(|request| named(call).with("revision", Value::Int(request.revision)))
    };
    let (op, args, reply) = match method {
        Method::Range => of_kv(Request::Range(proto::decode(bytes)?)),
        Method::Put => of_kv(Request::Put(proto::decode(bytes)?)),
        Method::DeleteRange => of_kv(Request::DeleteRange(proto::decode(bytes)?)),
        Method::Txn => of_kv(Request::Txn(proto::decode(bytes)?)),
        Method::Compact => ("etcd.compact", at_revision("Compact")?, Reply::Plain(maintenance::describe_header)),
        Method::LeaseGrant => {
            let id = proto::decode::<LeaseGrantRequest>(bytes)?.id;
            ("etcd.lease", lease::args("LeaseGrant", id), Reply::Plain(lease::describe_response))
        }
        Method::LeaseTimeToLive => {
            ("etcd.lease", lease::args("LeaseTimeToLive", lease_id()?), Reply::Plain(lease::describe_time_to_live))
        }
        Method::LeaseRevoke => {
            ("etcd.revoke", lease::args("LeaseRevoke", lease_id()?), Reply::Plain(maintenance::describe_header))
        }
        Method::LeaseLeases => ("etcd.leases", named("LeaseLeases"), Reply::Plain(lease::describe_list)),
        Method::Status => ("etcd.status", named("Status"), Reply::Plain(maintenance::describe_status)),
        Method::HashKv => ("etcd.hash", at_revision("HashKV")?, Reply::Plain(maintenance::describe_hash)),
        Method::Recipe(recipe) => {
            out.skip("outcomes of etcd's own locks and elections");
            ("etcd.write", recipes::effects(recipe, bytes)?.into_args("other"), Reply::Recipe)
        }
        Method::Watch | Method::LeaseKeepAlive | Method::Harmless(_) | Method::Sweep(_) => return None,
    };
    Some(State::Asked(out.begin(op, args), reply))
}

fn sweep(what: &'static str, out: &mut Reporter) -> State {
    State::Asked(out.begin_sweep("etcd.other", what), Reply::Sweep)
}

impl State {
    fn reads_requests(&self) -> bool {
        matches!(self, State::Opened(_) | State::Renewing(_) | State::Watching(_))
    }

    fn reads_responses(&self) -> bool {
        !matches!(self, State::Opened(_) | State::Asked(_, Reply::Recipe | Reply::Sweep) | State::Done)
    }

    /// `None` if the message cannot be read.
    fn request(&mut self, bytes: &[u8], shared: &Shared, out: &mut Reporter) -> Option<()> {
        match self {
            State::Opened(method) => *self = announce(*method, bytes, out)?,
            State::Renewing(waiting) => {
                let args = lease::args("LeaseKeepAlive", proto::decode::<LeaseRequest>(bytes)?.id);
                waiting.push_back(out.begin("etcd.lease", args));
            }
            State::Watching(watches) => watches.request(proto::decode(bytes)?, shared),
            State::Asked(..) | State::Done => {}
        }
        Some(())
    }

    /// `None` if the message cannot be read.
    fn response(&mut self, bytes: &[u8], shared: &Shared, out: &mut Reporter) -> Option<()> {
        match self {
            State::Asked(operation, reply) => {
                let result = match reply {
                    Reply::Kv { request, .. } => kv::describe_response(request, bytes, out)?,
                    Reply::Plain(describe) => describe(bytes)?,
                    Reply::Recipe | Reply::Sweep => return Some(()),
                };
                shared.note_cluster(out.server(), proto::decode::<AnyResponse>(bytes)?.header?.cluster_id);
                out.ok(*operation, result);
                *self = State::Done;
            }
            State::Renewing(waiting) => {
                let result = lease::describe_response(bytes)?;
                out.ok(waiting.pop_front()?, result);
            }
            State::Watching(watches) => watches.response(proto::decode(bytes)?, out)?,
            State::Opened(_) | State::Done => {}
        }
        Some(())
    }

    fn abandon(&mut self, out: &mut Reporter) {
        match std::mem::replace(self, State::Done) {
            State::Asked(operation, _) => out.unknown(operation),
            State::Renewing(waiting) => waiting.into_iter().for_each(|operation| out.unknown(operation)),
            State::Watching(watches) => watches.end_all(out),
            State::Opened(_) | State::Done => {}
        }
    }

    /// A missed renewal or notification explains no failure, but a write that was not announced could.
    fn give_up(&mut self, out: &mut Reporter) {
        match self {
            State::Opened(Method::Range) | State::Asked(..) => {
                out.skip("etcd messages that are too large or malformed")
            }
            State::Opened(_) => return *self = sweep("a request to etcd that is too large or malformed", out),
            _ => out.skip("etcd streams that were given up after a large or malformed message"),
        }
        self.abandon(out);
    }
}

impl Exchange for Call {
    type Shared = Shared;

    fn open(head: RequestHead, shared: &Shared, out: &mut Reporter) -> Call {
        let state = match methods::classify(&head) {
            Method::Watch => State::Watching(Watches::default()),
            Method::LeaseKeepAlive => State::Renewing(VecDeque::new()),
            Method::Sweep(what) => sweep(what, out),
            Method::Harmless(what) => {
                out.skip(what);
                State::Done
            }
            method => State::Opened(method),
        };
        let requests = Messages::new(MAX_REQUEST_BYTES).with_head(&head.headers);
        Call { state, shared: shared.clone(), requests, responses: Messages::new(MAX_MESSAGE_BYTES), is_ok: false }
    }

    fn request_data(&mut self, mut bytes: &[u8], out: &mut Reporter) {
        while self.state.reads_requests()
            && let Some(message) = self.requests.next(&mut bytes)
        {
            if message.and_then(|bytes| self.state.request(&bytes, &self.shared, out)).is_none() {
                self.state.give_up(out);
            }
        }
    }

    fn response_head(&mut self, head: &ResponseHead, _: &mut Reporter) {
        self.is_ok = head.status == 200;
        self.responses = Messages::new(MAX_MESSAGE_BYTES).with_head(&head.headers);
    }

    fn response_data(&mut self, mut bytes: &[u8], out: &mut Reporter) {
        while self.state.reads_responses()
            && let Some(message) = self.responses.next(&mut bytes)
        {
            if message.and_then(|bytes| self.state.response(&bytes, &self.shared, out)).is_none() {
                self.state.give_up(out);
            }
        }
    }

    fn finish(mut self, trailers: &Headers, out: &mut Reporter) {
        let code = status::code(trailers);
        match (&self.state, errors::describe_refusal(trailers)) {
            (State::Asked(_, Reply::Recipe), _) => self.state.abandon(out),
            // An error, such as a time-out, leaves open whether the write is still to come.
            (State::Asked(operation, Reply::Sweep), _) if self.is_ok && code.unwrap_or(0) == 0 => {
                out.ok(*operation, Fields::new())
            }
            (State::Asked(operation, _), Some(refusal)) => {
                let cluster = self.shared.cluster(out.server()).map(facts::id);
                out.fail(*operation, refusal.with_some("cluster", cluster))
            }
            _ => self.state.abandon(out),
        }
    }

    fn abandon(mut self, out: &mut Reporter) {
        self.state.abandon(out);
    }

    fn weight(&self) -> usize {
        let state = match &self.state {
            State::Asked(_, Reply::Kv { weight, .. }) => *weight,
            State::Watching(watches) => watches.weight(),
            _ => 0,
        };
        state + self.requests.weight() + self.responses.weight()
    }
}
