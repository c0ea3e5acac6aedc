use clap::Parser;
use telltale_operator::Config;
use tracing_subscriber::EnvFilter;

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let config = Config::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    // kube logs the whole of an object that it cannot read, which may be a Finding. The error still reaches our log.
    let filter = filter.add_directive("kube_client::client=error".parse()?);
    tracing_subscriber::fmt().with_env_filter(filter).with_target(false).init();
    // A panic's message may quote the text that was being worked on.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a bug in Telltale caused a panic");
    }));
    telltale_operator::run(config).await
}
