//! `telltale record`: runs a command with a receiver, and keeps one trace for each test that it marks.
//!
//! Lines go to a spool as they come, and a [`RunLog`](run_log::RunLog) notes what each is. They are attributed to tests
//! at the end, since a process may report an operation after another has said that its test is over.

mod attribute;
mod command;
mod folder;
mod line;
mod recorder;
mod run_log;
mod spoil;
mod summary;
mod tap;

use std::ffi::OsString;
use std::fs::Permissions;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use telltale_core::text::printable;
use telltale_receive::http::HttpSource;
use telltale_receive::socket::SocketSource;
use telltale_receive::{MemoryLimits, Shutdown, Source};
use telltale_tap::ports::Port;
use tempfile::TempDir;

use self::command::Signals;
use self::folder::TraceFolder;
use self::recorder::Recorder;
use self::tap::RunningTap;
use crate::output::warn;

const OTLP_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
/// A socket's whole path has about 100 bytes.
const MAX_TEMP_DIR_BYTES: usize = 70;

/// Run a test suite, and keep the events of each test
///
/// The command finds a receiver at $TELLTALE_SOCKET and $TELLTALE_ENDPOINT, and at $OTEL_EXPORTER_OTLP_ENDPOINT unless
/// that is set. Its exit status is passed on.
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder, for one trace per test
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Also record the traffic on this port: Redis, Etcd, ZooKeeper or NATS. It needs NET_RAW, and may be repeated
    #[arg(long, value_name = "PORT[=PROTOCOL]", value_parser = tap::parse_port)]
    tap: Vec<Port>,
    /// The interface that --tap reads, or `any`
    #[arg(long, value_name = "NAME", default_value = "any", requires = "tap")]
    tap_interface: String,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let signals = runtime.block_on(async { Signals::catch() })?;
    let mut folder = TraceFolder::claim(&args.out)?;
    let recorder = Arc::new(Recorder::new(folder.spool()?));
    let Some(status) = runtime.block_on(receive(args, &recorder, signals))? else { return Ok(command::NOT_RUN) };
    let log = recorder.finish().with_context(|| format!("cannot write to {}", args.out.display()))?;
    // A test's name goes into bundles and to models, and the command's arguments may hold secrets.
    let program = args.command.first().and_then(|program| Path::new(program).file_name()).unwrap_or_default();
    let recording = log.attribute_events(&program.to_string_lossy(), status == 0);
    folder.write(&recording)?;
    warn(&summary::text(&recording, &printable(&args.out.display().to_string())));
    Ok(status)
}

/// Runs the command with sources to send to. Gives its exit status, if it could be run.
async fn receive(args: &Args, recorder: &Arc<Recorder>, signals: Signals) -> Result<Option<u8>> {
    let socket_folder = private_folder()?;
    let path = socket_folder.path().join("events");
    let limits = MemoryLimits::lossless();
    let socket = SocketSource::bind(&path, limits.clone())?;
    let http = HttpSource::bind((Ipv4Addr::LOCALHOST, 0).into(), limits).await?;
    let mut environment = vec![
        ("TELLTALE_SOCKET", path.into_os_string()),
        ("TELLTALE_ENDPOINT", http.url()?.into()),
        ("TELLTALE_RECORD", "1".into()),
    ];
    // To OpenTelemetry, an empty variable is not set.
    if std::env::var_os(OTLP_ENDPOINT).is_none_or(|endpoint| endpoint.is_empty()) {
        environment.push((OTLP_ENDPOINT, http.url()?.into()));
    }
    let (shutdown, request_shutdown) = Shutdown::new();
    let socket = tokio::spawn(socket.run(recorder.clone(), shutdown.clone()));
    let http = tokio::spawn(http.run(recorder.clone(), shutdown));
    let start_tap = || RunningTap::start(args.tap.clone(), args.tap_interface.clone(), recorder.clone());
    let tap = (!args.tap.is_empty()).then(start_tap).transpose()?;
    let status = command::run(&args.command, environment, signals).await?;
    tap.map(RunningTap::finish).transpose()?;
    request_shutdown();
    socket.await?;
    http.await?;
    Ok(status)
}

/// A folder for the socket, which other users cannot enter.
fn private_folder() -> Result<TempDir> {
    let parent = Some(std::env::temp_dir()).filter(|parent| parent.as_os_str().len() <= MAX_TEMP_DIR_BYTES);
    let parent = std::path::absolute(parent.unwrap_or_else(|| "/tmp".into()))?;
    let folder =
        tempfile::Builder::new().prefix("telltale-").permissions(Permissions::from_mode(0o700)).tempdir_in(&parent);
    folder.with_context(|| format!("cannot make a folder for the socket in {}", parent.display()))
}
