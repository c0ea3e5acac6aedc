//! Which keys, paths or streams are checked: `--prefix` and `--exclude`, as CEL.

use anyhow::{Result, ensure};

pub struct Prefixes {
    /// With none, the bundle keeps its own.
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

impl Prefixes {
    pub fn validate(&self, are_paths: bool) -> Result<()> {
        for (flag, starts) in [("--prefix", &self.included), ("--exclude", &self.excluded)] {
            let fits = |start: &String| !are_paths || start.is_empty() || start.starts_with('/');
            ensure!(starts.iter().all(fits), "{flag} must begin with /, as paths do");
        }
        let everything = [String::from(if are_paths { "/" } else { "" })];
        for start in self.included.iter().chain(&everything) {
            let is_excluded = self.excluded.iter().any(|excluded| start.starts_with(excluded.as_str()));
            ensure!(!is_excluded, "--exclude leaves nothing that begins with {start:?}");
        }
        Ok(())
    }

    /// The params that are to be set, each with its CEL.
    pub fn params(&self) -> impl Iterator<Item = (&'static str, String)> {
        [("prefix", &self.included), ("exclude", &self.excluded)].into_iter().filter_map(|(name, starts)| {
            Some(match starts.as_slice() {
                [] => return None,
                [only] => (name, cel_string(only)),
                _ => (name, cel_list(starts)),
            })
        })
    }

    /// A test of `subject`, for a source, which cannot read params.
    pub fn condition(&self, subject: &str) -> String {
        let begins_with = |starts: &[String]| match starts {
            [only] => format!("{subject}.startsWith({})", cel_string(only)),
            _ => format!("{}.exists(p, {subject}.startsWith(p))", cel_list(starts)),
        };
        match self.excluded.as_slice() {
            [] => begins_with(&self.included),
            excluded => format!("{} && !{}", begins_with(&self.included), begins_with(excluded)),
        }
    }
}

fn cel_list(texts: &[String]) -> String {
    format!("[{}]", texts.iter().map(|text| cel_string(text)).collect::<Vec<_>>().join(", "))
}

/// Helm would take two braces for a template.
fn cel_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('{', r"\x7b"))
}
