//! A real Prometheus and Alertmanager, set up as kube-prometheus-stack would set them up for the chart's objects. They
//! run on the node, on loopback.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value as Json, json};

use crate::harness::*;
use crate::helm::*;

/// The chart's defaults in a cluster that has the Prometheus Operator.
const DEFAULTS: &str = "crds.install=false \
    --api-versions=monitoring.coreos.com/v1/PodMonitor,monitoring.coreos.com/v1/PrometheusRule";

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// 30 s each for a scrape, an evaluation and the wait before a notification.
    Default,
    Fast,
}

/// A team's AlertmanagerConfig: its namespace, and its own matchers.
pub type Team = (Namespace, &'static [&'static str]);

pub struct Pager {
    servers: Vec<Child>,
    notifications: Receiver<Json>,
    received: RefCell<Vec<Json>>,
    prometheus: u16,
    alertmanager: u16,
    _folder: tempfile::TempDir,
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn notification(connection: TcpStream) -> Json {
    let mut reader = BufReader::new(connection);
    let head: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let mut body = vec![0; head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap()];
    reader.read_exact(&mut body).unwrap();
    reader.get_mut().write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").unwrap();
    serde_json::from_slice(&body).unwrap()
}

/// The job that the Prometheus Operator makes of a PodMonitor, except that it never scrapes a Job's pod.
fn scrape_config(monitor: &Json, pace: Pace) -> Json {
    let spec = &monitor["spec"];
    let endpoint = &spec["podMetricsEndpoints"][0];
    let rule = |action: &str, source: &str, regex: &Json| json!({"action": action, "source_labels": [format!("__meta_kubernetes_{source}")], "regex": regex});
    let converted = |rules: &Json| -> Vec<Json> {
        serde_json::from_str::<Option<_>>(&rules.to_string().replace("sourceLabels", "source_labels"))
            .unwrap()
            .unwrap_or_default()
    };
    let mut relabelings = vec![
        rule("drop", "pod_controller_kind", &json!("Job")),
        rule("drop", "pod_phase", &json!("Failed|Succeeded")),
        rule("keep", "pod_container_port_name", &endpoint["port"]),
    ];
    if spec["namespaceSelector"]["any"] != true {
        relabelings.push(rule("keep", "namespace", &monitor["metadata"]["namespace"]));
    }
    for (label, value) in spec["selector"]["matchLabels"].as_object().into_iter().flatten() {
        relabelings.push(rule("keep", &format!("pod_label_{}", label.replace(['.', '/'], "_")), value));
    }
    for (source, target) in [("namespace", "namespace"), ("pod_container_name", "container"), ("pod_name", "pod")] {
        relabelings.push(json!({"source_labels": [format!("__meta_kubernetes_{source}")], "target_label": target}));
    }
    relabelings.push(json!({"target_label": "endpoint", "replacement": endpoint["port"]}));
    relabelings.extend(converted(&endpoint["relabelings"]));
    json!({
        "job_name": monitor["metadata"]["name"],
        "scrape_interval": if pace == Pace::Fast { json!("2s") } else { endpoint["interval"].clone() },
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": std::env::var("KUBECONFIG").unwrap()}],
        "relabel_configs": relabelings,
        "metric_relabel_configs": converted(&endpoint["metricRelabelings"]),
    })
}

/// The stack's default routes and inhibitions. The Prometheus Operator puts each team's route first, has it match the
/// team's namespace, and lets alerts go on past it.
fn alertmanager_config(teams: &[Team], webhook: u16, pace: Pace) -> Json {
    let mut routes = Vec::new();
    let mut receivers = vec![json!({"name": "null"})];
    for (namespace, own) in teams {
        let name = format!("{}/team/pager", namespace.0);
        let matchers: Vec<_> =
            own.iter().map(|it| it.to_string()).chain([format!("namespace={:?}", namespace.0)]).collect();
        routes.push(json!({"receiver": name, "matchers": matchers, "continue": true}));
        receivers.push(json!({"name": name, "webhook_configs": [{"url": format!("http://127.0.0.1:{webhook}")}]}));
    }
    routes.push(json!({"receiver": "null", "matchers": ["alertname = \"Watchdog\""]}));
    let inhibition = |source: &str, target: &str, equal: &[&str]| json!({"source_matchers": [source], "target_matchers": [target], "equal": equal});
    json!({
        "route": {
            "receiver": "null",
            "group_by": ["namespace"],
            "group_wait": if pace == Pace::Fast { "0s" } else { "30s" },
            "group_interval": "5m",
            "repeat_interval": "12h",
            "routes": routes,
        },
        "inhibit_rules": [
            inhibition("severity = critical", "severity =~ warning|info", &["namespace", "alertname"]),
            inhibition("severity = warning", "severity = info", &["namespace", "alertname"]),
            inhibition("alertname = InfoInhibitor", "severity = info", &["namespace"]),
            {"target_matchers": ["alertname = InfoInhibitor"]},
        ],
        "receivers": receivers,
    })
}

impl Pager {
    pub fn start(teams: &[Team], pace: Pace) -> Pager {
        let folder = tempfile::tempdir().unwrap();
        let (webhook, port) = listener();
        let (deliver, notifications) = channel();
        std::thread::spawn(move || {
            webhook.incoming().try_for_each(|connection| deliver.send(notification(connection.unwrap())))
        });
        let [prometheus, alertmanager] = [listener(), listener()].map(|(_, port)| port);
        let objects = render(DEFAULTS);
        let jobs =
            ["telltale", "telltale-sidecars"].map(|name| scrape_config(find(&objects, "PodMonitor", name), pace));
        for (name, config) in [
            ("rules.yml", find(&objects, "PrometheusRule", "telltale-alerts")["spec"].clone()),
            (
                "prometheus.yml",
                json!({
                    "global": {"evaluation_interval": if pace == Pace::Fast { "1s" } else { "30s" }},
                    "rule_files": ["rules.yml"],
                    "scrape_configs": jobs,
                    "alerting": {"alertmanagers": [{"static_configs": [{"targets": [format!("127.0.0.1:{alertmanager}")]}]}]},
                }),
            ),
            ("alertmanager.yml", alertmanager_config(teams, port, pace)),
        ] {
            std::fs::write(folder.path().join(name), config.to_string()).unwrap();
        }
        let servers = [
            ("prometheus", prometheus, "--config.file=prometheus.yml --storage.tsdb.path=series"),
            (
                "prometheus-alertmanager",
                alertmanager,
                "--config.file=alertmanager.yml --storage.path=state --cluster.listen-address=",
            ),
        ];
        let servers = servers.map(|(program, port, flags)| {
            let mut command = Command::new(program);
            command.args(flags.split(' ')).arg(format!("--web.listen-address=127.0.0.1:{port}"));
            command.current_dir(&folder).stderr(Stdio::null()).spawn().unwrap()
        });
        let received = RefCell::default();
        Pager { servers: servers.into(), notifications, received, prometheus, alertmanager, _folder: folder }
    }

    pub fn sees(&self, query: &str) -> bool {
        let found = run("promtool", &["query", "instant", &format!("http://127.0.0.1:{}", self.prometheus), query], "");
        found.is_ok_and(|series| series.contains("=>"))
    }

    /// The alerts in the first notification that a team gets.
    pub fn await_page(&self, team: Namespace) -> Vec<Json> {
        until(&format!("{} is paged", team.0), || {
            let mut received = self.received.borrow_mut();
            received.extend(self.notifications.try_iter());
            let page = received.iter().find(|page| page["receiver"] == format!("{}/team/pager", team.0))?;
            page["alerts"].as_array().cloned()
        })
    }

    /// All that Alertmanager holds, whether or not it tells anybody.
    pub fn alerts(&self) -> Vec<Json> {
        let mut connection = TcpStream::connect(("127.0.0.1", self.alertmanager)).unwrap();
        connection.write_all(b"GET /api/v2/alerts HTTP/1.0\r\n\r\n").unwrap();
        let reply = std::io::read_to_string(connection).unwrap();
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        self.servers.iter_mut().for_each(|server| drop((server.kill(), server.wait())));
    }
}
