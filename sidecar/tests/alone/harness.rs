use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use serde_json::{Value as Json, json};
pub use tempfile::TempDir;

pub const PASSED: &str =
    r#"telltale_checks_total{bundle="b",bundle_namespace="default",mode="alerting",verdict="passed"}"#;
pub const INCONCLUSIVE: &str =
    r#"telltale_checks_total{bundle="b",bundle_namespace="default",mode="alerting",verdict="inconclusive"}"#;
pub const VIOLATIONS: &str = r#"telltale_violations_total{bundle="b",bundle_namespace="default",checker="c",mode="alerting",severity="warning"}"#;
pub const HELLO: &str = r#"{"op": "telltale.hello", "args": {"name": "test"}}"#;
pub const STANDING_VOUCH: &str = r#"{"op":"telltale.vouch","args":{"standing":true}}"#;
pub const PUT: &str = r#"{"op":"put","args":{"value":1}}"#;
pub const WRONG_GET: &str = r#"{"op":"get","args":{"value":2}}"#;

pub fn register() -> Json {
    json!([{"ops": ["put"], "update": ["state.value = args.value"]}, {"ops": ["get"], "assert": "args.value == state.value"}])
}

pub fn write_bundle(folder: &TempDir, checkers: Json) {
    write_bundle_with(folder, checkers, &json!({}));
}

pub fn write_bundle_with(folder: &TempDir, checkers: Json, events: &Json) {
    let spec = json!({"workload": {"selector": {"matchLabels": {"a": "b"}}}, "events": events, "checkers": checkers});
    let bundle = json!({"apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": {"name": "b"}, "spec": spec});
    std::fs::write(folder.path().join("bundle.yaml"), bundle.to_string()).unwrap();
}

pub fn command(folder: &TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_telltale-sidecar"));
    command.env_clear().current_dir(folder).args(["--bundle", "bundle.yaml", "--socket", "events.sock"]);
    command
}

pub struct Sidecar {
    pub process: Child,
    pub folder: TempDir,
    pub url: String,
    log: Arc<Mutex<Vec<String>>>,
}

impl Sidecar {
    pub fn start(rules: Json, args: &[&str]) -> Sidecar {
        Sidecar::start_in(TempDir::new().unwrap(), rules, &json!({}), args)
    }

    pub fn start_in(folder: TempDir, rules: Json, events: &Json, args: &[&str]) -> Sidecar {
        write_bundle_with(&folder, json!([{"name": "c", "rules": rules}]), events);
        let mut process =
            command(&folder).args(["--listen", "127.0.0.1:0"]).args(args).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = lines.find_map(|line| Some(line.split_once("taking events on ")?.1.to_owned())).unwrap();
        let log = Arc::<Mutex<Vec<String>>>::default();
        let sidecar = Sidecar { process, folder, url, log: log.clone() };
        std::thread::spawn(move || lines.for_each(|line| log.lock().unwrap().push(line)));
        sidecar.await_metric("telltale_checkers_loaded", 1);
        sidecar
    }

    pub fn without_a_log(process: Child, folder: TempDir) -> Sidecar {
        Sidecar { process, folder, url: String::new(), log: Arc::default() }
    }

    pub fn post(&self, body: &str) -> (u16, Json) {
        let request = ureq::post(format!("{}/v1/events", self.url)).config().http_status_as_error(false).build();
        let mut response = request.send(body).unwrap();
        (response.status().as_u16(), response.body_mut().read_json().unwrap())
    }

    pub fn connect(&self) -> UnixStream {
        UnixStream::connect(self.folder.path().join("events.sock")).unwrap()
    }

    pub fn scrape(&self) -> String {
        ureq::get(format!("{}/metrics", self.url)).call().unwrap().body_mut().read_to_string().unwrap()
    }

    pub fn metric(&self, series: &str) -> Option<u64> {
        self.scrape().lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    pub fn times_logged(&self, text: &str) -> usize {
        self.log.lock().unwrap().iter().filter(|line| line.contains(text)).count()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().join("\n")
    }

    pub fn await_metric(&self, series: &str, value: u64) {
        eventually(&format!("{series} is {value}"), || {
            let now = self.metric(series);
            assert!(now <= Some(value) || !series.contains("_total"), "{series} is {now:?}, past {value}");
            now == Some(value)
        });
    }
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}
