//! The Redis bundle and the Python client on three replicas, while those are replaced and scaled.
//!
//! `TELLTALE_DEPLOYS` is how many rolling updates there are, and `TELLTALE_DEPLOY_SECONDS` the least time that each takes.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use crate::harness::*;

/// The throwaway cluster's node, where this test and its servers run.
const NODE: &str = "10.200.0.1";
const CHECKER: &str = "acknowledged-writes-are-kept";
const OLD_KEYS: usize = 50;
const LOST_IN_FAILOVER: usize = 10;

struct Redis {
    process: Child,
    port: u16,
    _folder: tempfile::TempDir,
}

impl Redis {
    fn start() -> Redis {
        let tools = std::env::var("TOOLS").unwrap();
        let port = TcpListener::bind((NODE, 0)).unwrap().local_addr().unwrap().port();
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(format!("{tools}/servers/bin/redis-server"));
        command
            .args(format!("--bind {NODE} --port {port} --protected-mode no --repl-diskless-sync-delay 0").split(' '));
        let process = command.current_dir(&folder).stdout(Stdio::null()).spawn().unwrap();
        eventually("Redis listens", || TcpStream::connect((NODE, port)).is_ok());
        Redis { process, port, _folder: folder }
    }

    /// Gives a reply of one line, or nothing for null.
    fn ask(&self, command: &str) -> Option<String> {
        let mut connection = TcpStream::connect((NODE, self.port)).unwrap();
        connection.write_all(format!("{command}\r\n").as_bytes()).unwrap();
        let mut lines = BufReader::new(connection).lines().map(Result::unwrap);
        let first = lines.next().unwrap();
        match first.split_at(1) {
            ("$", "-1") => None,
            ("$", _) => lines.next(),
            ("-", error) => panic!("{command}: {error}"),
            (_, reply) => Some(reply.into()),
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

/// The application's pods, which take their tasks from a server of their own.
struct App {
    here: Namespace,
    control: Redis,
}

impl App {
    fn start(here: Namespace, port: u16) -> App {
        let folder = tempfile::tempdir().unwrap();
        let archive = folder.path().join("modules.zip").display().to_string();
        let python = binaries().with_file_name("venv").join("bin/python").display().to_string();
        let redis = run(&python, &["-c", "import redis; print(redis.__path__[0], end='')"], "").unwrap();
        let [client, wrapper] =
            ["clients/python/src/telltale", "bundles/redis/telltale_redis*.py"].map(|path| format!("{ROOT}/{path}"));
        run(&python, &["-c", ZIP, &archive, &redis, &client, &wrapper], "").unwrap();
        here.run(&format!("create configmap modules --from-file {archive}"));

        let control = Redis::start();
        let mut spec = pod_spec("");
        spec["volumes"] = json!([{"name": "modules", "configMap": {"name": "modules"}}]);
        let container = &mut spec["containers"][0];
        container["image"] = format!("localhost/telltale-otel:{}", env!("CARGO_PKG_VERSION")).into();
        container["command"] =
            json!(["python", "-c", include_str!("redis_app.py"), NODE, port.to_string(), control.port.to_string()]);
        container["env"] = json!([{"name": "PYTHONPATH", "value": "/modules/modules.zip"}]);
        container["volumeMounts"] = json!([{"name": "modules", "mountPath": "/modules"}]);
        container["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5});
        container["resources"] = json!({"requests": {"cpu": "1m"}});
        let labels = json!({"app": "redis-client"});
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        here.apply(&json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"},
            "spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": template},
        }));
        let app = App { here, control };
        eventually("the pods are running", || app.is_rolled_out());
        app
    }

    fn is_rolled_out(&self) -> bool {
        self.here.run("rollout status deployment/app --watch=false").contains("successfully")
    }

    /// Whichever pod is free does each task.
    fn perform(&self, tasks: &[String]) -> Vec<String> {
        self.control.ask(&format!("RPUSH todo {}", tasks.join(" ")));
        tasks.iter().map(|_| until("a task is done", || self.control.ask("LPOP done"))).collect()
    }

    fn write(&self, count: usize) -> Vec<String> {
        self.perform(&vec!["write".into(); count])
    }

    /// Each read is one violation.
    fn read_lost(&self, keys: &[String]) {
        let replies = self.perform(&keys.iter().map(|key| format!("read:{key}")).collect::<Vec<_>>());
        assert_eq!(replies, vec!["missing"; keys.len()]);
    }

    fn lose(&self, server: &Redis, keys: &[String]) {
        server.ask(&format!("DEL {}", keys.join(" ")));
        self.read_lost(keys);
    }

    fn count(&self, series: &[&str]) -> usize {
        let namespace = format!(r#"bundle_namespace="{}""#, self.here.0);
        metric_of("telltale-aggregator-0", &[series, &[&namespace]].concat()).unwrap() as usize
    }

    fn violations(&self) -> usize {
        self.count(&["telltale_violations_total"])
    }

    /// Waits for as many as were planted, and gives up on those that are not caught.
    fn violations_since(&self, before: usize, planted: usize) -> usize {
        let deadline = Instant::now() + Duration::from_secs(30);
        eventually("the verdicts are in", || self.violations() >= before + planted || Instant::now() > deadline);
        self.violations() - before
    }
}

const ZIP: &str = "
import pathlib, sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w', zipfile.ZIP_DEFLATED) as archive:
    for root in map(pathlib.Path, sys.argv[2:]):
        for file in root.rglob('*.py') if root.is_dir() else root.parent.glob(root.name):
            archive.write(file, file.relative_to(root.parent))
";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The bundle as it ships, with its first checker alerting.
fn serve_bundle(here: Namespace) {
    let mut bundle: Json = serde_saphyr::from_str(include_str!("../../bundles/redis/bundle.yaml")).unwrap();
    bundle["metadata"]["name"] = "test".into();
    bundle["spec"]["rollout"] = json!({"stages": [{"name": "live", "mode": "Alerting", "approval": "Manual"}]});
    here.serve(&bundle);
    let revision = until("the checker has a revision", || here.newest(CHECKER)["revision"].as_str().map(String::from));
    here.apply(&json!({
        "apiVersion": "telltale.dev/v1alpha1", "kind": "Approval", "metadata": {"name": "test"},
        "spec": {"bundle": "test", "stage": "live", "revisions": [revision], "skipGate": true},
    }));
    here.await_stage(CHECKER, "live");
}

/// The primary takes writes that its replica never gets, and hangs. The replica then takes its port.
fn fail_over(app: &App, primary: Redis) -> Redis {
    let mut replica = Redis::start();
    replica.ask(&format!("REPLICAOF {NODE} {}", primary.port));
    eventually("the replica has the keys", || primary.ask("WAIT 1 100").unwrap() == "1");
    replica.ask("REPLICAOF NO ONE");
    let lost = app.write(LOST_IN_FAILOVER);
    run("kill", &["-STOP", &primary.process.id().to_string()], "").unwrap();
    let time_outs = || app.control.ask("INCRBY time-outs 0").unwrap().parse::<u64>().unwrap();
    let before = time_outs();
    eventually("writes time out", || time_outs() >= before + 6);
    let port = primary.port;
    drop(primary);
    replica.ask(&format!("CONFIG SET port {port}"));
    replica.port = port;
    app.read_lost(&lost);
    replica
}

#[test]
#[ignore = "needs a cluster: make test"]
fn losses_are_caught_through_rolling_updates_and_scaling_and_a_failover_after_one_pages() {
    let _operator = shared();
    let here = Namespace::opted_in("deploys");
    serve_bundle(here);
    let primary = Redis::start();
    let app = App::start(here, primary.port);
    eventually("checks pass", || app.count(&["telltale_checks_total", r#"verdict="passed""#]) > 100);
    let old_keys = app.write(OLD_KEYS);

    here.run("rollout restart deployment/app");
    eventually("the pods are replaced", || app.is_rolled_out());
    assert_eq!(app.violations(), 0);
    let server = fail_over(&app, primary);
    let page = r#"ALERTS{alertname="TelltaleViolation",alertstate="firing",bundle_namespace="deploys"}"#;
    eventually("the failover pages", || has_series(page));
    assert!(app.violations_since(0, LOST_IN_FAILOVER) >= LOST_IN_FAILOVER);

    let before = app.violations();
    let mut planted = 0;
    let mut replicas = [4, 3, 2, 3].into_iter().cycle();
    for _ in 0..setting("TELLTALE_DEPLOYS", 1) {
        let next_deploy = Instant::now() + Duration::from_secs(setting("TELLTALE_DEPLOY_SECONDS", 40));
        here.run("rollout restart deployment/app");
        while Instant::now() < next_deploy {
            here.run(&format!("scale deployment/app --replicas {}", replicas.next().unwrap()));
            let next_scaling = Instant::now() + Duration::from_secs(8);
            while Instant::now() < next_scaling {
                app.lose(&server, &app.write(3));
                planted += 3;
            }
        }
    }
    let caught = app.violations_since(before, planted);
    app.lose(&server, &old_keys);
    let old_caught = app.violations_since(before + caught, OLD_KEYS);
    println!("caught {caught} of {planted} losses, and {old_caught} of {OLD_KEYS} of keys from before the deploys");
    for (caught, planted) in [(caught, planted), (old_caught, OLD_KEYS)] {
        assert!(caught <= planted && caught * 100 >= planted * 98, "{caught} of {planted}");
    }
}
