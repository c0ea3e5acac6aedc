//! Reports the time in which a request may remove messages, or change a stream or a consumer.
//!
//! Such an operation ends as `unknown` unless it surely did nothing, which makes checks doubtful from its start.

use smol_str::SmolStr;
use telltale_core::value::{OpaqueKind, Value};

use super::api::Outdates;
use super::catalog::Catalog;
use super::peer::Peer;
use super::shared::Shared;
use crate::reporter::{Fields, Operation, Reporter};

#[derive(Clone, Copy, PartialEq)]
pub enum StreamChange {
    Purge,
    Update,
    Deletion,
}

impl StreamChange {
    fn op(self) -> &'static str {
        match self {
            StreamChange::Purge => "stream.purging",
            StreamChange::Update => "stream.updating",
            StreamChange::Deletion => "stream.deleting",
        }
    }

    fn what(self) -> &'static str {
        match self {
            StreamChange::Purge => "a stream's purge",
            StreamChange::Update => "a stream's update",
            StreamChange::Deletion => "a stream's deletion",
        }
    }

    fn outdates(self, stream: &SmolStr) -> Outdates<SmolStr> {
        match self {
            StreamChange::Purge => Outdates::Nothing,
            StreamChange::Update => Outdates::Limits(stream.clone()),
            StreamChange::Deletion => Outdates::LimitsAndConsumers(stream.clone()),
        }
    }
}

pub struct Change {
    scope: Scope,
    operations: Vec<Operation>,
}

enum Scope {
    Consumer,
    /// It has `args` for each `cluster` that the stream may be known under.
    Stream {
        kind: StreamChange,
        stream: SmolStr,
        args: Vec<Fields>,
        stand_in: Fields,
    },
    /// A gap.
    Unknown(Outdates<SmolStr>),
}

impl Change {
    pub fn sweep(what: &'static str, outdates: Outdates<SmolStr>, catalog: &mut Catalog, out: &mut Reporter) -> Change {
        catalog.sweep(&outdates);
        Change { scope: Scope::Unknown(outdates), operations: vec![out.begin_sweep("reconfigure", what)] }
    }

    /// For a stream whose name in events is not known.
    pub fn of_any_stream(kind: StreamChange, stream: &SmolStr, catalog: &mut Catalog, out: &mut Reporter) -> Change {
        Change::sweep(kind.what(), kind.outdates(stream), catalog, out)
    }

    pub fn of_stream(
        kind: StreamChange,
        stream: &SmolStr,
        limits: Fields,
        peer: &Peer,
        shared: &mut Shared,
        out: &mut Reporter,
    ) -> Change {
        let Some(clusters) = shared.clusters_of(peer) else {
            return Change::of_any_stream(kind, stream, &mut shared.catalog, out);
        };
        let own = peer.args(limits).with("stream", stream.as_str());
        let args: Vec<_> = clusters.iter().map(|cluster| own.clone().with("cluster", cluster.as_str())).collect();
        let mut operations: Vec<_> = args.iter().map(|args| out.begin(kind.op(), args.clone())).collect();
        // The bundle of release 0.1.0 knows none of those. Stand-ins whose keys are not known make it forget its state.
        let stand_in = Fields::new()
            .with("cluster", peer.account.as_str())
            .with("stream", stream.as_str())
            .with("standIn", Value::Bool(true));
        operations.push(out.begin("delete", stand_in.clone().with("seq", unknown())));
        let change = Change { scope: Scope::Stream { kind, stream: stream.clone(), args, stand_in }, operations };
        change.take_effect(&mut shared.catalog, out);
        change
    }

    pub fn of_consumer(args: Fields, deletes: bool, peer: &Peer, shared: &Shared, out: &mut Reporter) -> Change {
        let args = args.with("deletes", Value::Bool(deletes));
        let clusters = shared.clusters_of(peer).unwrap_or_else(|| shared.accounts_with(peer));
        let begin = |cluster: &SmolStr| out.begin("consumer.changing", args.clone().with("cluster", cluster.as_str()));
        Change { scope: Scope::Consumer, operations: clusters.iter().map(begin).collect() }
    }

    pub fn weight(&self) -> usize {
        match &self.scope {
            Scope::Stream { args, .. } => args.iter().map(|args| Value::from(args.clone()).weight()).sum(),
            Scope::Unknown(Outdates::Limits(stream) | Outdates::LimitsAndConsumers(stream)) => stream.len(),
            Scope::Unknown(_) | Scope::Consumer => 0,
        }
    }

    /// Gives the `late` operations that follow, for the acknowledgements that are still on their way to other taps.
    #[must_use]
    pub fn end(self, catalog: &mut Catalog, out: &mut Reporter) -> Vec<Operation> {
        let mut late = Vec::new();
        if let Scope::Stream { kind, args, .. } = &self.scope {
            late.extend(args.iter().map(|args| out.begin(kind.op(), args.clone().with("late", Value::Bool(true)))));
        }
        for &operation in &self.operations {
            match self.scope {
                Scope::Unknown(_) => out.ok(operation, Fields::new()),
                _ => out.unknown(operation),
            }
        }
        self.take_effect(catalog, out);
        late
    }

    pub fn did_nothing(self, out: &mut Reporter) {
        for operation in self.operations {
            out.fail(operation, Fields::new());
        }
    }

    pub fn give_up(self, catalog: &mut Catalog, out: &mut Reporter) {
        for &operation in &self.operations {
            out.unknown(operation);
        }
        self.take_effect(catalog, out);
    }

    fn take_effect(&self, catalog: &mut Catalog, out: &mut Reporter) {
        match &self.scope {
            Scope::Consumer => {}
            Scope::Unknown(outdates) => catalog.sweep(outdates),
            Scope::Stream { kind, stream, stand_in, .. } => {
                catalog.change(stream, &kind.outdates(stream));
                if *kind == StreamChange::Deletion {
                    let result = Fields::new().with("stream", unknown()).with("seq", unknown());
                    let result = result.with("duplicate", Value::Bool(false));
                    out.emit("publish", stand_in.clone().with("id", unknown()), result);
                }
            }
        }
    }
}

fn unknown() -> Value {
    Value::opaque(OpaqueKind::Uncaptured, "<Unknown>")
}
