//! `check` accuses no correct system, and is never blind in silence.

use std::process::{Command, Output};

use serde_json::{Value as Json, json};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn check(case: &Json) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let bundle = case["bundle"].as_str().map_or("bundle.yaml".into(), |path| format!("{ROOT}/{path}"));
    let mut spec = case["spec"].clone();
    spec["workload"] = json!({"selector": {"matchLabels": {"app": "case"}}});
    let manifest = json!({"apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": {"name": "case"}, "spec": spec});
    std::fs::write(folder.path().join("bundle.yaml"), manifest.to_string()).unwrap();
    let files = case["files"].as_object().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text.as_str().unwrap()).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_telltale"));
    command.current_dir(&folder).args(["check", "-o", "json", &bundle]).args(files.keys()).output().unwrap()
}

#[test]
fn each_case_ends_as_it_must() {
    let cases: Vec<Json> = serde_saphyr::from_str(include_str!("faults.yaml")).unwrap();
    let mut wrong = Vec::new();
    for case in &cases {
        let output = check(case);
        let said = String::from_utf8(output.stderr).unwrap();
        let outcome = ["silent", "violation", "told"][output.status.code().unwrap() as usize];
        let says = case["says"].as_array().into_iter().flatten().all(|part| said.contains(part.as_str().unwrap()));
        if case["want"] != outcome || !says {
            wrong.push(format!("{}: {outcome}\n{said}", case["name"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The spans of a correct register, as Node.js reports them: each start is cut to a whole millisecond, and each
/// duration is exact. The writers take turns, and each reads back what it wrote. `stale` reads are wrong.
fn spans_from_node(writers: usize, stale: impl Fn(u64) -> bool) -> Json {
    let mut now: u64 = 1_700_000_000_000_000_000;
    let mut spans = vec![Vec::new(); writers];
    for turn in 0..500_u64 {
        let read = if stale(turn) { turn - 50 } else { turn };
        for (name, attribute, value) in [("put", "telltale.args.value", turn), ("get", "telltale.result.value", read)] {
            // From 20 to 720 µs, in no order.
            let duration = 20_000 + now.wrapping_mul(2_654_435_761) % 700_001;
            let start = now - now % 1_000_000;
            spans[turn as usize % writers].push(json!({
                "name": name,
                "startTimeUnixNano": start.to_string(),
                "endTimeUnixNano": (start + duration).to_string(),
                "attributes": [{"key": attribute, "value": {"intValue": value}}],
            }));
            now += duration + 30_000;
        }
    }
    let file = |(writer, spans): (usize, Vec<Json>)| {
        (format!("{writer}.json"), json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string())
    };
    spans.into_iter().enumerate().map(file).collect()
}

#[test]
fn spans_whose_starts_are_cut_to_milliseconds_accuse_only_a_store_that_is_wrong() {
    let rules = json!([
        {"ops": ["put"], "update": ["state.value = args.value"]},
        {"ops": ["get"], "assert": "result.value == state.value"},
    ]);
    let spec = json!({
        "events": {"sources": [{"name": "spans", "type": "Spans", "complete": true}]},
        "checkers": [{"name": "reads", "scope": "Workload", "rules": rules}],
    });
    for writers in [1, 3] {
        let counts = |files: Json| {
            let report: Json = serde_json::from_slice(&check(&json!({"spec": spec, "files": files})).stdout).unwrap();
            ["passed", "violations"].map(|verdict| report["checkers"][0][verdict].as_u64().unwrap())
        };
        let [passed, violations] = counts(spans_from_node(writers, |_| false));
        assert!(passed >= 450 && violations == 0, "{writers} writer(s): {passed} passed, {violations} violations");
        assert_eq!(counts(spans_from_node(writers, |turn| turn % 100 == 99))[1], 5, "{writers} writer(s)");
    }
}
