//! Which sessions are alive.

use std::sync::Arc;

use hashlink::LruCache;

use crate::cel::Liveness;
use crate::event::{EXIT, Event};

pub const MAX_SESSIONS: usize = 10_000;

#[derive(Debug)]
pub struct Sessions(LruCache<Arc<str>, bool>);

impl Default for Sessions {
    fn default() -> Sessions {
        Sessions(LruCache::new(MAX_SESSIONS))
    }
}

impl Sessions {
    pub fn observe(&mut self, event: &Event) {
        self.0.insert(event.session.clone(), &*event.op != EXIT);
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
}

impl Liveness for Sessions {
    fn alive(&self, session: &str) -> Option<bool> {
        self.0.peek(session).copied()
    }
}
