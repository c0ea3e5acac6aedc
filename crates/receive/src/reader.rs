//! Cuts the bytes of one connection or request into events, and sends those to the output.

use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem::Finder;
use serde::Serialize;
use telltale_core::event::{
    Decoded, FLUSHED, Framer, HELLO, LineSplitter, MAX_EVENT_BYTES, QUEUING, RESERVED_PREFIX, Rejection, VOUCH, decode,
};
use telltale_core::sequence::SenderId;
use telltale_core::time::Time;

use crate::clock;
use crate::input::{CONNECTIONLESS, Data, Input, Lines, Origin, new_request, new_sender};
use crate::limits::MemoryLimits;
use crate::loss::{InputLoss, LossCause};
use crate::source::{Output, SendError};

/// Clients write within milliseconds, so the events that died in a queue are no older than this. One that says hello
/// queues only while the socket is full, and these were then no older when it said so.
const MAX_CLIENT_QUEUE_AGE: Duration = Duration::from_secs(2);
const MAX_LISTED_ERRORS: usize = 10;

/// What became of the lines of one request or connection.
#[derive(Debug, Default, Serialize)]
pub struct Receipt {
    pub accepted: u64,
    pub rejected: u64,
    /// Valid events that the output had no room for.
    pub dropped: u64,
    /// The first few rejections.
    errors: Vec<LineError>,
}

#[derive(Debug, Serialize)]
struct LineError {
    line: u64,
    message: String,
}

/// Reads one request or connection. A reader that is dropped unfinished reports that its sender was cut off.
pub struct EventReader<'a> {
    splitter: Splitter,
    handler: LineHandler<'a>,
    limits: &'a MemoryLimits,
    is_finished: bool,
}

enum Splitter {
    /// For a connection, which may stay open for ever: a broken line must be known as soon as it ends.
    Lines(LineSplitter),
    /// For a request, whose objects may be laid out in any way.
    Objects(Framer),
}

impl Splitter {
    fn feed(&mut self, chunk: &[u8], handler: &mut LineHandler) {
        match self {
            Splitter::Lines(lines) => lines.feed(chunk, |number, line| handler.add_to_batch(number, line)),
            Splitter::Objects(objects) => objects.feed(chunk, |number, line| handler.decode_and_send(number, line)),
        }
    }

    fn finish(&mut self, handler: &mut LineHandler) {
        match self {
            Splitter::Lines(lines) => lines.finish(|number, line| handler.add_to_batch(number, line)),
            Splitter::Objects(objects) => objects.finish(|number, line| handler.decode_and_send(number, line)),
        }
    }

    fn held(&self) -> usize {
        match self {
            Splitter::Lines(lines) => lines.held(),
            Splitter::Objects(objects) => objects.held(),
        }
    }

    fn discard(&mut self) {
        match self {
            Splitter::Lines(lines) => lines.discard(),
            Splitter::Objects(objects) => objects.discard(),
        }
    }
}

struct LineHandler<'a> {
    output: &'a dyn Output,
    origin: Origin,
    sender: SenderId,
    receipt: Receipt,
    /// The clock of a request's events that have no time.
    request: u64,
    has_said_hello: bool,
    /// The sender has said that it queues events, so it must flush before it closes.
    is_queuing: bool,
    /// When the sender's last event came, unless it has flushed since.
    unflushed_since: Option<Time>,
    /// When the current line arrived. The lines of one read are a nanosecond apart, so that their times keep their order.
    arrival: Time,
    batch: Lines,
}

impl<'a> EventReader<'a> {
    /// Sends lines in batches, undecoded, from a new sender.
    pub fn for_connection(output: &'a dyn Output, limits: &'a MemoryLimits) -> EventReader<'a> {
        let handler = LineHandler::new(output, Origin::SOCKET, new_sender());
        EventReader { splitter: Splitter::Lines(LineSplitter::default()), handler, limits, is_finished: false }
    }

    /// Decodes each event, so that the reply can say which were rejected.
    pub fn for_request(output: &'a dyn Output, limits: &'a MemoryLimits) -> EventReader<'a> {
        let handler = LineHandler::new(output, Origin::HTTP, CONNECTIONLESS);
        EventReader { splitter: Splitter::Objects(Framer::new(MAX_EVENT_BYTES)), handler, limits, is_finished: false }
    }

    pub fn read(&mut self, chunk: &[u8]) {
        let held_before = self.splitter.held();
        self.handler.arrival = clock::now();
        self.splitter.feed(chunk, &mut self.handler);
        self.handler.send_batch();
        self.limits.release_partial_line(held_before);
        if !self.limits.reserve_partial_line(self.splitter.held()) {
            self.splitter.discard();
        }
    }

    /// How many lines have ended.
    pub fn line_count(&self) -> u64 {
        let Receipt { accepted, rejected, dropped, .. } = self.handler.receipt;
        accepted + rejected + dropped
    }

    pub fn has_partial_line(&self) -> bool {
        self.splitter.held() > 0
    }

    /// The request has ended.
    pub fn finish_request(mut self) -> Receipt {
        self.send_last_line();
        self.handler.report_unflushed();
        std::mem::take(&mut self.handler.receipt)
    }

    /// The sender has closed its connection.
    pub fn finish_connection(mut self) {
        self.send_last_line();
        self.handler.report_unflushed();
        // Empty connections must not be able to grow the output's queue.
        if self.handler.receipt.accepted > 0 {
            self.handler.arrival = clock::now().max(self.handler.arrival);
            drop(self.handler.send(Data::Closed));
        }
    }

    /// Ends the input without saying that the sender has gone, for a shutdown.
    pub fn stop(mut self) {
        self.send_last_line();
    }

    fn send_last_line(&mut self) {
        self.limits.release_partial_line(self.splitter.held());
        self.is_finished = true;
        self.handler.arrival = clock::now();
        self.splitter.finish(&mut self.handler);
        self.handler.send_batch();
    }
}

impl Drop for EventReader<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.limits.release_partial_line(self.splitter.held());
            let now = clock::now();
            self.handler.report_loss(LossCause::CutOff, now, now);
        }
    }
}

impl<'a> LineHandler<'a> {
    fn new(output: &'a dyn Output, origin: Origin, sender: SenderId) -> LineHandler<'a> {
        LineHandler {
            output,
            origin,
            sender,
            receipt: Receipt::default(),
            request: new_request(),
            has_said_hello: false,
            is_queuing: false,
            unflushed_since: None,
            arrival: clock::now(),
            batch: Lines::default(),
        }
    }

    fn add_to_batch(&mut self, number: u64, line: Result<&[u8], Rejection>) {
        match self.event_text(number, line) {
            Some(line) if is_about_sender(line) => {
                self.has_said_hello = true;
                self.batch.push_about_sender(number, self.arrival, line);
            }
            Some(line) => self.batch.push(number, self.arrival, line),
            None => {}
        }
    }

    fn decode_and_send(&mut self, number: u64, line: Result<&[u8], Rejection>) {
        let Some(line) = self.event_text(number, line) else { return };
        match decode(line).map_err(SendError::Rejected).and_then(|event| self.send_from_request(event)) {
            Ok(()) => self.receipt.accepted += 1,
            Err(SendError::QueueFull) => self.receipt.dropped += 1,
            Err(SendError::Rejected(rejection)) => self.reject(number, rejection),
        }
    }

    fn send_from_request(&self, mut decoded: Decoded) -> Result<(), SendError> {
        // Requests have no lasting connection, so nobody can vouch for them.
        if decoded.event.is_about_sender() {
            return Ok(());
        }
        if !decoded.event.provenance.timed {
            decoded.edit().provenance.clock = self.request;
        }
        self.send(Data::Event(decoded))
    }

    /// Notes the line's arrival. Gives nothing for a control line, or for one that could not be split off.
    fn event_text<'l>(&mut self, number: u64, line: Result<&'l [u8], Rejection>) -> Option<&'l [u8]> {
        self.arrival = self.arrival + Duration::from_nanos(1);
        self.is_queuing |= matches!(line, Ok(QUEUING));
        self.unflushed_since = (!matches!(line, Ok(FLUSHED))).then_some(self.arrival);
        match line {
            Ok(QUEUING | FLUSHED) => None,
            Ok(line) => Some(line),
            Err(rejection) => {
                self.reject(number, rejection);
                None
            }
        }
    }

    fn send_batch(&mut self) {
        let batch = std::mem::take(&mut self.batch);
        if let count @ 1.. = batch.count() {
            match self.send(Data::Lines(batch)) {
                Ok(()) => self.receipt.accepted += count,
                Err(_) => self.receipt.dropped += count,
            }
        }
    }

    fn send(&self, data: Data) -> Result<(), SendError> {
        self.output.send(Input { origin: self.origin, sender: self.sender, arrival: self.arrival, data })
    }

    fn reject(&mut self, line: u64, rejection: Rejection) {
        // The lines before the loss must reach the output before it does.
        self.send_batch();
        self.receipt.rejected += 1;
        if self.receipt.errors.len() < MAX_LISTED_ERRORS {
            self.receipt.errors.push(LineError { line, message: rejection.to_string() });
        }
        self.report_loss(LossCause::Rejected { line, rejection }, self.arrival, self.arrival);
    }

    fn report_unflushed(&self) {
        if self.is_queuing
            && let Some(since) = self.unflushed_since
        {
            let now = clock::now();
            let since =
                if self.has_said_hello { since - MAX_CLIENT_QUEUE_AGE } else { since.max(now - MAX_CLIENT_QUEUE_AGE) };
            self.report_loss(LossCause::Unflushed, since, now);
        }
    }

    fn report_loss(&self, cause: LossCause, since: Time, until: Time) {
        self.output.report_loss(InputLoss { origin: self.origin, sender: self.sender, since, until, cause });
    }
}

/// Whether a line is a hello or a vouch. Only one that has such a name in it is decoded.
fn is_about_sender(line: &[u8]) -> bool {
    static RESERVED: LazyLock<Finder> = LazyLock::new(|| Finder::new(RESERVED_PREFIX));
    let is_named = |at: usize| [HELLO, VOUCH].iter().any(|op| line[at..].starts_with(op.as_bytes()));
    RESERVED.find_iter(line).any(is_named) && decode(line).is_ok_and(|decoded| decoded.event.is_about_sender())
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use crate::source::Backpressure;

    /// Counts the lines that it gets, and the losses.
    #[derive(Default)]
    struct CountingOutput(Mutex<(u64, u64)>);

    impl Output for CountingOutput {
        fn send(&self, input: Input) -> Result<(), SendError> {
            if let Data::Lines(lines) = input.data {
                self.0.lock().0 += lines.count();
            }
            Ok(())
        }

        fn report_loss(&self, _: InputLoss) {
            self.0.lock().1 += 1;
        }

        fn backpressure(&self) -> Backpressure {
            Backpressure::None
        }
    }

    #[test]
    fn partial_lines_share_a_limit_which_is_given_back_and_which_a_lossless_reader_never_reaches() {
        let longest_line = vec![b'x'; MAX_EVENT_BYTES];
        for (limits, lines_and_losses) in [(MemoryLimits::small(), (8, 2)), (MemoryLimits::lossless(), (10, 0))] {
            for _round in 0..2 {
                let output = CountingOutput::default();
                let mut readers: Vec<_> = (0..10).map(|_| EventReader::for_connection(&output, &limits)).collect();
                for reader in &mut readers {
                    reader.read(&longest_line);
                }
                for reader in readers {
                    reader.finish_connection();
                }
                assert_eq!(*output.0.lock(), lines_and_losses);
            }
        }
    }
}
