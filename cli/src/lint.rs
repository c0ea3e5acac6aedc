use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use telltale_admission::ValidBundle;
use telltale_core::diagnostic::Diagnostic;
use telltale_lang::manifest::Manifest;

use crate::{BAD_INPUT, input, print, warn};

const MAX_FILE_BYTES: u64 = 16 << 20;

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
            match validate(path, &manifest) {
                Ok(bundle) if args.strict && warnings(&manifest, &bundle).next().is_some() => {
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

/// The one bundle in a file.
pub fn load(path: &Path) -> Result<ValidBundle> {
    let manifest = Manifest::parse(&read(path)?).map_err(|fault| refusal(path, fault))?;
    validate(path, &manifest)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let read = input::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut file);
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(file.len() as u64 <= MAX_FILE_BYTES, "{} is too large to be a bundle", path.display());
    Ok(file)
}

fn validate(path: &Path, manifest: &Manifest) -> Result<ValidBundle> {
    let bundle = ValidBundle::new(&manifest.name, &manifest.spec)
        .map_err(|faults| refusal(path, format!("bundle {:?} is refused:\n{faults}", manifest.name)))?;
    for warning in warnings(manifest, &bundle) {
        warn(&format!("warning: {}: {warning}", path.display()));
    }
    Ok(bundle)
}

fn warnings<'a>(manifest: &'a Manifest, bundle: &'a ValidBundle) -> impl Iterator<Item = &'a Diagnostic> {
    manifest.warnings.iter().chain(&bundle.compiled.warnings)
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    anyhow::anyhow!("{}: {why}", path.display())
}

fn contents(manifest: &Manifest, bundle: &ValidBundle) -> String {
    let checkers = manifest.spec["checkers"].as_array().into_iter().flatten();
    let examples: usize = checkers.filter_map(|checker| checker["examples"].as_array()).map(Vec::len).sum();
    format!("{} checker(s), {examples} example(s)", bundle.compiled.checkers.len())
}
