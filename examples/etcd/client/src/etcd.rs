//! etcd's v3 API through its JSON gateway, with an event for each operation.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use telltale_client::Session;

const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Etcd {
    url: String,
    agent: ureq::Agent,
    session: Session,
}

impl Etcd {
    pub fn new(url: &str, session: Session) -> Etcd {
        Etcd { url: url.into(), agent: ureq::Agent::new_with_defaults(), session }
    }

    pub fn put(&mut self, key: &str, value: &str) -> Result<u64> {
        let request = json!({"key": encode(key), "value": encode(value)});
        self.call("put", "kv/put", json!({"key": key, "value": value}), &request, |_| json!({}))
    }

    pub fn get(&mut self, key: &str) -> Result<()> {
        let result = |reply: &Value| json!({"value": decode(&reply["kvs"][0]["value"])});
        self.call("get", "kv/range", json!({"key": key}), &json!({"key": encode(key)}), result).map(drop)
    }

    /// One transaction that writes a key, and reads it as it was at `revision`.
    pub fn put_and_read(&mut self, key: &str, value: &str, revision: u64) -> Result<u64> {
        let args = json!({"put": {"key": key, "value": value}, "range": {"key": key, "revision": revision}});
        let put = json!({"request_put": {"key": encode(key), "value": encode(value)}});
        let range = json!({"request_range": {"key": encode(key), "revision": revision}});
        self.call("txn", "kv/txn", args, &json!({"success": [put, range]}), |_| json!({}))
    }

    pub fn compact(&mut self, revision: u64) -> Result<()> {
        let request = json!({"revision": revision, "physical": true});
        self.call("compact", "kv/compaction", json!({"revision": revision}), &request, |_| json!({})).map(drop)
    }

    /// Gives the store's revision.
    fn call(&mut self, op: &str, path: &str, args: Value, request: &Value, result: fn(&Value) -> Value) -> Result<u64> {
        let operation = self.session.operation(op, args);
        let reply = self.post(path, request).and_then(|mut body| Ok(body.read_json::<Value>()?));
        let revision = |reply: &Value| number(&reply["header"]["revision"]);
        match &reply {
            Ok(reply) => {
                let mut result = result(reply);
                result["revision"] = revision(reply).into();
                operation.ok(result);
            }
            Err(error) if matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(400))) => {
                operation.fail(json!({}))
            }
            Err(_) => operation.unknown(),
        }
        Ok(revision(&reply?))
    }

    fn post(&self, path: &str, request: &Value) -> Result<ureq::Body> {
        let call = self.agent.post(format!("{}/v3/{path}", self.url)).config().timeout_global(Some(TIMEOUT)).build();
        Ok(call.send_json(request).with_context(|| format!("{path} failed"))?.into_body())
    }
}

fn encode(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

fn decode(value: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()
}

/// The gateway writes 64-bit numbers as strings, and leaves out zeros.
fn number(value: &Value) -> u64 {
    value.as_str().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}
