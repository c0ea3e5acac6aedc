//! A live stream's senders: how far each has vouched, and which events can be ordered by their arrival.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use telltale_core::event::{Event, HELLO};
use telltale_core::sequence::SenderId;
use telltale_core::text::shorten;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::Timing;

use crate::vouched::Vouched;

const MAX_NAME_BYTES: usize = 100;
/// How long a sender's vouches count for nothing, once it has reported an operation that it had not announced.
const DISTRUST: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default)]
pub struct Senders {
    /// There is one for each open connection, and the receiver bounds those.
    open: HashMap<SenderId, Sender>,
    /// Whether one has gone that never vouched. The next of its kind may connect only after its operation.
    expects_silent_senders: bool,
    distrusted_until: Option<Time>,
}

#[derive(Clone, Debug, Default)]
struct Sender {
    name: String,
    /// `None` until it has said hello or vouched.
    vouched: Option<Time>,
}

/// The sender whose vouch is the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlowestSender<'a> {
    /// From its hello. Empty if that was not seen.
    pub name: &'a str,
    pub vouched: Time,
}

impl Senders {
    /// Takes a hello or a vouch, which was made at `time`.
    pub fn note_hello_or_vouch(&mut self, id: SenderId, event: &Event, time: Time) {
        let sender = self.open.entry(id).or_default();
        let args = event.args.to_value();
        if &*event.op == HELLO {
            let name = args.member("name").and_then(Value::as_text).unwrap_or_default();
            sender.name = shorten(name.into(), MAX_NAME_BYTES);
            sender.vouched.get_or_insert(time);
        } else {
            let is_standing = matches!(args.member("standing"), Some(Value::Bool(true)));
            sender.vouched = Some(if is_standing { Time::MAX } else { time });
        }
    }

    pub(super) fn note_vouch(&mut self, id: SenderId, time: Time) {
        self.open.entry(id).or_default().vouched = Some(time);
    }

    #[inline]
    pub fn note_event(&mut self, id: SenderId, event: &Event, now: Time) {
        // A sampled event sets no state, so no verdict has to wait for one.
        if event.provenance.sampled {
            return;
        }
        self.open.entry(id).or_default();
        if event.start < event.end && matches!(event.id, Value::Null) {
            self.distrusted_until = Some(now + DISTRUST);
        }
    }

    pub fn close(&mut self, id: SenderId) {
        self.expects_silent_senders |= self.open.remove(&id).is_some_and(|sender| sender.vouched.is_none());
    }

    pub fn is_any_connected(&self) -> bool {
        !self.open.is_empty()
    }

    /// These senders, for a stream that begins at `now`. It has missed their announcements, so at first it waits for
    /// them as for senders that do not vouch.
    pub(super) fn inherited(&self, now: Time) -> Senders {
        let missed_until = self.is_any_connected().then(|| now + Timing::DEFAULT.max_duration);
        Senders { distrusted_until: self.distrusted_until.max(missed_until), ..self.clone() }
    }

    pub fn vouched(&self, now: Time) -> Vouched {
        let by_all = !self.expects_silent_senders && self.distrusted_until < Some(now);
        let of = |sender: &Sender| sender.vouched.map_or(Vouched::BY_NONE, |until| Vouched { until, by_all: true });
        self.open.values().map(of).fold(Vouched { by_all, ..Vouched::FULLY }, Vouched::and)
    }

    pub fn slowest(&self) -> Option<SlowestSender<'_>> {
        let vouching = self.open.values().filter_map(|sender| Some((sender.vouched?, &sender.name)));
        vouching.min().map(|(vouched, name)| SlowestSender { name, vouched })
    }
}

/// Tells apart the files, connections and requests that events come by. Only within one does arrival show order.
#[derive(Debug, Default)]
pub struct Channels {
    first: Option<(SenderId, u64)>,
    are_several: bool,
}

impl Channels {
    #[inline]
    pub fn note(&mut self, sender: SenderId, request: u64) {
        self.are_several |= *self.first.get_or_insert((sender, request)) != (sender, request);
    }

    pub fn are_several(&self) -> bool {
        self.are_several
    }

    /// The clock of a live event that has no time. Requests that count one session's `seq` share theirs.
    pub fn clock_of(&mut self, sender: SenderId, event: &Event) -> u64 {
        let request = match event.provenance.clock {
            1.. if event.seq.is_some() => FixedState::default().hash_one(&event.session),
            request => request,
        };
        self.note(sender, request);
        if self.first == Some((sender, request)) { 0 } else { FixedState::default().hash_one((sender, request)) }
    }
}
