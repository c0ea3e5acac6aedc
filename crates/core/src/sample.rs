//! A violation as text, small enough to store in a Kubernetes object.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::shorten;

pub const MAX_LINE_BYTES: usize = 1024;
/// Room for two cut payloads beside the other fields, of which several can have 256 bytes.
const MAX_EVENT_BYTES: usize = 2 * MAX_LINE_BYTES;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Sample {
    /// When the check failed, by the pod's clock.
    pub time: String,
    /// The pod that sent the checked operation.
    pub pod: String,
    /// The rule's name, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The checker's key, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// What went wrong.
    pub message: String,
    /// The trace that holds the violation's span.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// The `assert` that was false.
    pub assertion: String,
    /// What the assertion read from state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expected: Vec<String>,
    /// What the assertion read from the checked operation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actual: Vec<String>,
    /// Up to 10 events that prove it, by time. Each is JSON in a string, which keeps it exact.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    /// The place of the checked operation in `evidence`, from 0.
    pub checked: u32,
    /// An earlier event after which the check would have passed. It is no part of the proof.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// Whether the events prove it only together with `states`.
    pub partial: bool,
    /// The key's state as the events found it, as JSON. There are several if it depends on the order of operations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<String>,
}

impl Sample {
    /// Roughly the bytes that it takes.
    pub fn weight(&self) -> usize {
        let lists = [&self.expected, &self.actual, &self.evidence, &self.states].into_iter().flatten();
        lists.chain(&self.context).chain([&self.message, &self.assertion]).map(String::len).sum::<usize>()
            + size_of::<Sample>()
    }

    pub fn bounded(self) -> Sample {
        let lines = |lines: Vec<String>, most: usize, bytes: usize| {
            lines.into_iter().take(most).map(|line| shorten(line, bytes)).collect()
        };
        Sample {
            time: shorten(self.time, 64),
            pod: shorten(self.pod, 256),
            rule: self.rule.map(|rule| shorten(rule, 128)),
            key: self.key.map(|key| shorten(key, 256)),
            message: shorten(self.message, MAX_LINE_BYTES),
            trace_id: self.trace_id.map(|id| shorten(id, 32)),
            assertion: shorten(self.assertion, 512),
            expected: lines(self.expected, 8, 512),
            actual: lines(self.actual, 8, 512),
            evidence: lines(self.evidence, 10, MAX_EVENT_BYTES),
            checked: self.checked.min(9),
            context: self.context.map(|event| shorten(event, MAX_EVENT_BYTES)),
            partial: self.partial,
            states: lines(self.states, 4, MAX_LINE_BYTES),
        }
    }
}
