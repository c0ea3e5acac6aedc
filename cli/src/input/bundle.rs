//! Reads and validates bundle manifests.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use telltale_admission::ValidBundle;
use telltale_core::diagnostic::Diagnostic;
use telltale_lang::manifest::Manifest;

use crate::output::warn;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The one bundle in a file.
pub fn load(path: &Path) -> Result<ValidBundle> {
    let manifest = Manifest::parse(&read(path)?).map_err(|fault| refusal(path, fault))?;
    validate(path, &manifest)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let read = super::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut file);
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(file.len() as u64 <= MAX_FILE_BYTES, "{} is too large to be a bundle", path.display());
    Ok(file)
}

pub fn validate(path: &Path, manifest: &Manifest) -> Result<ValidBundle> {
    let bundle = ValidBundle::new(&manifest.name, &manifest.spec)
        .map_err(|faults| refusal(path, format!("bundle {:?} is refused:\n{faults}", manifest.name)))?;
    for warning in warnings(manifest, &bundle) {
        warn(&format!("warning: {}: {warning}", path.display()));
    }
    Ok(bundle)
}

pub fn warnings<'a>(manifest: &'a Manifest, bundle: &'a ValidBundle) -> impl Iterator<Item = &'a Diagnostic> {
    manifest.warnings.iter().chain(&bundle.compiled.warnings)
}

pub fn refusal(path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    anyhow::anyhow!("{}: {why}", path.display())
}
