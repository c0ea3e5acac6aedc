//! No input can drive the terminal.

use std::process::Command;

use serde_json::{Value as Json, json};

/// ESC, BEL, a carriage return, DEL, the one-character form of `ESC [`, and a change of direction.
const HOSTILE: &str = "x\u{1b}]0;t\u{7}\r\u{7f}\u{9b}2J\u{202e}";

fn manifest(metadata: Json, checker: Json) -> String {
    let spec = json!({"workload": {"selector": {"matchLabels": {"a": "b"}}}, "checkers": [checker]});
    let json =
        json!({"apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": metadata, "spec": spec});
    telltale_core::text::printable_lines(&json.to_string()).into()
}

#[test]
fn names_of_fields_files_and_namespaces_are_escaped_by_every_command() {
    let folder = tempfile::tempdir().unwrap();
    let fine = json!({"name": "c", "rules": [{"assert": "args.text == ''"}]});
    let event = json!({"op": HOSTILE, "args": {"text": HOSTILE}});
    for (name, text) in [
        ("field.yaml".into(), manifest(json!({"name": "b"}), json!({"name": "c", "rules": [], HOSTILE: 1}))),
        ("namespace.yaml".into(), manifest(json!({"name": "b", "namespace": HOSTILE}), fine.clone())),
        (format!("{HOSTILE}.yaml"), manifest(json!({"name": "b"}), fine)),
        (format!("{HOSTILE}.ndjson"), format!("{event}\nbroken")),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let run = |words: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_telltale"));
        command.env_clear().current_dir(&folder).args(words.split(' ').map(|word| word.replace('@', HOSTILE)));
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let is_raw = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
        assert!(
            !out.contains(is_raw) && !err.contains(is_raw) && out.len() + err.len() > 0,
            "{words}: {out:?} {err:?}"
        );
        out
    };
    for words in [
        "lint field.yaml",
        "lint namespace.yaml",
        "lint @.yaml @.missing",
        "check @.yaml @.ndjson",
        "mutate @.yaml @.ndjson",
        "derive @.ndjson",
        "derive @.ndjson --namespace @",
        "status --kubeconfig @",
        "@",
    ] {
        run(words);
    }
    let report: Json = serde_json::from_str(&run("check @.yaml @.ndjson -o json")).unwrap();
    assert_eq!(report["violations"][0]["evidence"][0]["args"]["text"], HOSTILE);
}
