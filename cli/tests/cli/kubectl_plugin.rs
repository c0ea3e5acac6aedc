//! The cluster commands, against a stand-in for the API server. tests/cluster/plugin.rs has a real one.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};
use tempfile::NamedTempFile;

/// Gives a kubeconfig for a server that answers each request's first line, or hangs up.
fn serve(mut answer: impl FnMut(&str) -> Option<(u16, Json)> + Send + 'static) -> NamedTempFile {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "namespace": "home"}}],
    });
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map(Result::unwrap) {
            let mut reader = BufReader::new(&socket);
            let lines = reader.by_ref().lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            reader.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            if let Some((code, body)) = head.first().and_then(|request| answer(request)) {
                drop(write!(socket, "HTTP/1.1 {code} X\r\nconnection: close\r\n\r\n{body}"));
            }
        }
    });
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

fn plugin(kubeconfig: impl AsRef<std::ffi::OsStr>, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-telltale"));
    command.env_clear().env("KUBECONFIG", kubeconfig).args(words.split(' '));
    command
}

fn outcome(mut command: Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn bundle() -> Json {
    json!({"metadata": {"name": "orders", "namespace": "home"}, "spec": {"checkers": [{"name": "reads"}]}})
}

#[test]
fn each_failure_is_one_clear_line() {
    for (answer, words, said) in [
        (Some((403, json!({"code": 403, "message": "it is\nforbidden\u{1b}"}))), "status", r"it is forbidden\u{1b}"),
        (Some((401, json!({"code": 401}))), "findings", "does not accept your credentials"),
        (Some((404, json!("404 page not found"))), "pause orders", "Telltale is not installed"),
        (None, "doctor", "cannot reach http://127.0.0.1:"),
        (None, "--context lba status", "no context `lba`; did you mean `lab`?"),
    ] {
        let (status, out, err) = outcome(plugin(serve(move |_| answer.clone()).path(), words));
        assert_eq!((status, &*out, err.lines().count()), (2, "", 1), "{err}");
        assert!(err.contains(said), "{err}");
    }
}

#[test]
fn only_cluster_commands_need_a_kubeconfig() {
    let nowhere = tempfile::tempdir().unwrap();
    for (words, status, said) in [
        ("status", 2, "there is no kubeconfig"),
        ("gate --checks 1 --false-positives 0 --max-rate 0.1", 0, "wait:"),
        ("completion bash", 0, "--from-context"),
        ("approve --help", 0, "Usage: kubectl telltale approve"),
    ] {
        let ran = outcome(plugin(nowhere.path().join("config"), words));
        assert!(ran.0 == status && (ran.1.contains(said) || ran.2.contains(said)), "{ran:?}");
    }
}

#[test]
fn a_quarantine_that_no_operator_acts_on_is_not_called_done() {
    let kubeconfig =
        serve(|request| Some((200, if request.contains("checkerbundles") { bundle() } else { json!({}) })));
    let (status, out, err) = outcome(plugin(kubeconfig.path(), "quarantine orders.reads --timeout 100ms"));
    assert_eq!((status, &*out), (1, "The request for orders.reads is recorded.\n"));
    assert!(err.contains("IT MAY STILL PAGE") && err.contains("kubectl telltale doctor orders -n home"), "{err}");
}

#[test]
fn a_watch_outlives_an_error_and_says_so() {
    let mut polls = 0;
    let kubeconfig = serve(move |request| {
        let is_for_bundles = request.contains("checkerbundles");
        polls += u32::from(is_for_bundles);
        match polls {
            2 => Some((503, json!({"code": 503, "message": "busy"}))),
            // A new name each time, so that there is always something to write.
            3.. if is_for_bundles => Some((200, json!({"items": [{"metadata": {"name": format!("poll-{polls}")}}]}))),
            _ => Some((200, json!({"items": []}))),
        }
    });
    let mut watch = plugin(kubeconfig.path(), "status -w --poll-interval 10ms")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(BufReader::new(watch.stdout.take().unwrap()).lines().any(|line| line.unwrap().contains("poll-3")));
    let output = watch.wait_with_output().unwrap();
    let err = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && err.ends_with("503: busy; still trying\nThe API answers again.\n"), "{err}");
}
