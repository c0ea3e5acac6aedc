//! Cuts one direction of NATS's client protocol into its commands.

use crate::decoder::Stop;

const MAX_LINE_BYTES: usize = 64 << 10;
/// By default NATS refuses a message of over 1 MiB.
const MAX_PAYLOAD_BYTES: usize = 2 << 20;
const BAD_LINE: Stop = Stop::Malformed("a line that is not NATS's protocol");

pub enum Command<'a> {
    /// Each of these two has a JSON object.
    Info(&'a [u8]),
    Connect(&'a [u8]),
    Publish(Message<'a>),
    Deliver(Message<'a>),
    /// With the subscription's id.
    Subscribe(&'a [u8]),
    /// One that does not matter, or a piece of one.
    Other,
}

pub struct Message<'a> {
    pub subject: &'a str,
    /// Empty in a publish.
    pub subscription: &'a [u8],
    pub reply: Option<&'a str>,
    headers: &'a [u8],
    /// `None` if it is too large to hold.
    pub payload: Option<&'a [u8]>,
}

impl<'a> Message<'a> {
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.headers(name).next()
    }

    /// Names are matched in their exact case, as the server does.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let lines = self.headers.split(|&byte| byte == b'\n');
        lines.filter_map(move |line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":")).map(<[u8]>::trim_ascii)
    }

    pub fn has_status(&self, code: &str) -> bool {
        self.headers.strip_prefix(b"NATS/1.0 ").is_some_and(|status| status.starts_with(code.as_bytes()))
    }
}

#[derive(Default)]
pub struct Commands {
    /// The length of the command at hand, once its line has said it.
    needed: usize,
    /// What is left of a payload that is too large.
    ignored: usize,
}

impl Commands {
    /// Also gives the number of bytes consumed.
    pub fn next<'a>(&mut self, bytes: &'a [u8]) -> Result<(Command<'a>, usize), Stop> {
        if self.ignored > 0 || bytes.len() < self.needed {
            let consumed = self.ignored.min(bytes.len());
            self.ignored -= consumed;
            return Ok((Command::Other, consumed));
        }
        self.needed = 0;
        let Some(end) = memchr::memchr(b'\n', &bytes[..bytes.len().min(MAX_LINE_BYTES)]) else {
            return if bytes.len() < MAX_LINE_BYTES { Ok((Command::Other, 0)) } else { Err(Stop::TooLarge("a line")) };
        };
        let line = bytes[..end].trim_ascii_end();
        let (verb, rest) = line.split_at(line.iter().position(|byte| b" \t{".contains(byte)).unwrap_or(line.len()));
        let is = |name: &str| verb.eq_ignore_ascii_case(name.as_bytes());
        let command = match () {
            () if is("PUB") || is("HPUB") => return self.message(bytes, end + 1, rest, false, is("HPUB")),
            () if is("MSG") || is("HMSG") => return self.message(bytes, end + 1, rest, true, is("HMSG")),
            () if is("INFO") => Command::Info(rest),
            () if is("CONNECT") => Command::Connect(rest),
            () if is("SUB") => Command::Subscribe(rest.rsplit(|byte| b" \t".contains(byte)).next().unwrap_or_default()),
            () if ["", "PING", "PONG", "UNSUB", "+OK", "-ERR"].into_iter().any(is) => Command::Other,
            () => return Err(BAD_LINE),
        };
        Ok((command, end + 1))
    }

    /// The line has: the subject, a delivery's subscription, maybe a reply subject, the size of any headers, and the whole size.
    fn message<'a>(
        &mut self,
        bytes: &'a [u8],
        start: usize,
        line: &'a [u8],
        is_delivery: bool,
        has_headers: bool,
    ) -> Result<(Command<'a>, usize), Stop> {
        let mut words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
        let mut size = || str::from_utf8(words.next_back()?).ok()?.parse::<u32>().ok().map(|size| size as usize);
        let total = size().ok_or(BAD_LINE)?;
        let header_size = if has_headers { size().filter(|&size| size <= total).ok_or(BAD_LINE)? } else { 0 };
        let text = |word| str::from_utf8(word).map_err(|_| Stop::Unsupported("a subject that is not UTF-8"));
        let subject = text(words.next().ok_or(BAD_LINE)?)?;
        let subscription = if is_delivery { words.next().unwrap_or_default() } else { &[] };
        let reply = words.next().map(text).transpose()?;
        if words.next().is_some() {
            return Err(BAD_LINE);
        }
        if header_size > MAX_PAYLOAD_BYTES {
            return Err(Stop::TooLarge("a header"));
        }
        // The line end after the payload is then read as an empty line.
        let is_whole = total <= MAX_PAYLOAD_BYTES;
        let length = start + if is_whole { total } else { header_size };
        let Some(body) = bytes.get(start..length) else {
            self.needed = length;
            return Ok((Command::Other, 0));
        };
        self.ignored = total - body.len();
        let (headers, payload) = body.split_at(header_size);
        let message = Message { subject, subscription, reply, headers, payload: is_whole.then_some(payload) };
        Ok((if is_delivery { Command::Deliver(message) } else { Command::Publish(message) }, length))
    }
}
