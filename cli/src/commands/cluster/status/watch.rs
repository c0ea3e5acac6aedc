//! `status --watch`. It lists again and again, so each picture is whole and an error leaves nothing to repair.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use telltale_view::status::State;

use super::{Args, as_list, draw, fetch};
use crate::cluster::Session;
use crate::cluster::lookup::Stored;
use crate::output::document::{Page, Tone, is_screen};
use crate::output::format::Format;
use crate::output::{remark, write};

const LEAST_PAUSE: Duration = Duration::from_secs(2);
const MOST_PAUSE: Duration = Duration::from_secs(15);

struct Watch<'a> {
    args: &'a Args,
    session: &'a Session<'a>,
    stored: Vec<Stored>,
    fetched_at: Timestamp,
    /// Why the last look failed.
    trouble: Option<String>,
    /// What was last printed, and when.
    printed: Option<(String, Timestamp)>,
}

pub fn run(args: &Args, session: &Session, stored: Vec<Stored>) -> Result<u8> {
    let mut watch = Watch { args, session, stored, fetched_at: Timestamp::now(), trouble: None, printed: None };
    let redraws = is_screen() && session.format() == Format::Text;
    if redraws {
        write("\x1b[2J")?;
    }
    let mut took = Duration::ZERO;
    while if redraws { watch.redraw()? } else { watch.print_change()? } {
        // A large or slow answer is asked for less often.
        std::thread::sleep(took.saturating_mul(5).clamp(LEAST_PAUSE, MOST_PAUSE));
        let began = Instant::now();
        let trouble = fetch(args, session).map(|stored| (watch.stored, watch.fetched_at) = (stored, Timestamp::now()));
        let trouble = trouble.err().map(|error| format!("{error:#}"));
        took = began.elapsed();
        if !redraws && trouble != watch.trouble {
            remark(
                &trouble.as_ref().map_or("The API answers again.".into(), |it| format!("warning: {it}; still trying")),
            );
        }
        watch.trouble = trouble;
    }
    Ok(0)
}

impl Watch<'_> {
    fn redraw(&self) -> Result<bool> {
        let at = self.fetched_at.strftime("%H:%M:%S UTC");
        let mut page = Page::from_iter([match &self.trouble {
            Some(trouble) => Tone::Bad.of(format!("STALE since {at}: {trouble}; still trying")),
            None => Tone::Faint.of(format!("As of {at}. Ctrl-C stops it.")),
        }]);
        page.append(draw(self.args, self.session, &self.stored, self.fetched_at)?);
        if let Some((columns, rows)) = terminal_size::terminal_size() {
            page.fit(columns.0.into(), rows.0.into());
        }
        // Writing over the last picture does not flicker, and leaves the terminal nothing to restore.
        Ok(write(&format!("\x1b[H{}\x1b[J", page.for_stdout().replace('\n', "\x1b[K\n")))?)
    }

    fn print_change(&mut self) -> Result<bool> {
        // Drawn as of the last time, since ages that have only grown are no change.
        if let Some((printed, at)) = &self.printed
            && self.text(*at)? == *printed
            && !self.has_a_state_ended_since(*at)
        {
            return Ok(true);
        }
        let (text, at) = (self.text(self.fetched_at)?, self.fetched_at);
        let heading = match self.session.format() {
            Format::Text => format!("--- {at:.0}\n"),
            Format::Yaml => "---\n".into(),
            Format::Json => String::new(),
        };
        let is_read = write(&(heading + &text))?;
        self.printed = Some((text, at));
        Ok(is_read)
    }

    fn has_a_state_ended_since(&self, then: Timestamp) -> bool {
        let mut bundles = self.stored.iter().flat_map(Stored::parse);
        self.session.format() == Format::Text && bundles.any(|it| State::changes_between(&it, then, self.fetched_at))
    }

    fn text(&self, now: Timestamp) -> Result<String> {
        match self.session.format() {
            Format::Text => Ok(draw(self.args, self.session, &self.stored, now)?.render(false)),
            format => format.encode(&as_list(&self.stored)),
        }
    }
}
