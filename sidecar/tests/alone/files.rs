//! Log files, as they are rotated.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::harness::*;

const READ: &str = r#"telltale_events_total{source="file"}"#;
const GAPS: &str = r#"telltale_gaps_total{cause="file"}"#;

/// Each line must be the one after the line before it. Also gives the log, and the number of lines read so far.
fn following(pattern: &str) -> (Sidecar, PathBuf, u64) {
    let folder = TempDir::new().unwrap();
    let log = folder.path().join("logs/app.log");
    fs::create_dir(folder.path().join("logs")).unwrap();
    fs::write(&log, "{\"n\":-1}\n").unwrap();
    fs::write(log.with_extension("log.1"), "{\"n\":-2}\n").unwrap();
    let event = json!({"op": "'count'", "args": "line"});
    let events = json!({"maxDelay": "100ms", "sources": [{"name": "s", "type": "File", "path": pattern, "complete": true, "event": event}]});
    let rules = json!([{"ops": ["count"], "assert": "args.n == state.n + 1", "update": ["state.n = args.n"]}]);
    let sidecar = Sidecar::start_in(folder, rules, &events, &[]);
    append(&log, "{\"n\":0}\n{\"n\":1}\n");
    sidecar.await_metric(PASSED, 1);
    let read = sidecar.metric(READ).unwrap();
    (sidecar, log, read)
}

fn append(log: &Path, text: &str) {
    File::options().create(true).append(true).open(log).unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn a_hundred_rotations_under_load_lose_and_repeat_nothing() {
    const LINES: u64 = 100;
    for pattern in ["logs/app.log", "logs/app.log*"] {
        let (sidecar, log, read) = following(pattern);
        let numbered = |number: u64| log.with_extension(format!("log.{number}"));
        // With no pause, so that many files are made and rotated away between two looks.
        for rotation in 0..100 {
            let mut file = File::options().create(true).append(true).open(&log).unwrap();
            (0..LINES)
                .for_each(|line| write!(file, "plain text\n{{\"n\":{}}}\n", 2 + rotation * LINES + line).unwrap());
            (1..=rotation + 1).rev().for_each(|older| fs::rename(numbered(older), numbered(older + 1)).unwrap());
            fs::rename(&log, numbered(1)).unwrap();
        }
        sidecar.await_metric(READ, read + 100 * LINES);
        sidecar.await_metric(PASSED, 1 + 100 * LINES);
        assert_eq!([VIOLATIONS, GAPS].map(|series| sidecar.metric(series)), [Some(0); 2], "{pattern}");
    }
}

#[test]
fn truncation_is_a_gap_and_the_copy_is_not_read_again() {
    let (sidecar, log, read) = following("logs/app.log*");
    fs::copy(&log, log.with_extension("log.2")).unwrap();
    fs::write(&log, "{\"n\":50}\n").unwrap();
    sidecar.await_metric(GAPS, 1);
    let mut next = 51..;
    eventually("checking goes on", || {
        append(&log, &format!("{{\"n\":{}}}\n", next.next().unwrap()));
        sidecar.metric(PASSED) > Some(1)
    });
    sidecar.await_metric(READ, read + next.start - 50);
    assert_eq!(sidecar.metric(VIOLATIONS), Some(0));
}

#[test]
fn prefixed_and_split_lines_are_read_and_every_other_line_is_accounted_for() {
    const TIME: &str = "2020-01-02T03:04:05.123456789Z";
    let (sidecar, log, read) = following("logs/app.log");
    let now = telltale_receive::clock::now();
    append(&log, &format!("{now} {{\"n\":2}}\n\x1B[36mweb-1  | \x1B[0m{now} {{\"n\":3}}\n{now} stdout P {{\"n\"\n"));
    fs::rename(&log, log.with_extension("log.2")).unwrap();
    append(&log, &format!("{now} stdout F :4}}\n{TIME} stdout F plain text\n"));
    for part in ["{\"n\":", "5}\n"] {
        append(&log, &format!("{}\n", json!({"log": part, "stream": "stdout", "time": now.to_string()})));
    }
    sidecar.await_metric(READ, read + 4);
    sidecar.await_metric(r#"telltale_records_ignored_total{source="file"}"#, 1);
    let dropped = r#"telltale_gaps_total{cause="dropped"}"#;
    assert_eq!(sidecar.metric(dropped), Some(0));

    append(&log, "INFO {\"n\":6}\n");
    sidecar.await_metric(dropped, 1);
    eventually("the line is named", || sidecar.times_logged("logs/app.log, line 5: there is other text") == 1);
}
