//! Reports an exchange as the `request` and `response` that a bundle maps to an event.

use std::time::Duration;

use telltale_core::time::Time;
use telltale_core::value::Value;

use super::body::{Body, unread};
use super::exchange::Exchange;
use super::head::{Headers, RequestHead, ResponseHead};
use super::target;
use crate::reporter::{Fields, Operation, Reporter};

/// Verdicts wait for a request's body, so they wait no longer than this.
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(2);

pub struct Call {
    /// The server may act on the head alone, so the operation starts with it.
    start: Time,
    /// Until it is announced.
    request: Option<Message>,
    operation: Option<Operation>,
    response: Option<Message>,
}

struct Message {
    fields: Fields,
    head_weight: usize,
    body: Body,
}

impl Message {
    fn new(fields: Fields, headers: &Headers) -> Message {
        let fields = fields.with("headers", headers.to_value());
        Message { head_weight: Value::from(fields.clone()).weight(), fields, body: Body::new(headers) }
    }
}

impl Call {
    fn announce(&mut self, body: impl FnOnce(Body, &mut Reporter) -> Option<Value>, out: &mut Reporter) {
        if let Some(request) = self.request.take() {
            let args = request.fields.with_some("body", body(request.body, out));
            self.operation = Some(out.begin_since(self.start, "http", args));
        }
    }

    fn announce_without_body(&mut self, out: &mut Reporter) {
        self.announce(|_, out| Some(unread("requests whose body was slow or cut short", out)), out);
    }
}

impl Exchange for Call {
    type Shared = ();

    fn open(head: RequestHead, _: &(), out: &mut Reporter) -> Call {
        let fields = Fields::new()
            .with("method", head.method.as_str())
            .with("path", target::path(&head.target).as_str())
            .with("query", target::query(&head.target));
        Call { start: out.now(), request: Some(Message::new(fields, &head.headers)), operation: None, response: None }
    }

    fn request_data(&mut self, bytes: &[u8], out: &mut Reporter) {
        let Some(request) = &mut self.request else { return };
        request.body.add(bytes);
        if request.body.is_too_large() {
            self.request_end(out);
        }
    }

    fn request_end(&mut self, out: &mut Reporter) {
        self.announce(Body::into_value, out);
    }

    fn response_head(&mut self, head: &ResponseHead, _: &mut Reporter) {
        self.response = Some(Message::new(Fields::new().with("status", Value::Int(head.status.into())), &head.headers));
    }

    fn response_data(&mut self, bytes: &[u8], _: &mut Reporter) {
        if let Some(response) = &mut self.response {
            response.body.add(bytes);
        }
    }

    fn finish(mut self, _: &Headers, out: &mut Reporter) {
        self.announce_without_body(out);
        let (Some(operation), Some(response)) = (self.operation, self.response.take()) else {
            return self.abandon(out);
        };
        let result = response.fields.with_some("body", response.body.into_value(out));
        out.ok(operation, result);
    }

    fn abandon(mut self, out: &mut Reporter) {
        self.announce_without_body(out);
        if let Some(operation) = self.operation {
            out.unknown(operation);
        }
    }

    fn weight(&self) -> usize {
        self.request.iter().chain(&self.response).map(|message| message.head_weight + message.body.weight()).sum()
    }

    fn unannounced_since(&self) -> Option<Time> {
        self.request.is_some().then_some(self.start)
    }

    fn tick(&mut self, out: &mut Reporter) {
        if out.now().since(self.start) > MAX_UPLOAD_TIME {
            self.announce_without_body(out);
        }
    }
}
