//! `check`, `derive` and `mutate` on packet captures.

mod damage;
mod frames;
mod sources;

use std::io::Write;
use std::process::Command;

use serde_json::Value as Json;

use self::frames::Dialogue;

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const REDIS: &str = "bundles/redis/bundle.yaml";
/// The folders that have a `bad.pcap`, each with a checker that must catch it.
const FAILURES: [(&str, &str); 5] = [
    ("redis-kill-restart", "acknowledged-writes-are-kept"),
    ("etcd-18089", "watches-miss-nothing"),
    ("zookeeper-4466", "persistent-watches-miss-nothing"),
    ("nats-old-store", "a-sequence-holds-one-message"),
    ("http-stale-cache", "reads-see-the-last-write"),
];
const HEALTHY: [&str; 3] = ["redis-healthy-features", "redis-mid-connection", "redis-cut-packets"];

struct Run {
    status: i32,
    printed: String,
    /// What was printed, if that is JSON.
    report: Json,
    said: String,
}

impl Run {
    fn total(&self, count: &str) -> u64 {
        let checkers = self.report["checkers"].as_array().unwrap_or_else(|| panic!("{}", self.said));
        checkers.iter().map(|checker| checker[count].as_u64().unwrap()).sum()
    }
}

/// Runs at the top of the repository. Each `@` stands for a file with the next of `files` in it.
fn telltale(args: &[&str], files: &[&[u8]]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let mut files = files.iter().enumerate().map(|(index, bytes)| {
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, bytes).unwrap();
        path
    });
    let args = args.iter().map(|arg| if *arg == "@" { files.next().unwrap() } else { arg.into() });
    let output = Command::new(env!("CARGO_BIN_EXE_telltale")).current_dir(TOP).args(args).output().unwrap();
    let [printed, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let report = serde_json::from_str(&printed).unwrap_or_default();
    Run { status: output.status.code().unwrap(), printed, report, said }
}

fn check(bundle: &str, capture: &[u8]) -> Run {
    telltale(&["check", bundle, "@", "-o", "json"], &[capture])
}

fn sample(case: &str, name: &str) -> Vec<u8> {
    std::fs::read(format!("{TOP}/examples/captures/{case}/{name}")).unwrap()
}

fn bundle_of(case: &str) -> String {
    match case.split('-').next().unwrap() {
        "http" => format!("examples/captures/{case}/bundle.yaml"),
        system => format!("bundles/{system}/bundle.yaml"),
    }
}

#[test]
fn each_failure_is_caught_and_its_control_is_not() {
    for (case, checker) in FAILURES {
        let [bad, good] = ["bad.pcap", "good.pcap"].map(|name| check(&bundle_of(case), &sample(case, name)));
        let violations = bad.report["violations"].as_array().unwrap();
        assert!(bad.status == 1 && violations.iter().any(|it| it["checker"] == checker), "{case}: {}", bad.said);
        assert!(good.status == 0 && good.total("passed") > 20 && !good.said.contains("gap"), "{case}: {}", good.said);
    }
}

#[test]
fn a_bundle_is_not_fed_another_systems_traffic() {
    let redis = sample("redis-kill-restart", "good.pcap");
    for (system, port) in [("etcd", 2379), ("zookeeper", 2181), ("nats", 4222)] {
        let run = check(&format!("bundles/{system}/bundle.yaml"), &redis);
        assert!(run.status == 2 && run.said.contains(&format!("has TCP data on port {port}")), "{}", run.said);
    }
}

#[test]
fn what_keeps_a_capture_from_being_read_is_named() {
    let whole = sample("redis-kill-restart", "good.pcap");
    let snapped = |length| {
        let mut frames = frames::read(&whole);
        frames.iter_mut().for_each(|frame| frame.bytes.truncate(length));
        frames::write(&frames)
    };
    let mut stepped = frames::read(&whole);
    stepped[300..].iter_mut().for_each(|frame| frame.micros -= 60_000_000);
    let other_protocol = Dialogue::new(6379, 1).request(0, "PING\r\n").reply(0, "SSH-2.0\r\n").file();
    for (file, status, said) in [
        (sample("redis-healthy-features", "good.pcap"), 0, "1 connection(s) carry a link to a replica"),
        (sample("redis-mid-connection", "good.pcap"), 0, "1 connection(s) were open before the capture began"),
        (sample("redis-cut-packets", "good.pcap"), 0, "3 connection(s) have packets missing"),
        (sample("redis-tls", "good.pcap"), 2, "6 connection(s) are encrypted with TLS"),
        (sample("etcd-18089", "good.pcap"), 2, "has TCP data on port 6379 (Redis); there is some on port 2379"),
        (whole[..whole.len() - 5].to_vec(), 2, "it ends in the middle of a record"),
        (whole[..24].to_vec(), 2, "none of its 0 packet(s)"),
        ([&whole[..], &[0xFF; 16]].concat(), 2, "a record is damaged"),
        ([&whole[..20], &[105, 0, 0, 0], &whole[24..]].concat(), 2, "their link type, 105, is not supported"),
        (snapped(80), 2, "have packets that were cut short"),
        (snapped(40), 2, "their headers are cut short"),
        (frames::write(&stepped), 0, "over a second out of order"),
        (other_protocol, 2, "could not be decoded as Redis"),
    ] {
        let run = check(REDIS, &file);
        assert!(run.status == status && run.said.contains(said), "{said}: {}, {}", run.status, run.said);
    }
}

#[test]
fn a_capture_may_be_gzipped() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&sample("redis-kill-restart", "bad.pcap")).unwrap();
    assert_eq!(check(REDIS, &encoder.finish().unwrap()).status, 1);
}

#[test]
fn no_command_prints_the_password() {
    let capture = sample("redis-healthy-features", "good.pcap");
    let shows_all = sources::bundle("[]", "{assert: 'op == \"\"'}");
    for run in [
        telltale(&["check", "@", "@", "-o", "json"], &[shows_all.as_bytes(), &capture]),
        telltale(&["derive", "@"], &[&capture]),
        telltale(&["mutate", REDIS, "@", "--limit", "2"], &[&capture]),
    ] {
        assert!(run.status < 2 && !(run.printed + &run.said).contains("sesame"), "{}", run.said);
    }
}

#[test]
fn derive_and_mutate_read_captures() {
    let [good, bad] = ["good.pcap", "bad.pcap"].map(|name| sample("redis-kill-restart", name));
    let derived = telltale(&["derive", "@"], &[&good]);
    let status = |capture| telltale(&["check", "@", "@"], &[derived.printed.as_bytes(), capture]).status;
    assert_eq!((derived.status, status(&good), status(&bad)), (0, 0, 1), "{}", derived.said);
    for case in ["redis-kill-restart", "http-stale-cache"] {
        let run =
            telltale(&["mutate", &bundle_of(case), "@", "--limit", "9", "-o", "json"], &[&sample(case, "good.pcap")]);
        assert!(run.report["caught"].as_u64() > Some(0) && !run.said.contains("warning"), "{case}: {}", run.said);
    }
}

#[test]
fn pipelined_commands_keep_their_order() {
    for (commands, replies, status) in [
        ("SET k a;SET k b;GET k", "+OK;+OK;+b", 0),
        ("SET k a;SET k b;GET k", "+OK;+OK;+a", 1),
        ("SET k a;MULTI;GET k;SET k b;EXEC", "+OK;+OK;+QUEUED;+QUEUED;*2;+a;+OK", 0),
        ("SET k a;MULTI;GET k;SET k b;EXEC", "+OK;+OK;+QUEUED;+QUEUED;*2;+b;+OK", 1),
    ] {
        let [commands, replies] = [commands, replies].map(|lines| lines.replace(';', "\r\n") + "\r\n");
        let run = check(REDIS, &Dialogue::new(6379, 1).request(0, &commands).reply(0, &replies).file());
        assert_eq!(run.status, status, "{commands}{replies}{}", run.said);
    }
}

#[test]
fn a_gap_excuses_only_the_failures_that_it_can_explain() {
    let mut dialogue = Dialogue::new(6379, 2);
    dialogue.request(0, "SET k a\r\n").reply(0, "+OK\r\n");
    let (mut before, mut during) = (dialogue.clone(), dialogue);
    before.request(0, "GET k\r\n").reply(0, "_\r\n").request(1, "SFLUSH 0 9\r\n").reply(1, "+OK\r\n");
    during.request(1, "SFLUSH 0 9\r\n").request(0, "SET k b\r\n").reply(0, "+OK\r\n");
    during.request(0, "GET k\r\n").reply(0, "_\r\n");
    // Long enough for the failure to be checked before the flush ends.
    for _ in 0..20 {
        during.request(0, "TTL other\r\n").reply(0, ":-2\r\n");
    }
    during.reply(1, "+OK\r\n").frames.iter_mut().skip(12).zip(0..).for_each(|(it, late)| it.micros += late * 1_000_000);
    assert_eq!([before, during].map(|dialogue| check(REDIS, &dialogue.file()).status), [1, 0]);
}

#[test]
fn a_checker_is_not_fed_by_both_a_capture_and_a_wrapper() {
    let capture = sample("redis-kill-restart", "good.pcap");
    for (op, status) in [("get", 2), ("unrelated", 0)] {
        let event = format!(r#"{{"op":"{op}","args":{{"key":"a"}},"result":{{"value":null}},"time":1}}"#);
        let run = telltale(&["check", REDIS, "@", "@"], &[&capture, event.as_bytes()]);
        assert_eq!((run.status, run.said.contains("check them apart")), (status, status == 2), "{}", run.said);
    }
}
