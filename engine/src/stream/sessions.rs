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

    /// A late event does not show that its session is still there. A late exit may or may not be its last word.
    pub fn observe_late(&mut self, event: &Event) {
        if &*event.op == EXIT {
            self.0.remove(&event.session);
        }
    }
}

impl Liveness for Sessions {
    fn alive(&self, session: &str) -> Option<bool> {
        self.0.peek(session).copied()
    }
}
