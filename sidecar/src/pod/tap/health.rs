//! Says why a Wire source is not read well, from what the tap has sent or failed to send.

use std::collections::BTreeMap;
use std::time::Duration;

use telltale_core::time::Time;
use telltale_protocol::{TapCause, TapTrouble};
use telltale_tap::fault::Fault;
use telltale_tap::frames::{Health, Loss};

/// A tap that starts, or that a busy node holds up, can be silent for this long.
const SILENCE: Duration = Duration::from_secs(5);
/// How long a gap's cause is reported.
const REMEMBERED: Duration = Duration::from_secs(60);
const MAX_NAMED_PORTS: usize = 20;

pub struct TapHealth {
    /// `None` while no tap is connected.
    pub latest: Option<Health>,
    /// The last vouch, or else when a tap was first wanted.
    pub heard: Time,
    /// The last gap, by port and cause.
    pub losses: BTreeMap<(u16, Loss), Time>,
}

impl TapHealth {
    pub fn new(now: Time) -> TapHealth {
        TapHealth { latest: None, heard: now, losses: BTreeMap::new() }
    }

    /// `is_refused` says that the tap has answered, and does not decode this port as the source asks.
    pub fn trouble(&self, port: u16, is_refused: bool, now: Time) -> Option<TapTrouble> {
        let (cause, message) = self.cause(port, is_refused, now)?;
        Some(TapTrouble { port, cause, message })
    }

    fn cause(&self, port: u16, is_refused: bool, now: Time) -> Option<(TapCause, String)> {
        let is_silent = self.heard + SILENCE < now;
        let Some(health) = &self.latest else {
            return is_silent.then(|| (TapCause::Absent, "no tap is connected to the sidecar".into()));
        };
        let losses = self.losses.iter().filter(|((own, _), at)| *own == port && now < **at + REMEMBERED);
        let loss = losses.map(|((_, loss), _)| *loss).find(|loss| *loss != Loss::Sweep);
        Some(if let Some(fault) = &health.fault {
            let cause = if *fault == Fault::NoCapability { TapCause::NoCapability } else { TapCause::CannotCapture };
            (cause, fault.to_string())
        } else if !health.allowed.contains(&port) {
            let message = format!("the tap was started without port {port}; allow that port, and start it again");
            (TapCause::PortNotAllowed, message)
        } else if is_refused {
            let why = "another bundle reads it as another protocol, or its descriptors are not valid";
            (TapCause::WrongProtocol, format!("the tap does not decode port {port}: {why}"))
        } else if is_silent {
            (TapCause::Stalled, "the tap has stopped vouching; it may be frozen, or short of CPU".into())
        } else if let Some(loss) = loss {
            let cause = match loss {
                Loss::Encrypted => TapCause::Encrypted,
                Loss::WrongProtocol => TapCause::WrongProtocol,
                Loss::OldConnection => TapCause::OldConnections,
                _ => TapCause::Losing,
            };
            (cause, format!("on port {port}, {loss}"))
        } else if health.active.contains(&port) {
            return None;
        } else if health.listening.contains(&port) {
            (TapCause::NoTraffic, format!("port {port} has had no traffic"))
        } else {
            let others: Vec<_> = health.listening.iter().take(MAX_NAMED_PORTS).map(u16::to_string).collect();
            let others = if others.is_empty() { "none".into() } else { others.join(", ") };
            let message = format!("port {port} has had no traffic, and nothing listens on it; ports that do: {others}");
            (TapCause::NotListening, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_thing_to_mend_is_named() {
        let at = |seconds| Time(0) + Duration::from_secs(seconds);
        let mut tap = TapHealth::new(at(0));
        let cause = |tap: &TapHealth, port, now| tap.trouble(port, false, at(now)).map(|trouble| trouble.cause);
        assert_eq!([cause(&tap, 1, 5), cause(&tap, 1, 6)], [None, Some(TapCause::Absent)]);
        tap.latest = Some(Health { fault: Some(Fault::NoCapability), ..Health::default() });
        assert_eq!(cause(&tap, 1, 6), Some(TapCause::NoCapability));
        let (allowed, active, listening) = ([1, 2, 3].into(), [1].into(), [1, 2, 8080].into());
        tap.latest = Some(Health { allowed, active, listening, ..Health::default() });
        let by_port = [1, 2, 3, 4].map(|port| cause(&tap, port, 1));
        let expected = [TapCause::NoTraffic, TapCause::NotListening, TapCause::PortNotAllowed];
        assert_eq!((by_port[0], &by_port[1..]), (None, &expected.map(Some)[..]));
        assert!(tap.trouble(3, false, at(1)).unwrap().message.ends_with("1, 2, 8080"));
        assert_eq!(cause(&tap, 1, 6), Some(TapCause::Stalled));
        tap.heard = at(100);
        tap.losses = [((1, Loss::Sweep), at(50)), ((1, Loss::QueueFull), at(10)), ((1, Loss::Encrypted), at(1))].into();
        let in_turn = [60, 65, 75].map(|now| cause(&tap, 1, now));
        assert_eq!(in_turn, [Some(TapCause::Encrypted), Some(TapCause::Losing), None]);
    }
}
