//! How long a silence may be before it means that events have stopped.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{Gate, UsualSilence};

use super::MIN_GRACE_PERIOD;
use crate::words::elapsed;

/// Events have stopped when a silence is this many times the usual one.
pub const SILENCE_FACTOR: u32 = 3;
const USUAL_SILENCE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn limit(usual: Option<&UsualSilence>, gate: &Gate) -> Duration {
    let usual = Duration::from_secs(usual.map_or(0, |usual| usual.seconds));
    gate.quiet_period.max(MIN_GRACE_PERIOD).max(usual.saturating_mul(SILENCE_FACTOR))
}

/// Keeps the longest silence of the last week.
pub fn learn(usual: &mut Option<UsualSilence>, silence: Duration, now: Timestamp) {
    let seconds = silence.as_secs();
    if usual.as_ref().is_none_or(|known| known.seconds <= seconds || elapsed(&known.at, now) > USUAL_SILENCE_LIFETIME) {
        *usual = Some(UsualSilence { seconds, at: Time(now) });
    }
}
