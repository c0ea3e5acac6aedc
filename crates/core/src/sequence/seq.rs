//! Follows each sender's sessions and their `seq`, to find resends and holes.

use std::collections::{BTreeSet, HashMap};

use hashlink::LruCache;
use smol_str::SmolStr;

use super::{MAX_SESSIONS, SenderId, StreamKind};

const RECENT_EVENTS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuity<P> {
    /// With the position of the previous event of its count, if there is one.
    Unbroken(Option<P>),
    Resend,
    /// Events after this position may be missing.
    Broken(P),
}

#[derive(Clone, Copy, Debug)]
struct Count<P> {
    /// Stays the same when a session carries its count over to a new connection.
    id: u64,
    seq: u64,
    position: P,
}

/// The sender that a session used last, and its count there.
#[derive(Clone, Copy, Debug)]
struct Latest<P> {
    sender: SenderId,
    is_open: bool,
    count: Option<Count<P>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Live,
    Replay,
    /// Live, but short processes come and go, and tests repeat each other's operations.
    TestRun,
}

/// `P` is where an event is in its stream, by the caller's measure.
#[derive(Debug)]
pub struct SeqTracker<P> {
    mode: Mode,
    tests_begun: u64,
    /// The sessions that each sender has used, least recently used first.
    counts: LruCache<(SenderId, SmolStr), Option<Count<P>>>,
    /// The same keys, to find those of one sender.
    by_sender: HashMap<SenderId, BTreeSet<SmolStr>>,
    latest: LruCache<SmolStr, Latest<P>>,
    /// The count id and fingerprint of each recent event.
    recent: LruCache<(u64, u64), ()>,
    next_count_id: u64,
    has_forgotten: bool,
}

impl<P: Copy> SeqTracker<P> {
    pub fn new(kind: StreamKind) -> SeqTracker<P> {
        SeqTracker::in_mode(if kind == StreamKind::Live { Mode::Live } else { Mode::Replay })
    }

    /// For the events of a test suite, where a count that starts again at 0 or 1 is a new process or test, and no loss.
    pub fn for_test_run() -> SeqTracker<P> {
        SeqTracker::in_mode(Mode::TestRun)
    }

    /// From now on, an event with no time is no resend of one from before.
    pub fn begin_test(&mut self) {
        self.tests_begun += 1;
    }

    fn in_mode(mode: Mode) -> SeqTracker<P> {
        SeqTracker {
            mode,
            tests_begun: 0,
            counts: LruCache::new_unbounded(),
            by_sender: HashMap::new(),
            latest: LruCache::new(MAX_SESSIONS),
            recent: LruCache::new(RECENT_EVENTS),
            next_count_id: 0,
            has_forgotten: false,
        }
    }

    /// `numbered` holds the event's `seq` and fingerprint. `timed` says that the fingerprint covers a real time, so
    /// that no other operation can have the same one.
    pub fn follow(
        &mut self,
        sender: SenderId,
        session: &SmolStr,
        numbered: Option<(u64, u64)>,
        timed: bool,
        position: P,
    ) -> Continuity<P> {
        // Only a live stream ends a sender's sessions when it closes. Elsewhere sessions matter only for their counts.
        if numbered.is_none() && (self.mode != Mode::Live || self.is_up_to_date(sender, session)) {
            return Continuity::Unbroken(None);
        }
        let key = (sender, session.clone());
        let mut count = self.counts.get(&key).copied().flatten();
        let mut continuity = Continuity::Unbroken(None);
        if let Some((seq, fingerprint)) = numbered {
            let fingerprint = if timed { fingerprint } else { fingerprint.wrapping_add(self.tests_begun) };
            let previous = count.or_else(|| self.carried_over(session, seq, fingerprint, timed));
            let is_restart =
                self.mode == Mode::TestRun && seq <= 1 && previous.is_some_and(|previous| previous.seq >= seq);
            let is_repeat = previous.is_some_and(|previous| self.recent.contains_key(&(previous.id, fingerprint)));
            if is_repeat && (timed || !is_restart) {
                return Continuity::Resend;
            }
            let previous = previous.filter(|_| !is_restart);
            continuity = match previous {
                Some(previous) if previous.seq.checked_add(1) != Some(seq) => Continuity::Broken(previous.position),
                // A count that begins above 1 has lost its beginning, unless a recording begins there.
                None if seq > 1 && (self.mode != Mode::Replay || self.has_forgotten) => Continuity::Broken(position),
                _ => Continuity::Unbroken(previous.map(|previous| previous.position)),
            };
            self.next_count_id += 1;
            let id = previous.map_or(self.next_count_id, |previous| previous.id);
            self.recent.insert((id, fingerprint), ());
            count = Some(Count { id, seq, position });
        }
        self.latest.insert(session.clone(), Latest { sender, is_open: true, count });
        if self.counts.insert(key, count).is_none() {
            self.by_sender.entry(sender).or_default().insert(session.clone());
            self.forget_excess();
        }
        continuity
    }

    /// Corrects the position of the event that was just followed.
    pub fn move_last(&mut self, sender: SenderId, session: &SmolStr, position: P) {
        let own = self.counts.peek_mut(&(sender, session.clone()));
        let latest = self.latest.peek_mut(session).map(|latest| &mut latest.count);
        for count in own.into_iter().chain(latest).flatten() {
            count.position = position;
        }
    }

    /// Whether the caches can be left alone: their order matters only once there are many sessions.
    fn is_up_to_date(&self, sender: SenderId, session: &SmolStr) -> bool {
        let are_few = !self.has_forgotten && self.counts.len().max(self.latest.len()) < MAX_SESSIONS / 2;
        are_few && self.latest.peek(session).is_some_and(|latest| latest.sender == sender && latest.is_open)
    }

    /// A client that reconnects goes on counting, or sends its last events again. A new one starts at 0 or 1.
    fn carried_over(&self, session: &SmolStr, seq: u64, fingerprint: u64, timed: bool) -> Option<Count<P>> {
        let count = self.latest.peek(session)?.count.filter(|_| self.mode != Mode::Replay)?;
        (seq > 1 || timed && self.recent.contains_key(&(count.id, fingerprint))).then_some(count)
    }

    fn forget_excess(&mut self) {
        if self.counts.len() > MAX_SESSIONS
            && let Some(((sender, session), _)) = self.counts.remove_lru()
            && let Some(sessions) = self.by_sender.get_mut(&sender)
        {
            sessions.remove(&session);
            self.has_forgotten = true;
        }
    }

    /// Gives the sessions that end with this sender: those that have not moved on to another.
    pub fn close(&mut self, sender: SenderId) -> Vec<SmolStr> {
        let mut sessions: Vec<_> = self.by_sender.remove(&sender).unwrap_or_default().into_iter().collect();
        sessions.retain(|session| {
            self.counts.remove(&(sender, session.clone()));
            let Some(latest) = self.latest.peek_mut(session) else { return true };
            latest.is_open &= latest.sender != sender;
            latest.sender == sender
        });
        sessions
    }
}
