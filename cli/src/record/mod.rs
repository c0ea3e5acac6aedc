//! `telltale record`: runs a command with a receiver, and keeps one trace for each test that it marks.
//!
//! Lines go to a spool as they come, and a [`Ledger`] notes what each is. They are shared out among the tests at the
//! end, since a process may report an operation after another has said that its test is over.

mod command;
mod folder;
mod http;
mod intake;
mod ledger;
mod line;
mod sequence;
mod share;
mod socket;
mod summary;

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use telltale_core::text::printable;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;

use self::command::Signals;
use self::folder::Folder;
use self::intake::Intake;
use self::ledger::Ledger;
use crate::output::warn;

/// Run a test suite, and keep the events of each test
///
/// The command finds a receiver at $TELLTALE_SOCKET and $TELLTALE_ENDPOINT. Its exit status is passed on.
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder, for one trace per test
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let signals = runtime.block_on(async { Signals::catch() })?;
    let mut folder = Folder::claim(&args.out)?;
    let intake = Intake::new(folder.spool()?);
    let Some(status) = runtime.block_on(receive(args, &intake, signals))? else { return Ok(command::NOT_RUN) };
    let ledger: Ledger = intake.finish().with_context(|| format!("cannot write to {}", args.out.display()))?;
    // A test's name goes into bundles and to models, and the command's arguments may hold secrets.
    let program = args.command.first().and_then(|program| Path::new(program).file_name()).unwrap_or_default();
    let recording = ledger.share_out(&program.to_string_lossy(), status == 0);
    folder.write(&recording)?;
    warn(&summary::text(&recording, &printable(&args.out.display().to_string())));
    Ok(status)
}

/// The command's exit status, if it could be run.
async fn receive(args: &Args, intake: &Intake, signals: Signals) -> Result<Option<u8>> {
    let socket_folder = socket::private_folder()?;
    let path = socket_folder.path().join("events");
    let socket = UnixListener::bind(&path).with_context(|| format!("cannot listen on {}", path.display()))?;
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
    let environment = [
        ("TELLTALE_SOCKET", path.into_os_string()),
        ("TELLTALE_ENDPOINT", format!("http://{}", port.local_addr()?).into()),
        ("TELLTALE_RECORD", "1".into()),
    ];
    let (finish, finished) = watch::channel(false);
    let socket = tokio::spawn(socket::serve(socket, intake.clone(), finished));
    tokio::spawn(http::serve(port, intake.clone()));
    let status = command::run(&args.command, environment, signals).await?;
    finish.send_replace(true);
    socket.await??;
    Ok(status)
}
