//! kubectl's flags, and the connection that they describe.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kube::Config;
use kube::config::Kubeconfig;
use telltale_core::text::is_dns_label;
use telltale_core::time::parse_duration;

use super::api::ClusterApi;
use super::lookup::suggestion;
use crate::output::format::Format;

#[derive(clap::Args)]
#[command(next_help_heading = "As in kubectl")]
pub struct Flags {
    /// The default is the context's
    #[arg(short, long, value_parser = namespace, overrides_with = "namespace")]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// The format
    #[arg(short, long, value_enum, default_value_t, overrides_with = "output")]
    pub output: Format,
    /// The kubeconfig's context to use
    #[arg(long, overrides_with = "context")]
    pub context: Option<String>,
    /// The default is $KUBECONFIG, or else ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// Act as a member of this group; it can be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
    /// How long to wait for each answer; 0 is for ever
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    request_timeout: Duration,
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("it must be at most 63 lower-case letters, digits and `-`")
}

/// As in kubectl, a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    text.parse().map(Duration::from_secs).or_else(|_| parse_duration(text))
}

impl Flags {
    /// The flags that a suggested command must repeat, or it would go to another cluster.
    pub fn to_repeat(&self) -> Vec<(&'static str, String)> {
        let file = self.kubeconfig.iter().map(|path| ("--kubeconfig", path.display().to_string()));
        let named =
            [("--context", self.context.as_slice()), ("--as", self.user.as_slice()), ("--as-group", &self.groups)];
        let named = named.into_iter().flat_map(|(flag, values)| values.iter().map(move |value| (flag, value.clone())));
        file.chain(named).collect()
    }

    pub fn connect(&self, context: Option<&str>) -> Result<ClusterApi> {
        // Installing fails only if an earlier connection has installed the provider.
        drop(Arc::unwrap_or_clone(telltale_protocol::tls_provider()).install_default());
        // A worker thread keeps the connection alive while a command sleeps between polls.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut config = runtime.block_on(self.config(context))?;
        if self.user.is_some() {
            config.auth_info.impersonate.clone_from(&self.user);
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        // kube's own retries take minutes, and print nothing meanwhile.
        config.default_retry = false;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = runtime.block_on(async { telltale_connect::client(config) });
        let client = client.map_err(|cause| anyhow!("cannot connect to {server}: {}", first_line(&cause)))?;
        let timeout = if self.request_timeout.is_zero() { Duration::MAX } else { self.request_timeout };
        Ok(ClusterApi { namespace, server, client, timeout, runtime })
    }

    async fn config(&self, context: Option<&str>) -> Result<Config> {
        let Some(kubeconfig) = self.read()? else {
            let in_pod = Config::incluster().ok().filter(|_| context.is_none());
            return in_pod.context("there is no kubeconfig; name one with --kubeconfig or KUBECONFIG");
        };
        let known = || kubeconfig.contexts.iter().map(|context| context.name.as_str());
        match context.or(kubeconfig.current_context.as_deref()).filter(|name| !name.is_empty()) {
            None => bail!("the kubeconfig has no current context; name one with --context"),
            Some(name) if !known().any(|known| known == name) => {
                bail!("the kubeconfig has no context `{name}`{}", suggestion(name, known()))
            }
            Some(_) => {}
        }
        let config = telltale_connect::config(kubeconfig, context).await;
        config.map_err(|cause| anyhow!("cannot use the kubeconfig: {}", first_line(&cause)))
    }

    /// As in kubectl, files that KUBECONFIG lists need not exist.
    fn read(&self) -> Result<Option<Kubeconfig>> {
        let mut paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
        };
        paths.retain(|path| path.exists());
        let mut merged = None::<Kubeconfig>;
        for path in self.kubeconfig.clone().map_or(paths, |path| vec![path]) {
            let next = Kubeconfig::read_from(&path).and_then(|next| merged.take().unwrap_or_default().merge(next));
            merged = Some(next.map_err(|cause| anyhow!("cannot use {}: {}", path.display(), first_line(&cause)))?);
        }
        Ok(merged)
    }
}

/// The rest of a YAML error quotes the file, which holds credentials.
fn first_line(error: &dyn std::error::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}
