//! Reports a gRPC call as the `request` and `response` that a bundle maps to an event.

use prost_reflect::MethodDescriptor;
use telltale_core::value::Value;

use super::descriptors::Descriptors;
use super::messages::{Messages, is_grpc};
use super::{status, values};
use crate::http::Exchange;
use crate::http::body::{MAX_BODY_BYTES, MAX_VALUE_WEIGHT, unread};
use crate::http::head::{Headers, RequestHead, ResponseHead};
use crate::reporter::{Fields, Operation, Reporter};

const UNREADABLE: &str = "gRPC messages that are too large or do not fit their type";
const UNDESCRIBED: &str = "gRPC messages of methods that the descriptors lack";
/// What one message of a stream is charged beyond its bytes, so that empty ones count too.
const MESSAGE_OVERHEAD: usize = 64;

pub struct Call {
    /// `None` if the descriptors lack it.
    method: Option<MethodDescriptor>,
    /// Until its message has come. The server cannot act before that.
    request: Option<(Fields, Messages)>,
    operation: Option<Operation>,
    /// It is not gRPC, but may be a write, as to a JSON gateway on the same port.
    is_sweep: bool,
    response: Response,
    head_weight: usize,
}

struct Response {
    headers: Value,
    messages: Messages,
    /// `None` once one could not be read, or they have passed the limit.
    bodies: Option<Vec<Value>>,
    bytes: usize,
    weight: usize,
}

impl Exchange for Call {
    type Shared = Descriptors;

    fn open(head: RequestHead, descriptors: &Descriptors, out: &mut Reporter) -> Call {
        let messages = Messages::new(MAX_BODY_BYTES);
        let response = Response { headers: Fields::new().into(), messages, bodies: None, bytes: 0, weight: 0 };
        let mut call = Call { method: None, request: None, operation: None, is_sweep: false, response, head_weight: 0 };
        if !is_grpc(&head.headers) {
            out.skip("requests that are not gRPC");
            call.is_sweep = !matches!(head.method.as_str(), "GET" | "HEAD" | "OPTIONS");
            call.operation = call.is_sweep.then(|| out.begin_sweep("other", "a request that is not gRPC"));
            return call;
        }
        let path = head.target.split('?').next().unwrap_or_default();
        let (service, name) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
        let fields = Fields::new()
            .with("path", path)
            .with("service", service)
            .with("method", name)
            .with("headers", head.headers.to_value());
        call.method = descriptors.method(service, name);
        call.response.bodies = call.method.is_some().then(Vec::new);
        // The server may act on a stream at any time, so that is announced at once.
        let why_unread = match &call.method {
            None => UNDESCRIBED,
            Some(method) if method.is_client_streaming() => "streams of gRPC requests",
            Some(_) => {
                call.head_weight = Value::from(fields.clone()).weight();
                call.request = Some((fields, Messages::new(MAX_BODY_BYTES).with_head(&head.headers)));
                return call;
            }
        };
        let args = fields.with("body", unread(why_unread, out));
        call.operation = Some(out.begin("grpc", args));
        call
    }

    fn request_data(&mut self, mut bytes: &[u8], out: &mut Reporter) {
        let Some(message) = self.request.as_mut().and_then(|(_, messages)| messages.next(&mut bytes)) else { return };
        let (Some((fields, _)), Some(method)) = (self.request.take(), &self.method) else { return };
        let body = message.and_then(|bytes| values::decode(method.input(), &bytes));
        let args = fields.with("body", body.unwrap_or_else(|| unread(UNREADABLE, out)));
        self.operation = Some(out.begin("grpc", args));
    }

    fn response_head(&mut self, head: &ResponseHead, _: &mut Reporter) {
        self.response.headers = head.headers.to_value();
        self.response.messages = Messages::new(MAX_BODY_BYTES).with_head(&head.headers);
    }

    fn response_data(&mut self, mut bytes: &[u8], _: &mut Reporter) {
        let (Some(method), response) = (&self.method, &mut self.response) else { return };
        while let Some(bodies) = &mut response.bodies
            && let Some(message) = response.messages.next(&mut bytes)
        {
            response.bytes += message.as_ref().map_or(0, Vec::len);
            let body = message.and_then(|bytes| values::decode(method.output(), &bytes));
            response.weight += MESSAGE_OVERHEAD + body.as_ref().map_or(0, Value::weight);
            match body.filter(|_| response.bytes <= MAX_BODY_BYTES && response.weight <= MAX_VALUE_WEIGHT) {
                Some(body) => bodies.push(body),
                None => {
                    response.bodies = None;
                    response.weight = 0;
                }
            }
        }
    }

    fn finish(self, trailers: &Headers, out: &mut Reporter) {
        let Some(operation) = self.operation else { return };
        if self.is_sweep {
            return out.ok(operation, Fields::new());
        }
        let Some(code) = status::code(trailers) else { return out.unknown(operation) };
        let body = match (self.method, self.response.bodies) {
            (Some(method), Some(bodies)) if method.is_server_streaming() => Some(Value::list(bodies)),
            (Some(_), Some(bodies)) => bodies.into_iter().next(),
            (Some(_), None) => Some(unread(UNREADABLE, out)),
            (None, _) => Some(unread(UNDESCRIBED, out)),
        };
        let result = Fields::new()
            .with("status", Value::Int(code.into()))
            .with("message", status::message(trailers).as_str())
            .with("headers", self.response.headers)
            .with_some("body", body);
        out.ok(operation, result);
    }

    fn abandon(self, out: &mut Reporter) {
        if let Some(operation) = self.operation {
            out.unknown(operation);
        }
    }

    fn weight(&self) -> usize {
        let request = self.request.as_ref().map_or(0, |(_, messages)| self.head_weight + messages.weight());
        request + self.response.headers.weight() + self.response.messages.weight() + self.response.weight
    }
}
