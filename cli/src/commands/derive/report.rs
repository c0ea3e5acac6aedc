//! What `derive` kept, and what it dropped and why.

use telltale_core::text::{printable, shorten};
use telltale_infer::{DerivationReport, ValidationStep};

const SHOWN_DROPPED: usize = 100;

pub fn text(report: &DerivationReport) -> String {
    let DerivationReport { learned_from, held_out, kept, dropped, .. } = report;
    let mut lines = vec![format!(
        "Learned from {} operations in {} test(s), and held out {} in {}.",
        learned_from.operations, learned_from.tests, held_out.operations, held_out.tests
    )];
    if held_out.operations == 0 {
        lines.push("note: too little to hold any out, so no checker has met other events; see --validate".into());
    }
    if report.searched < learned_from.operations * 9 / 10 {
        lines.push(format!("note: the search looked at {} of them; validation used all", report.searched));
    }
    if report.is_cut_short {
        lines.push("note: the search for shadow state ran out of its budget".into());
    }
    lines.extend((!dropped.is_empty()).then(|| "\nDropped:".into()));
    for each in dropped.iter().take(SHOWN_DROPPED) {
        lines.push(format!("  {}: {}", each.name, printable(&shorten(each.error.reason.clone(), 300))));
    }
    if dropped.len() > SHOWN_DROPPED {
        lines.push(format!("  and {} more, which --output json lists", dropped.len() - SHOWN_DROPPED));
    }
    lines.extend((!kept.is_empty()).then(|| format!("\nKept:\n  {:>7} {:>5}  CHECKER", "CHECKS", "TESTS")));
    for each in kept {
        let asserted = if each.asserted { " (asserted)" } else { "" };
        lines.push(format!("  {:>7} {:>5}  {}{asserted}", each.checks, each.sources.len(), each.name));
    }
    let mut left = kept.len() + dropped.len();
    lines.push(format!("\n{left:>5} candidates"));
    for (stage, what) in [
        (ValidationStep::Compile, "compile with no warning"),
        (ValidationStep::OwnTests, "pass their own tests"),
        (ValidationStep::OtherTests, "raise nothing in the held-out tests"),
        (ValidationStep::Mutants, "catch a mutant"),
        (ValidationStep::Capacity, "are in the bundle"),
    ] {
        left -= dropped.iter().filter(|each| each.error.stage == stage).count();
        lines.push(format!("{left:>5} {what}"));
    }
    if kept.is_empty() {
        lines.push("error: no checker was derived; a pattern must show several times, with different values".into());
    }
    lines.join("\n")
}
