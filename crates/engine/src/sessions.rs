//! Tracks which sessions are alive, for `alive()`.

use hashlink::LruCache;
use smol_str::SmolStr;
use telltale_cel::Liveness;
use telltale_core::event::{EXIT, Event};
use telltale_core::sequence::MAX_SESSIONS;
use telltale_core::time::Time;

#[derive(Debug)]
pub struct Sessions(LruCache<SmolStr, SessionStatus>);

#[derive(Clone, Copy, Debug)]
struct SessionStatus {
    alive: bool,
    since: Time,
}

impl Default for Sessions {
    fn default() -> Sessions {
        Sessions(LruCache::new(MAX_SESSIONS))
    }
}

impl Sessions {
    pub fn observe(&mut self, event: &Event) {
        let alive = &*event.op != EXIT;
        if self.0.get(&event.session).is_none_or(|known| known.alive != alive) {
            self.0.insert(event.session.clone(), SessionStatus { alive, since: event.end });
        }
    }

    /// A late event may or may not be its session's latest. Returns whether that made the session's status unknown.
    pub fn observe_late(&mut self, event: &Event) -> bool {
        let changes_nothing = self.alive(&event.session) == Some(&*event.op != EXIT);
        !changes_nothing && self.0.remove(&event.session).is_some()
    }

    /// Makes every session unknown, since the lost events may include any session's exit or return.
    pub fn forget_all(&mut self) {
        self.0.clear();
    }

    /// A view for a check that is evaluated after the fact: only sessions unchanged since `time` are known.
    pub fn unchanged_since(&self, time: Time) -> impl Liveness {
        UnchangedSessions { sessions: self, time }
    }
}

impl Liveness for Sessions {
    fn alive(&self, session: &str) -> Option<bool> {
        self.0.peek(session).map(|status| status.alive)
    }
}

struct UnchangedSessions<'a> {
    sessions: &'a Sessions,
    time: Time,
}

impl Liveness for UnchangedSessions<'_> {
    fn alive(&self, session: &str) -> Option<bool> {
        // An exit at that very time may have come after the check.
        let is_unchanged =
            |status: &&SessionStatus| status.since < self.time || status.since == self.time && status.alive;
        self.sessions.0.peek(session).filter(is_unchanged).map(|status| status.alive)
    }
}
