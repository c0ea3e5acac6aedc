use std::path::PathBuf;

use anyhow::Result;
use telltale_admission::ValidBundle;
use telltale_lang::manifest::Manifest;

use crate::input::bundle::{read, refusal, validate, warnings};
use crate::output::{BAD_INPUT, print, warn};

/// Compile bundles, and run their examples
///
/// Exits 2 if a bundle would be refused by the cluster, or with --strict if it has a warning; else 0.
#[derive(clap::Args)]
pub struct Args {
    /// CheckerBundle manifests; `-` is standard input
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,
    /// Exit 2 on warnings too
    #[arg(long)]
    strict: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let mut status = 0;
    let mut refuse = |error: anyhow::Error| {
        warn(&format!("error: {error:#}"));
        status = BAD_INPUT;
    };
    for path in &args.bundles {
        let manifests = read(path).and_then(|file| Manifest::parse_all(&file).map_err(|fault| refusal(path, fault)));
        for manifest in manifests.map_err(&mut refuse).unwrap_or_default() {
            let validated = validate(path, &manifest);
            let live: Vec<_> = validated.iter().flat_map(ValidBundle::live_warnings).collect();
            for warning in &live {
                warn(&format!("warning: {}: {warning}", path.display()));
            }
            match validated {
                Ok(bundle) if args.strict && warnings(&manifest, &bundle).chain(&live).next().is_some() => {
                    refuse(refusal(path, format!("bundle {:?} has warnings, and --strict allows none", manifest.name)))
                }
                Ok(bundle) => {
                    print(&format!("{}: {} is valid: {}", path.display(), manifest.name, contents(&manifest, &bundle)))?
                }
                Err(error) => refuse(error),
            }
        }
    }
    Ok(status)
}

fn contents(manifest: &Manifest, bundle: &ValidBundle) -> String {
    let checkers = manifest.spec["checkers"].as_array().into_iter().flatten();
    let examples: usize = checkers.filter_map(|checker| checker["examples"].as_array()).map(Vec::len).sum();
    format!("{} checker(s), {examples} example(s)", bundle.compiled.checkers.len())
}
