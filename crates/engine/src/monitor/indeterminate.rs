//! Tracks operations that were lost, and may yet take effect.

use std::time::Duration;

use telltale_core::event::Event;
use telltale_core::gap::Gap;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_lang::checker::Timing;

#[derive(Debug, Default)]
pub struct IndeterminateOps {
    /// Until when such an operation may take effect on any key.
    pub anywhere: Option<Time>,
    last_loss: Option<Time>,
    last_time_out: Option<Time>,
}

impl IndeterminateOps {
    pub fn extend(&mut self, until: Option<Time>) {
        self.anywhere = self.anywhere.max(until);
    }

    pub fn note_gap(&mut self, now: Time, gap: Gap, timing: &Timing) {
        if gap == Gap::Crash {
            self.extend(Some(now + timing.max_duration));
        }
        if gap != Gap::Join {
            self.last_loss = Some(now);
            self.allow_for_time_outs(timing.max_unknown);
        }
    }

    /// Notes an event that is as good as lost, since it did not reach its key.
    pub fn note_missed(&mut self, event: &Event) {
        if event.outcome == Outcome::Unknown {
            self.last_time_out = self.last_time_out.max(Some(event.end));
        }
    }

    /// Notes a write that timed out. Returns the time of an earlier loss, if that now reaches further.
    pub fn note_time_out(&mut self, event: &Event, timing: &Timing) -> Option<Time> {
        // Telltale's own guess that an operation timed out says nothing about the service.
        if event.provenance.given_up {
            return None;
        }
        self.note_missed(event);
        self.allow_for_time_outs(timing.max_unknown)
    }

    /// If writes timed out around a loss, the lost events may include a timed-out write.
    fn allow_for_time_outs(&mut self, max_unknown: Duration) -> Option<Time> {
        let (loss, time_out) = self.last_loss.zip(self.last_time_out)?;
        let until = Some(loss + max_unknown).filter(|until| time_out <= *until && loss <= time_out + max_unknown);
        if until <= self.anywhere {
            return None;
        }
        self.anywhere = until;
        Some(loss)
    }
}
