//! The client against the real sidecar, frozen and killed.
#![cfg(test)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;
use telltale_client::{Client, Session};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);
const SEQ_GAPS: &str = r#"telltale_gaps_total{cause="seq"}"#;

struct Sidecar {
    process: Child,
    address: String,
}

impl Sidecar {
    fn start(socket: &Path) -> Sidecar {
        let program = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("telltale-sidecar");
        assert!(program.exists(), "{program:?} is missing; run `cargo build -p telltale-sidecar`");
        let mut process = Command::new(program)
            .env_clear()
            .args(["--bundle", "../register.yaml", "--listen", "127.0.0.1:0", "--socket"])
            .arg(socket)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("taking events on http://")?.1.to_owned())).unwrap();
        std::thread::spawn(|| log.for_each(drop));
        let sidecar = Sidecar { process, address };
        until("a checker", || sidecar.metric("telltale_checkers_loaded") == 1 && socket.exists());
        sidecar
    }

    fn signal(&self, signal: &str) {
        assert!(Command::new("kill").args([signal, &self.process.id().to_string()]).status().unwrap().success());
    }

    fn metric(&self, prefix: &str) -> u64 {
        let (mut stream, mut text) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut text).unwrap();
        let series = text.lines().filter(|line| line.starts_with(prefix));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// It repeats the fault, since a check that is close to a gap is inconclusive.
    fn catches_a_wrong_read(&self, session: &Session) {
        until("a violation", || {
            session.emit("put", json!({"value": 1}), ());
            session.emit("get", (), 2);
            self.metric("telltale_violations_total") > 0
        });
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

fn until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn calls_return_while_the_sidecar_is_frozen_and_it_learns_of_the_loss() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("s");
    let (sidecar, client) = (Sidecar::start(&socket), Client::new(&socket));
    let session = client.session();
    sidecar.signal("-STOP");
    // Large ones fill the queue, so that the sidecar has few to catch up on.
    (0..500).for_each(|_| session.emit("big", "x".repeat(10_000), ()));
    for n in 0..1_000_000 {
        session.emit("tick", n, ());
        assert!(client.stats().queued_bytes <= 4 << 20);
    }
    assert!(client.stats().dropped > 900_000);
    sidecar.signal("-CONT");
    until("a gap", || sidecar.metric(SEQ_GAPS) > 0);
    sidecar.catches_a_wrong_read(&session);
    assert_eq!(sidecar.metric(r#"telltale_events_dropped_total{reason="malformed"}"#), 0);
}

#[test]
fn a_flush_that_runs_out_of_time_says_so_and_loses_nothing() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("s");
    let (sidecar, client) = (Sidecar::start(&socket), Client::new(&socket));
    sidecar.signal("-STOP");
    (0..3).for_each(|_| client.session().emit("big", "x".repeat(1_000_000), ()));
    assert_eq!((client.flush(Duration::ZERO), client.stats().dropped), (false, 0));
    sidecar.signal("-CONT");
    assert!(client.flush(PATIENCE));
    until("the events", || sidecar.metric("telltale_events_total") >= 3);
    assert_eq!(sidecar.metric(SEQ_GAPS), 0);
}

#[test]
fn checking_goes_on_after_the_sidecar_restarts() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("s");
    let session = Client::new(&socket).session();
    for _ in 0..2 {
        Sidecar::start(&socket).catches_a_wrong_read(&session);
    }
}
