//! Which sessions are alive.

use hashlink::LruCache;
use smol_str::SmolStr;
use telltale_cel::Liveness;
use telltale_core::event::{EXIT, Event};
use telltale_core::sequence::MAX_SESSIONS;
use telltale_core::time::Time;

#[derive(Debug)]
pub struct Sessions(LruCache<SmolStr, Standing>);

#[derive(Clone, Copy, Debug)]
struct Standing {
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
            self.0.insert(event.session.clone(), Standing { alive, since: event.end });
        }
    }

    /// A late event may or may not be its session's last word. Returns whether that puts the session in doubt.
    pub fn observe_late(&mut self, event: &Event) -> bool {
        let changes_nothing = self.alive(&event.session) == Some(&*event.op != EXIT);
        !changes_nothing && self.0.remove(&event.session).is_some()
    }

    /// Any exit, or any return, may be among the events that were lost.
    pub fn forget_all(&mut self) {
        self.0.clear();
    }

    /// For a check that is made later than it happened: only what has not changed since `time` is known.
    pub fn steady_since(&self, time: Time) -> impl Liveness {
        Steady(self, time)
    }
}

impl Liveness for Sessions {
    fn alive(&self, session: &str) -> Option<bool> {
        self.0.peek(session).map(|standing| standing.alive)
    }
}

struct Steady<'a>(&'a Sessions, Time);

impl Liveness for Steady<'_> {
    fn alive(&self, session: &str) -> Option<bool> {
        // An exit at that very time may have come after the check.
        let is_steady = |standing: &&Standing| standing.since < self.1 || standing.since == self.1 && standing.alive;
        self.0.0.peek(session).filter(is_steady).map(|standing| standing.alive)
    }
}
