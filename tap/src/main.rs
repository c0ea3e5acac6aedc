//! The `telltale-tap` program.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Parser;
use telltale_tap::capture::Capture;
use telltale_tap::fault::Fault;
use telltale_tap::frames::socket_beside;
use telltale_tap::ports::Port;
use telltale_tap::service::Service;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// Reads the traffic on some ports, and sends its operations to a sidecar
#[derive(Parser)]
#[command(name = "telltale-tap", version)]
struct Config {
    /// The only ports that it can read. With a protocol, connections are followed before a sidecar asks for them
    #[arg(long, value_name = "PORT[=PROTOCOL],...", env = "TELLTALE_TAP_PORTS", required_unless_present = "wait")]
    ports: Option<String>,

    /// The sidecar's --socket
    #[arg(long, value_name = "PATH", env = "TELLTALE_SOCKET")]
    socket: PathBuf,

    /// Read only this interface, such as `lo` behind a mesh's proxy
    #[arg(long, value_name = "NAME", env = "TELLTALE_TAP_INTERFACE", default_value = "any")]
    interface: String,

    /// Names the data that this host's servers hold, in place of their address
    #[arg(long, value_name = "NAME", env = "TELLTALE_POD_NAME", default_value = "", hide_default_value = true)]
    pod_name: String,

    /// The startup probe: waits briefly for the tap that is starting, and succeeds either way
    #[arg(long, hide = true)]
    wait: bool,
}

fn main() -> io::Result<()> {
    let config = Config::parse();
    if config.wait {
        wait_for_start(&config.socket);
        return Ok(());
    }
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(io::stderr).init();
    // Capabilities belong to a thread, so they are dropped before there is a second one.
    let capture = open(&config);
    let is_deserted = capture.as_ref().is_ok_and(Capture::is_deserted);
    let stop = stop_at_signal()?;
    let is_first = File::create_new(marker(&config.socket)).is_ok();
    let socket = socket_beside(&config.socket);
    Service::new(capture, is_first && is_deserted, || UnixStream::connect(&socket)).run(&stop);
    Ok(())
}

/// A tap that exits keeps its pod from starting, so a bad port is a fault to report.
fn open(config: &Config) -> Result<Capture, Fault> {
    let ports = config.ports.iter().flat_map(|text| text.split(',')).filter(|port| !port.trim().is_empty());
    let ports: Result<Vec<Port>, _> = ports.map(str::parse).collect();
    Capture::open(&ports.map_err(|cause| Fault::Other(cause.to_string()))?, &config.interface, &config.pod_name)
}

fn stop_at_signal() -> io::Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let catch = |kind| runtime.block_on(async { signal(kind) });
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    let stop = Arc::new(AtomicBool::new(false));
    let flag = stop.clone();
    std::thread::Builder::new().spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
        flag.store(true, Ordering::Relaxed);
    })?;
    Ok(stop)
}

/// A file which says that the application may be running. Its folder lasts as long as the pod.
fn marker(socket: &Path) -> PathBuf {
    socket_beside(socket).with_added_extension("started")
}

/// Gives up after two seconds, and the application then starts unseen.
fn wait_for_start(socket: &Path) {
    let marker = marker(socket);
    for _ in 0..100 {
        if marker.exists() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    drop(File::create_new(marker));
}
