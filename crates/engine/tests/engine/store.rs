//! A simulated store with concurrent clients, and the checker that models it.

use std::collections::HashMap;
use std::ops::Range;

use rand::Rng;
use rand::rngs::StdRng;
use serde_json::{Value as Json, json};
use telltale_core::time::Time;

/// All times here are milliseconds after this.
pub const EPOCH: i64 = 1_700_000_000_000;
/// The `staleness` of `peek` in [`MODEL`].
pub const STALENESS: i64 = 4;

pub const MODEL: &str = r#"
order: Linearizable
key: "args.key"
rules:
- {ops: [put], update: ["state.value = args.value"]}
- {ops: [append], update: ["state.value = state.value + args.value"]}
- {ops: [cas], assert: "state.value == args.from", update: ["state.value = args.value"]}
- {ops: [get], assert: "result.value == state.value"}
- {ops: [peek], staleness: 4ms, assert: "result.value == state.value"}
"#;

pub fn at(millis: i64) -> Time {
    Time((EPOCH + millis) * 1_000_000)
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub op: &'static str,
    pub key: usize,
    /// What it writes, or what it read.
    pub value: String,
    /// What a `cas` expects.
    pub from: String,
    pub outcome: &'static str,
    pub start: i64,
    pub end: i64,
    pub client: usize,
    pub node: usize,
}

pub struct Traffic {
    /// Each with its node, and the time in which it starts operations.
    pub clients: Vec<(usize, Range<i64>)>,
    pub ops: &'static [&'static str],
    pub keys: usize,
    pub values: usize,
    /// The longest that an operation takes, and the longest pause after it.
    pub duration: i64,
    pub pause: i64,
    pub time_outs: f64,
    /// How long after its end an operation that timed out may take effect.
    pub overrun: i64,
}

impl Traffic {
    /// What a correct store would do, in order of `end`. Every key starts as the empty string.
    pub fn run(&self, random: &mut StdRng) -> Vec<Operation> {
        let mut planned = Vec::new();
        for (client, (node, life)) in self.clients.iter().enumerate() {
            let mut start = life.start + random.random_range(0..=self.pause);
            while start < life.end {
                let end = start + random.random_range(0..=self.duration);
                let timed_out = random.random_bool(self.time_outs);
                let op = self.ops[random.random_range(0..self.ops.len())];
                let [value, from] = [(); 2].map(|()| random.random_range(0..self.values).to_string());
                let key = random.random_range(0..self.keys);
                let outcome = if timed_out { "unknown" } else { "ok" };
                let earliest = if op == "peek" { start - STALENESS } else { start };
                let instant = random.random_range(earliest..=if timed_out { end + self.overrun } else { end });
                planned.push((instant, Operation { op, key, value, from, outcome, start, end, client, node: *node }));
                start = end + 1 + random.random_range(0..=self.pause);
            }
        }
        planned.sort_by_key(|(instant, _)| *instant);
        let mut store = HashMap::<usize, String>::new();
        for (_, operation) in &mut planned {
            let stored = store.entry(operation.key).or_default();
            if operation.op == "cas" && random.random() {
                operation.from = stored.clone();
            }
            match operation.op {
                _ if operation.outcome == "unknown" && random.random() => {}
                "get" | "peek" => operation.value = stored.clone(),
                _ => match operation.applied_to(stored) {
                    Some(next) => *stored = next,
                    None if operation.outcome == "ok" => operation.outcome = "fail",
                    None => {}
                },
            }
        }
        planned.sort_by_key(|(_, operation)| operation.end);
        planned.into_iter().map(|(_, operation)| operation).collect()
    }
}

/// An event, and when it is sent.
pub type Sent = (i64, Json);

impl Operation {
    pub fn is_read(&self) -> bool {
        matches!(self.op, "get" | "peek")
    }

    /// The value that it leaves, if it can take effect on `stored`.
    pub fn applied_to(&self, stored: &str) -> Option<String> {
        match self.op {
            "put" => Some(self.value.clone()),
            "append" => Some(format!("{stored}{}", self.value)),
            "cas" => (self.from == stored).then(|| self.value.clone()),
            _ => (self.value == stored).then(|| stored.into()),
        }
    }

    /// Its one event, or its `started` event and a completion that inherits from that.
    pub fn events(&self, announced: bool) -> Vec<Sent> {
        let (args, result) = if self.is_read() {
            (json!({"key": self.key}), json!({"value": self.value}))
        } else {
            (json!({"key": self.key, "value": self.value, "from": self.from}), json!({}))
        };
        let event = |time, fields| {
            let (time, mut event) = stamped(self.op, &format!("c{}", self.client), time, fields);
            event["node"] = format!("n{}", self.node).into();
            (time, event)
        };
        let Operation { start, end, outcome, .. } = *self;
        if announced {
            vec![
                event(start, json!({"id": start, "outcome": "started", "args": args})),
                event(end, json!({"id": start, "outcome": outcome, "result": result})),
            ]
        } else {
            vec![event(end, json!({"start": EPOCH + start, "outcome": outcome, "args": args, "result": result}))]
        }
    }
}

pub fn stamped(op: &str, session: &str, time: i64, mut fields: Json) -> Sent {
    (fields["op"], fields["session"], fields["end"]) = (op.into(), session.into(), (EPOCH + time).into());
    (time, fields)
}

/// In the order in which they are sent.
pub fn events(operations: &[Operation], mut announced: impl FnMut() -> bool) -> Vec<Sent> {
    let mut events: Vec<_> = operations.iter().flat_map(|operation| operation.events(announced())).collect();
    events.sort_by_key(|(time, _)| *time);
    events
}

pub fn lines(events: &[Sent]) -> Vec<(i64, String)> {
    events.iter().map(|(time, event)| (*time, event.to_string())).collect()
}
