use anyhow::{Result, ensure};
use telltale_crds::Gate;
use telltale_rollout::gate::{Decision, Trial, assess};
use telltale_rollout::words::rate;

use crate::output::{Output, print};

/// Ask whether a record of checks would pass the promotion gate
///
/// Exits 0 whatever the answer.
#[derive(clap::Args)]
pub struct Args {
    /// Checks that passed, were violated or hit an error
    #[arg(long, value_name = "N")]
    checks: u64,
    /// Those that count against the checker
    #[arg(long, value_name = "K")]
    false_positives: u64,
    /// The limit on false positives per check, such as 0.0001
    #[arg(long, value_name = "R", value_parser = fraction)]
    max_rate: f64,
    /// The confidence of the bounds
    #[arg(long, value_name = "C", value_parser = fraction, default_value_t = Gate::default().confidence)]
    confidence: f64,
    /// The format
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|x| *x > 0.0 && *x < 1.0).ok_or("it must be a number above 0 and under 1")
}

pub fn run(args: &Args) -> Result<u8> {
    ensure!(args.false_positives <= args.checks, "--false-positives cannot be more than --checks");
    let trial = Trial { checks: args.checks, false_positives: args.false_positives };
    let assessment = assess(trial, args.max_rate, args.confidence);
    let bounds = format!("the rate is between {} and {}", rate(assessment.lower_bound), rate(assessment.upper_bound));
    let limit = args.max_rate;
    let needed = assessment.checks_needed;
    print(&match (args.output, assessment.decision) {
        (Output::Json, _) => serde_json::to_string(&assessment)?,
        (Output::Text, Decision::Pass) => format!("pass: {bounds}, under the limit of {limit}"),
        (Output::Text, Decision::Wait) => {
            format!("wait: {bounds}; {needed} more clean checks would prove it under {limit}")
        }
        (Output::Text, Decision::Fail) => {
            format!("fail: {bounds}, over the limit of {limit}; it needs {needed} more clean checks")
        }
    })?;
    Ok(0)
}
