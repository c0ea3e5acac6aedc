//! Records the operations in a command's traffic, so that its tests need no client library.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use telltale_core::event::{Decoded, Event};
use telltale_core::gap::LostInterval;
use telltale_core::sequence::SenderId;
use telltale_core::spec::WireProtocol;
use telltale_receive::new_sender;
use telltale_tap::capture::{Capture, Sink};
use telltale_tap::frames::Loss;
use telltale_tap::ports::Port;

use super::recorder::Recorder;

const WAIT: Duration = Duration::from_millis(50);

pub struct RunningTap {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

struct Spooler {
    recorder: Arc<Recorder>,
    sender: SenderId,
    redis_ports: Vec<u16>,
}

/// Reads `--tap`.
pub fn parse_port(text: &str) -> Result<Port> {
    let port: Port = text.parse()?;
    match port.protocol {
        None => bail!("name its protocol, as in {}=Redis; or Etcd, ZooKeeper or NATS", port.number),
        Some(WireProtocol::Http | WireProtocol::Grpc) => {
            bail!("HTTP and GRPC need a bundle's mapping; take a capture file, and give it to `telltale check`")
        }
        Some(_) => Ok(port),
    }
}

impl RunningTap {
    /// Returns once packets are being captured. The tap's thread drops its capabilities, and the command keeps its own.
    pub fn start(ports: Vec<Port>, interface: String, recorder: Arc<Recorder>) -> Result<RunningTap> {
        let stop = Arc::new(AtomicBool::new(false));
        let (is_stopped, (tell, opened)) = (stop.clone(), mpsc::channel());
        let thread = std::thread::Builder::new().name("tap".into()).spawn(move || {
            let capture = Capture::open(&ports, &interface, "");
            drop(tell.send(capture.as_ref().map(drop).map_err(Clone::clone)));
            let Ok(mut capture) = capture else { return };
            let redis = ports.iter().filter(|port| port.protocol == Some(WireProtocol::Redis));
            let mut spooler =
                Spooler { recorder, sender: new_sender(), redis_ports: redis.map(|port| port.number).collect() };
            while !is_stopped.load(Ordering::Relaxed) {
                capture.wait(WAIT);
                capture.read(&mut spooler);
            }
            capture.finish(&mut spooler);
        })?;
        opened.recv().context("the tap has not started")??;
        Ok(RunningTap { stop, thread })
    }

    /// Waits until all the traffic so far is recorded.
    pub fn finish(self) -> Result<()> {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.join().map_err(|_| anyhow!("a bug in Telltale stopped the tap"))
    }
}

impl Sink for Spooler {
    fn event(&mut self, _: u16, event: Box<Event>) {
        self.recorder.add_tapped(self.sender, &Decoded { event: event.into(), fingerprint: 0 });
    }

    fn gap(&mut self, port: u16, lost: LostInterval, cause: Loss) {
        // Many tests of Redis begin with a flush, which is an event of its own in the trace.
        if cause != Loss::Sweep || !self.redis_ports.contains(&port) {
            self.recorder.lose_tapped(self.sender, lost, cause);
        }
    }
}
