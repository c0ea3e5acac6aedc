//! `lint`, `check` and `gate`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};

const BUNDLE: &str = "examples/etcd/bundle.yaml";
const PUT: &str = r#"{"op":"put","args":{"key":"a","value":"1"},"result":{"revision":2},"time":1}"#;

/// The exit status, standard output and standard error. It runs at the top of the repository.
pub fn telltale(args: &[&str], input: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_telltale"));
    command.args(args).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn get(value: &str, time: u32) -> String {
    json!({"op": "get", "args": {"key": "a"}, "result": {"value": value}, "time": time}).to_string()
}

#[test]
fn real_failures_are_caught_and_their_controls_are_not() {
    for case in ["etcd-18089", "etcd-18667", "nats-duplicate", "redis-failover", "zookeeper-4466"] {
        for (recording, expected) in [("bad", 1), ("good", 0)] {
            let [bundle, events] = ["bundle.yaml".into(), format!("{recording}.ndjson")]
                .map(|file| format!("examples/failures/{case}/{file}"));
            let (status, out, err) = telltale(&["check", &bundle, &events, "--output", "json"], "");
            let first = &serde_json::from_str::<Json>(&out).unwrap()["checkers"][0];
            assert_eq!((status, &*err, &first["errors"]), (expected, "", &json!(0)), "{events}");
            assert!(first["passed"].as_u64() > Some(0), "{events}");
        }
    }
}

#[test]
fn the_exit_status_tells_violations_from_bad_input() {
    for (events, expected, said) in [
        (format!("{PUT}\n{}", get("1", 2)), 0, ""),
        (format!("{PUT}\n{}", get("2", 2)), 1, ""),
        (format!("{PUT}\n{}\n\n{{oops", get("2", 2)), 1, "-: line 4: not valid JSON"),
        (format!("{{}}\n{PUT}\n{}", get("1", 2)), 2, "-: line 1: `op` is missing"),
        (r#"{"op":"get"}"#.into(), 2, r#"key: args has no "key""#),
        (format!("{}\n{PUT}", get("1", 9)), 0, "out of time order"),
        (String::new(), 0, "made no check"),
    ] {
        let (status, _, err) = telltale(&["check", BUNDLE, "-"], &events);
        assert!(status == expected && err.contains(said), "{events}: {status}, {err}");
    }
    let (status, _, err) = telltale(&["check", BUNDLE, "nowhere.ndjson"], "");
    assert!(status == 2 && err.contains("cannot read nowhere.ndjson"), "{err}");
}

#[test]
fn json_holds_the_violation_with_its_evidence_from_files_merged_by_time() {
    let mut reads = tempfile::NamedTempFile::new().unwrap();
    writeln!(reads, "{}", get("2", 5)).unwrap();
    let (_, out, _) = telltale(&["check", BUNDLE, reads.path().to_str().unwrap(), "-", "--output", "json"], PUT);
    let report: Json = serde_json::from_str(&out).unwrap();
    let violation = &report["violations"][0];
    assert_eq!([&report["events"], &report["rejected"], &report["checkers"][0]["violations"]], [2, 0, 1]);
    assert_eq!([&violation["checker"], &violation["key"]], ["reads-see-the-last-write", "a"]);
    assert_eq!([&violation["evidence"][0]["op"], &violation["evidence"][1]["op"]], ["put", "get"]);
}

#[test]
fn inconclusive_checks_are_counted_by_reason_rule_and_operation() {
    let events = [get("1", 0), PUT.into(), get("<Order>", 2), get("<Order>", 3)].join("\n");
    let (_, out, _) = telltale(&["check", BUNDLE, "-", "-o", "json"], &events);
    let checker = &serde_json::from_str::<Json>(&out).unwrap()["checkers"][0];
    let expected = json!([
        {"reason": "UncapturedValue", "rule": 2, "op": "get", "count": 2},
        {"reason": "UnknownState", "rule": 2, "op": "get", "count": 1},
    ]);
    assert_eq!([&checker["reasons"], &checker["withdrawn"]], [&expected, &json!(0)]);
    let (_, out, _) = telltale(&["check", BUNDLE, "-"], &events);
    assert!(
        out.contains("2 inconclusive in rules[2] on get, since it reads a value that was redacted or not"),
        "{out}"
    );
}

#[test]
fn event_text_cannot_drive_the_terminal() {
    let events = format!("{PUT}\n{}", get("2", 2)).replace(r#""a""#, r#""\u001b[2J\u009b""#);
    let (status, out, _) = telltale(&["check", BUNDLE, "-"], &events);
    assert!(status == 1 && !out.contains(['\u{1b}', '\u{9b}']), "{out}");
}

#[test]
fn lint_accepts_the_demo_and_points_at_a_fault() {
    let (status, out, err) = telltale(&["lint", BUNDLE], "");
    assert!(status == 0 && out.contains("3 checker(s), 2 example(s)") && err.is_empty(), "{out}{err}");
    let broken = include_str!("../../../examples/etcd/bundle.yaml").replace("== state.value", "== stat.value");
    let (status, _, err) = telltale(&["lint", "-", BUNDLE], &broken);
    assert!(status == 2 && err.contains("rules[2].assert") && err.contains('^'), "{err}");
}

#[test]
fn a_warning_fails_lint_only_when_it_is_strict() {
    let idle =
        include_str!("../../../examples/etcd/bundle.yaml").replacen("\nspec:\n", "\nspec:\n  params: {idle: '1'}\n", 1);
    for (args, expected) in [(&["lint", "-"][..], 0), (&["lint", "--strict", "-"][..], 2)] {
        let (status, _, err) = telltale(args, &idle);
        assert!(status == expected && err.contains("no checker reads `params.idle`"), "{err}");
    }
    assert_eq!(telltale(&["lint", "--strict", BUNDLE], "").0, 0);
}

#[test]
fn lint_names_a_missing_scope_and_check_of_one_file_does_not() {
    let mut unscoped = tempfile::NamedTempFile::new().unwrap();
    write!(unscoped, "{}", include_str!("../../../examples/etcd/bundle.yaml").replace("    scope: Pod\n", "")).unwrap();
    let bundle = unscoped.path().to_str().unwrap();
    for (args, expected) in [(&["lint", bundle][..], 0), (&["lint", "--strict", bundle][..], 2)] {
        let (status, _, err) = telltale(args, "");
        assert!(status == expected && err.contains("add `scope: Workload`"), "{err}");
    }
    assert!(!telltale(&["check", bundle, "-"], PUT).2.contains("scope"));
}

#[test]
fn gate_answers_and_refuses_nonsense() {
    let gate = |checks, false_positives, rate| {
        telltale(
            &["gate", "--checks", checks, "--false-positives", false_positives, "--max-rate", rate, "-o", "json"],
            "",
        )
    };
    for (checks, false_positives, decision) in [("0", "0", "wait"), ("48000", "0", "pass"), ("1000", "10", "fail")] {
        let (status, out, _) = gate(checks, false_positives, "0.0001");
        let answer: Json = serde_json::from_str(&out).unwrap();
        assert_eq!((status, &answer["decision"]), (0, &json!(decision)));
        assert!(
            answer["lowerBound"].is_number() && answer["upperBound"].is_number() && answer["checksNeeded"].is_u64()
        );
    }
    for (checks, false_positives, rate) in [("1", "2", "0.1"), ("1", "0", "0"), ("1", "0", "NaN"), ("x", "0", "0.1")] {
        assert_eq!(gate(checks, false_positives, rate).0, 2);
    }
}

#[test]
fn event_text_stays_text_in_the_terminal_and_in_the_page() {
    let hostile = "</code><script>alert(1)</script>\"\u{1b}[2J\u{202e}";
    let read = json!({"op": "get", "args": {"key": "a"}, "result": {"value": hostile}, "session": hostile, "node": hostile, "time": 2});
    let page = tempfile::NamedTempFile::new().unwrap();
    let (status, out, _) =
        telltale(&["check", BUNDLE, "-", "--html", page.path().to_str().unwrap()], &format!("{PUT}\n{read}"));
    let page = std::fs::read_to_string(page).unwrap();
    assert!(status == 1 && out.contains("<script>") && page.contains("&lt;script&gt;"), "{out}\n{page}");
    assert!(!page.contains("<script") && !(out + &page).contains(['\u{1b}', '\u{202e}']));

    let (status, _, err) = telltale(&["check", BUNDLE, "-", "--html", BUNDLE], "");
    assert!(status == 2 && err.contains("which is an input"), "{err}");
}

#[test]
fn a_path_to_redact_that_matches_nothing_is_a_warning() {
    let source = json!({"name": "s", "type": "File", "path": "logs/app.log", "event": {"op": "line.message"}});
    let events = json!({"sources": [source], "redact": ["line.user", "line.usr", "args.card", "args.crad"]});
    let checkers = json!([{"name": "c", "rules": [{"assert": "op == 'a'"}]}]);
    let spec = json!({"workload": {"selector": {"matchLabels": {"a": "b"}}}, "events": events, "checkers": checkers});
    let manifest = json!({"apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": {"name": "b"}, "spec": spec});
    let folder = tempfile::tempdir().unwrap();
    let [bundle, log] = ["bundle.yaml", "app.log"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    std::fs::write(&bundle, manifest.to_string()).unwrap();
    std::fs::write(&log, r#"{"message":"a","user":"ann"}"#).unwrap();
    let (status, _, err) = telltale(&["check", &bundle, &log, "-"], r#"{"op":"a","args":{"card":1}}"#);
    let named: Vec<_> =
        err.lines().filter(|line| line.contains("matches nothing")).filter_map(|line| line.split('`').nth(1)).collect();
    assert_eq!((status, named), (0, vec!["line.usr", "args.crad"]), "{err}");
}
