//! What is said of a capture: what could not be read in it, why, and what to do.

use std::cmp::Reverse;

use telltale_wire::output::{Cause, Stop};

use super::capture::Capture;
use super::pieces::Contents;

const NAMED_PORTS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Error,
    Warning,
    Note,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Note => "note",
        }
    }
}

/// The worst come first.
pub fn remarks(capture: &Capture, contents: &Contents) -> Vec<(Level, String)> {
    let (playback, tap) = (&capture.playback, capture.playback.tap());
    let traffic = tap.traffic();
    let mut remarks = Vec::new();
    if let Some(fault) = capture.fault {
        let text = format!("{fault}, after packet {}; only the packets up to there were read", traffic.packets);
        remarks.push((Level::Error, text));
    }
    if traffic.watched.is_empty() {
        remarks.push((Level::Error, no_traffic(capture)));
    }
    // Without an event, what kept it from being read must not pass for a clean result.
    let blinding = if contents.events == 0 { Level::Error } else { Level::Warning };
    for (why, count) in &traffic.unreadable {
        remarks.push((blinding, format!("{count} packet(s) left gaps, since {why}")));
    }
    for (&(port, cause), count) in tap.causes() {
        let protocol = capture.ports.iter().find(|(own, _)| *own == port).map_or("", |(_, protocol)| protocol.name());
        let level = match cause {
            Cause::Sweep(_) | Cause::Stopped(Stop::Irrelevant(_)) => Level::Note,
            Cause::NoHandshake | Cause::MissingBytes => Level::Warning,
            _ => blinding,
        };
        remarks.push((level, format!("port {port}: {count} {}", describe(cause, protocol))));
    }
    for (&(port, what), count) in tap.skipped() {
        remarks.push((Level::Note, format!("port {port}: left out {what}: {count}")));
    }
    for (level, count, what) in [
        (Level::Warning, capture.unanswered, "request(s) with no reply could not be mapped, and left gaps"),
        (Level::Warning, playback.dropped, "packet(s) were dropped as it was taken, and left gaps; raise the buffer"),
        (
            Level::Warning,
            playback.disordered,
            "packet(s) are over a second out of order, and left gaps; use `reordercap`",
        ),
        (
            if contents.events == 0 { Level::Error } else { Level::Note },
            contents.ignored,
            "request(s) are taken by no source; see the bundle's `events.sources`",
        ),
    ] {
        remarks.extend((count > 0).then(|| (level, format!("{count} {what}"))));
    }
    remarks.sort_by_key(|(level, _)| *level);
    remarks
}

/// It follows a count.
fn describe(cause: Cause, protocol: &str) -> String {
    const FROM_THERE: &str = "so all that they carry from there is a gap";
    match cause {
        Cause::NoHandshake => "connection(s) were open before the capture began (they have no SYN), so all that they \
            carry is a gap; start the capture first, or make the clients reconnect"
            .into(),
        Cause::MissingBytes | Cause::LostPackets => {
            format!(
                "connection(s) have packets missing, {FROM_THERE}; raise the capture's buffer, as with `tcpdump -B`"
            )
        }
        Cause::CutPacket => format!(
            "connection(s) have packets that were cut short, {FROM_THERE}; capture whole packets, as with `tcpdump -s 0`"
        ),
        Cause::Overload => format!("connection(s) were given up to stay within the limits on memory, {FROM_THERE}"),
        Cause::Stopped(Stop::Encrypted) => "connection(s) are encrypted with TLS, so all that they carry is a gap; \
            capture behind whatever ends the TLS, or use a client library, which sees the operations"
            .into(),
        Cause::Stopped(stop @ Stop::Irrelevant(_)) => format!("connection(s) carry {stop}"),
        Cause::Stopped(stop) => format!("connection(s) could not be decoded as {protocol}, {FROM_THERE}: found {stop}"),
        Cause::Sweep(what) => format!("gap(s) for {what}"),
    }
}

fn no_traffic(capture: &Capture) -> String {
    let traffic = capture.playback.tap().traffic();
    let read: Vec<_> = capture.ports.iter().map(|(port, protocol)| format!("{port} ({})", protocol.name())).collect();
    let mut others: Vec<_> = traffic.unwatched.iter().collect();
    others.sort_by_key(|(_, count)| Reverse(**count));
    let others: Vec<_> = others.iter().take(NAMED_PORTS).map(|(port, _)| port.to_string()).collect();
    let hint = match &others[..] {
        [] => String::new(),
        [busiest, ..] => format!(
            "; there is some on port {}. To read that, give the bundle a source such as \
             {{name: wire, type: Wire, protocol: {}, port: {busiest}}}",
            others.join(", "),
            capture.ports.first().map_or("", |(_, protocol)| protocol.name()),
        ),
    };
    format!("none of its {} packet(s) has TCP data on port {}{hint}", traffic.packets, read.join(" or "))
}
