//! `status --watch`. It polls, so each snapshot is complete and an error leaves nothing to repair.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use telltale_view::status::CheckerState;

use super::{Args, as_list, draw, fetch};
use crate::cluster::ClusterContext;
use crate::cluster::lookup::BundleObjects;
use crate::output::document::{Document, Rendered, Style, is_ansi_terminal};
use crate::output::format::Format;
use crate::output::{warn_escaped, write};

const MAX_POLL_INTERVAL: Duration = Duration::from_secs(15);

struct Watch<'a> {
    args: &'a Args,
    cluster: &'a ClusterContext<'a>,
    stored: Vec<BundleObjects>,
    fetched_at: Timestamp,
    /// Why the last poll failed.
    last_error: Option<String>,
    /// What was last printed, and when.
    printed: Option<(String, Timestamp)>,
}

pub fn run(args: &Args, cluster: &ClusterContext, stored: Vec<BundleObjects>) -> Result<u8> {
    let mut watch = Watch { args, cluster, stored, fetched_at: Timestamp::now(), last_error: None, printed: None };
    let redraws = is_ansi_terminal() && cluster.format() == Format::Text;
    if redraws {
        write(&Rendered::clear_screen())?;
    }
    let mut took = Duration::ZERO;
    while if redraws { watch.redraw()? } else { watch.print_change()? } {
        // A large or slow answer is asked for less often.
        std::thread::sleep(took.saturating_mul(5).min(MAX_POLL_INTERVAL).max(args.poll_interval));
        let began = Instant::now();
        let last_error = match fetch(args, cluster) {
            Ok(stored) => {
                watch.stored = stored;
                watch.fetched_at = Timestamp::now();
                None
            }
            Err(error) => Some(format!("{error:#}")),
        };
        took = began.elapsed();
        if !redraws && last_error != watch.last_error {
            warn_escaped(
                &last_error
                    .as_ref()
                    .map_or("The API answers again.".into(), |it| format!("warning: {it}; still trying")),
            );
        }
        watch.last_error = last_error;
    }
    Ok(0)
}

impl Watch<'_> {
    fn redraw(&self) -> Result<bool> {
        let at = self.fetched_at.strftime("%H:%M:%S UTC");
        let mut document = Document::from_iter([match &self.last_error {
            Some(last_error) => Style::Error.of(format!("STALE since {at}: {last_error}; still trying")),
            None => Style::Dim.of(format!("As of {at}. Ctrl-C stops it.")),
        }]);
        document.append(draw(self.args, self.cluster, &self.stored, self.fetched_at)?);
        if let Some((columns, rows)) = terminal_size::terminal_size() {
            document.fit(columns.0.into(), rows.0.into());
        }
        Ok(write(&document.over_last_frame())?)
    }

    fn print_change(&mut self) -> Result<bool> {
        // Drawn as of the last time, since ages that have only grown are no change.
        if let Some((printed, at)) = &self.printed
            && self.text(*at)? == *printed
            && !self.has_a_state_ended_since(*at)
        {
            return Ok(true);
        }
        let text = self.text(self.fetched_at)?;
        let at = self.fetched_at;
        let heading = match self.cluster.format() {
            Format::Text => format!("--- {at:.0}\n"),
            Format::Yaml => "---\n".into(),
            Format::Json => String::new(),
        };
        let is_read = write(&(heading + &text))?;
        self.printed = Some((text, at));
        Ok(is_read)
    }

    fn has_a_state_ended_since(&self, then: Timestamp) -> bool {
        let mut bundles = self.stored.iter().flat_map(BundleObjects::parse);
        self.cluster.format() == Format::Text
            && bundles.any(|it| CheckerState::changes_between(&it, then, self.fetched_at))
    }

    fn text(&self, now: Timestamp) -> Result<String> {
        match self.cluster.format() {
            Format::Text => Ok(draw(self.args, self.cluster, &self.stored, now)?.render(false)),
            format => format.encode(&as_list(&self.stored)),
        }
    }
}
