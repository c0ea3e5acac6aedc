//! Finds a test's source. A trace names the file, so nothing outside the folder of tests is ever read for it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use telltale_infer::Test;
use telltale_infer::model::excerpt;

const MAX_FILE_BYTES: u64 = 4 << 20;

pub struct TestSources {
    folder: PathBuf,
}

impl TestSources {
    pub fn new(folder: &Path) -> Result<TestSources> {
        let real = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        ensure!(real.is_dir(), "--tests: {} is not a folder", folder.display());
        Ok(TestSources { folder: real })
    }

    pub fn of(&self, test: &Test) -> Option<String> {
        let mut bytes = Vec::new();
        File::open(self.find(test)?).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        Some(excerpt(&String::from_utf8_lossy(&bytes), test.line)).filter(|source| !source.trim().is_empty())
    }

    /// The runner's path begins at its own root, which may lie above the folder. The longest ending that fits is taken.
    fn find(&self, test: &Test) -> Option<PathBuf> {
        let parts: Vec<_> = Path::new(test.file.as_ref()?).components().collect();
        let endings = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
        let mut files = endings.filter_map(|ending| self.folder.join(ending).canonicalize().ok());
        files.find(|file| file.starts_with(&self.folder) && file.is_file())
    }
}
