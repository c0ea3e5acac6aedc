//! Figures as people say them.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_core::text::{printable, shorten};
use telltale_crds::{Experience, RuleSpec};

pub fn elapsed(since: &Time, now: Timestamp) -> Duration {
    now.duration_since(since.0).try_into().unwrap_or_default()
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Rounded up to two digits.
pub fn about(number: u64) -> String {
    let step = 10u64.pow(number.max(1).ilog10().saturating_sub(1));
    grouped(number.div_ceil(step).saturating_mul(step))
}

pub fn span(seconds: f64) -> String {
    match seconds {
        ..90.0 => format!("{:.0} s", seconds.max(1.0)),
        90.0..5400.0 => format!("{:.0} min", seconds / 60.0),
        5400.0..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// With two digits, and no exponent.
pub fn rate(rate: f64) -> String {
    if rate == 0.0 {
        return "0".into();
    }
    let decimals = (1.0 - rate.log10().floor()).clamp(1.0, 20.0) as usize;
    format!("{rate:.decimals$}")
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub fn rule_name(rules: &[RuleSpec], index: usize) -> String {
    let name = rules.get(index).and_then(|rule| rule.name.as_deref());
    name.map_or(format!("rules[{index}]"), |name| format!("rule `{}`", shorten(printable(name), 100)))
}

/// Such as "75% of 240 mutants". `None` if none was tried.
pub fn mutants_caught(experience: &Experience) -> Option<String> {
    let Experience { mutants_tried: tried, mutants_caught: caught, .. } = *experience;
    let percent = caught.saturating_mul(100).checked_div(tried)?;
    let percent = if percent == 0 && caught > 0 { "under 1".into() } else { percent.to_string() };
    Some(format!("{percent}% of {}", counted(tried, "mutant")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        assert_eq!([about(7), about(30_123), about(1_000_000)], ["7", "31,000", "1,000,000"]);
        assert_eq!([span(0.2), span(720.0), span(1e6)], ["1 s", "12 min", "12 days"]);
        assert_eq!([rate(0.000_123), rate(0.5)], ["0.00012", "0.50"]);
    }
}
