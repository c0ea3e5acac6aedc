//! Cuts HTTP/1 into exchanges. Responses come in the order of their requests.

use std::collections::VecDeque;

use httparse::{EMPTY_HEADER, Header, ParserConfig, Status};

use super::exchange::{Exchange, Exchanges};
use super::framing::Framing;
use super::head::{Headers, MAX_HEAD_BYTES, MAX_HEADERS, RequestHead, ResponseHead};
use crate::decoder::Stop;
use crate::reporter::Reporter;

/// Requests are numbered from 1, so no exchange has this number.
const NO_REQUEST: u64 = 0;

/// A head and its length, if it is whole.
type Parsed<T> = Result<Option<(T, usize)>, Stop>;

#[derive(Default)]
pub struct Http1 {
    requests: Direction,
    responses: Direction,
    /// The methods of the requests whose responses have not begun.
    waiting: VecDeque<Method>,
    /// The numbers of the latest request, and of the one that the response at hand is for.
    asked: u64,
    answering: u64,
    /// Set when the server has switched protocols.
    pub upgrade: Option<Upgrade>,
}

pub enum Upgrade {
    Http2 { request: u64 },
    WebSocket,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Head,
    Connect,
    Other,
}

#[derive(Default)]
struct Direction {
    /// `None` between messages.
    body: Option<Framing>,
    /// How much of a head has been parsed, and found not to be whole.
    parsed: usize,
}

impl Direction {
    /// A head is parsed again only when it has gained a line, so that one in tiny pieces takes little time.
    fn head<T>(&mut self, bytes: &[u8], parse: fn(&[u8]) -> Parsed<T>) -> Result<(Option<T>, usize), Stop> {
        if let [b'\r' | b'\n', ..] = bytes {
            return Ok((None, 1));
        }
        let allowed = &bytes[..bytes.len().min(MAX_HEAD_BYTES)];
        let is_worth_parsing = self.parsed == 0 || memchr::memchr(b'\n', &allowed[self.parsed..]).is_some();
        if is_worth_parsing && let Some((head, length)) = parse(allowed)? {
            self.parsed = 0;
            return Ok((Some(head), length));
        }
        self.parsed = allowed.len();
        if allowed.len() == MAX_HEAD_BYTES { Err(Stop::TooLarge("an HTTP head")) } else { Ok((None, 0)) }
    }

    fn has_ended(&mut self) -> bool {
        self.body.take_if(|body| *body == Framing::Done).is_some()
    }
}

impl Http1 {
    pub fn client<E: Exchange>(
        &mut self,
        bytes: &[u8],
        exchanges: &mut Exchanges<E>,
        shared: &E::Shared,
        out: &mut Reporter,
    ) -> Result<usize, Stop> {
        let consumed = if let Some(body) = &mut self.requests.body {
            let (consumed, data) = body.advance(bytes)?;
            exchanges.update(self.asked, |exchange| exchange.request_data(data, out));
            consumed
        } else {
            let (head, consumed) = self.requests.head(bytes, parse_request)?;
            let Some(head) = head else { return Ok(consumed) };
            self.requests.body = Some(Framing::of(&head.headers, Framing::Done)?);
            self.waiting.push_back(match head.method.as_str() {
                "HEAD" => Method::Head,
                "CONNECT" => Method::Connect,
                _ => Method::Other,
            });
            self.asked += 1;
            exchanges.insert(self.asked, E::open(head, shared, out))?;
            consumed
        };
        if self.requests.has_ended() {
            exchanges.update(self.asked, |exchange| exchange.request_end(out));
        }
        Ok(consumed)
    }

    pub fn server<E: Exchange>(
        &mut self,
        bytes: &[u8],
        exchanges: &mut Exchanges<E>,
        out: &mut Reporter,
    ) -> Result<usize, Stop> {
        let consumed = if let Some(body) = &mut self.responses.body {
            let (consumed, data) = body.advance(bytes)?;
            exchanges.update(self.answering, |exchange| exchange.response_data(data, out));
            consumed
        } else {
            let (head, consumed) = self.responses.head(bytes, parse_response)?;
            if let Some(head) = head.filter(|head| head.status == 101 || head.status >= 200) {
                self.begin_response(&head, exchanges, out)?;
            }
            consumed
        };
        if self.responses.has_ended() {
            exchanges.finish(self.answering, &Headers::default(), out);
        }
        Ok(consumed)
    }

    pub fn server_closed<E: Exchange>(&self, exchanges: &mut Exchanges<E>, out: &mut Reporter) {
        if self.responses.body == Some(Framing::UntilClose) {
            exchanges.finish(self.answering, &Headers::default(), out);
        }
    }

    fn begin_response<E: Exchange>(
        &mut self,
        head: &ResponseHead,
        exchanges: &mut Exchanges<E>,
        out: &mut Reporter,
    ) -> Result<(), Stop> {
        let method = self.waiting.pop_front();
        self.answering = match method {
            Some(_) => self.asked - self.waiting.len() as u64,
            // A server may send an error, such as 408, before it closes an idle connection.
            None if head.status >= 400 => NO_REQUEST,
            None => return Err(Stop::Malformed("a response with no request")),
        };
        let upgrades_to = |name| head.headers.items("upgrade").any(|item| item.eq_ignore_ascii_case(name));
        self.responses.body = Some(match (head.status, method) {
            (101, _) if upgrades_to("h2c") => {
                self.upgrade = Some(Upgrade::Http2 { request: self.answering });
                return Ok(());
            }
            (101, _) if upgrades_to("websocket") => {
                self.upgrade = Some(Upgrade::WebSocket);
                Framing::Done
            }
            (101, _) => return Err(Stop::Unsupported("an upgrade to another protocol")),
            (200..300, Some(Method::Connect)) => return Err(Stop::Unsupported("a CONNECT tunnel")),
            (204 | 304, _) | (_, Some(Method::Head)) => Framing::Done,
            _ => Framing::of(&head.headers, Framing::UntilClose)?,
        });
        exchanges.update(self.answering, |exchange| exchange.response_head(head, out));
        Ok(())
    }
}

fn parse_request(bytes: &[u8]) -> Parsed<RequestHead> {
    let mut fields = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut fields);
    let status = request.parse(bytes).map_err(|error| stop(error, "a request that is not valid HTTP"))?;
    let (Status::Complete(length), Some(method), Some(target)) = (status, request.method, request.path) else {
        return Ok(None);
    };
    Ok(Some((RequestHead { method: method.into(), target: target.into(), headers: headers(request.headers) }, length)))
}

fn parse_response(bytes: &[u8]) -> Parsed<ResponseHead> {
    let mut fields = [EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut fields);
    let status = ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .parse_response(&mut response, bytes)
        .map_err(|error| stop(error, "a response that is not valid HTTP"))?;
    let (Status::Complete(length), Some(status)) = (status, response.code) else { return Ok(None) };
    Ok(Some((ResponseHead { status, headers: headers(response.headers) }, length)))
}

fn headers(fields: &[Header]) -> Headers {
    let mut headers = Headers::default();
    for field in fields {
        headers.add(field.name.as_bytes(), field.value);
    }
    headers
}

fn stop(error: httparse::Error, what: &'static str) -> Stop {
    if error == httparse::Error::TooManyHeaders { Stop::TooLarge("an HTTP head") } else { Stop::Malformed(what) }
}
