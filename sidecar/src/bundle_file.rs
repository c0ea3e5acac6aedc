//! Checkers from a file, for a sidecar that runs alone.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use telltale_core::spec::Mode;
use telltale_engine::Bundle;
use telltale_lang::manifest::Manifest;
use telltale_sources::RedactionKey;
use tracing::{error, warn};

use crate::clock;
use crate::duty::Duty;
use crate::inbox::{Inbox, Message};
use crate::metrics::Metrics;

const POLL: Duration = Duration::from_secs(1);

pub struct BundleFile {
    path: PathBuf,
    /// As last read. `None` if it could not be.
    contents: Option<Vec<u8>>,
    key: RedactionKey,
    inbox: Arc<Inbox>,
    metrics: Arc<Metrics>,
}

impl BundleFile {
    pub fn load(path: &Path, inbox: Arc<Inbox>, metrics: Arc<Metrics>) -> Result<BundleFile> {
        let contents = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let duties = duties(&contents).with_context(|| format!("{} is refused", path.display()))?;
        let file = BundleFile {
            path: path.into(),
            contents: Some(contents),
            key: RedactionKey::new(&rand::random::<[u8; 32]>()),
            inbox,
            metrics,
        };
        file.serve(duties);
        Ok(file)
    }

    /// Compares contents, which also sees a ConfigMap's symlink being swapped.
    pub async fn follow(mut self) {
        loop {
            tokio::time::sleep(POLL).await;
            let contents = tokio::fs::read(&self.path).await;
            if contents.as_ref().ok() == self.contents.as_ref() {
                continue;
            }
            self.contents = contents.as_ref().ok().cloned();
            match tokio::task::spawn_blocking(move || duties(&contents?))
                .await
                .unwrap_or_else(|error| Err(error.into()))
            {
                Ok(duties) => self.serve(duties),
                Err(cause) => {
                    self.metrics.current.set(0);
                    error!("{} is refused, and the last valid bundle keeps running: {cause:#}", self.path.display());
                }
            }
        }
    }

    fn serve(&self, duties: Vec<Duty>) {
        self.inbox.send(Message::Duties { duties, relayed: Vec::new(), key: self.key.clone(), at: clock::now() });
        self.metrics.current.set(1);
    }
}

fn duties(file: &[u8]) -> Result<Vec<Duty>> {
    let manifest = Manifest::parse(file).map_err(telltale_core::diagnostic::Diagnostics::from)?;
    let bundle = Bundle::compile(&manifest.spec)?;
    bundle.warnings.iter().for_each(|warning| warn!("{warning}"));
    let duties = bundle.checkers.iter().map(|checker| {
        let revision = bundle.revision(checker);
        Duty {
            id: format!("{}/{revision}", checker.name()),
            bundle: manifest.name.clone(),
            bundle_namespace: manifest.namespace.clone().unwrap_or("default".into()),
            revision,
            mode: Mode::Alerting,
            canary: None,
            checker: checker.clone(),
        }
    });
    Ok(duties.collect())
}
