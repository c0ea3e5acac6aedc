//! `scripts/demo` and `scripts/install` change nothing that they did not make.

use serde_json::{Value as Json, json};

use crate::harness::*;

const READER: &str = "demo-reader";

/// A kubeconfig whose user can only read. A script that wrote before it refused would fail for that write instead.
fn read_only_kubeconfig() -> tempfile::NamedTempFile {
    SYSTEM.apply(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": READER},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}],
    }));
    SYSTEM.run(&format!("create clusterrolebinding {READER} --clusterrole={READER} --user={READER}"));
    eventually("the user can read", || SYSTEM.try_run(&format!("get namespaces --as={READER}"), "").is_ok());
    let mut config: Json = serde_json::from_str(&SYSTEM.run("config view --flatten --output=json")).unwrap();
    config["users"][0]["user"]["as"] = READER.into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), config.to_string()).unwrap();
    file
}

#[test]
#[ignore = "needs a cluster: make test"]
fn the_scripts_refuse_what_is_not_theirs_before_they_write() {
    let _operator = alone();
    let kubeconfig = read_only_kubeconfig();
    let as_reader = format!("KUBECONFIG={}", kubeconfig.path().display());
    let failure = |script: &str| {
        let path = format!("{ROOT}/scripts/{script}");
        run("env", &[as_reader.as_str(), path.as_str()], "").err().unwrap_or_default()
    };
    let is_refusal = |said: &str, cause: &str| said.contains(cause) && said.contains("nothing was changed");

    // With nothing in its way, the demo gets as far as its first write, which is to a namespace of its own.
    let said = failure("demo");
    assert!(said.contains(r#"cannot create resource "namespaces""#), "{said}");
    for manifest in ["demo/namespaces.yaml", "demo/bundle.yaml", "tutorial/namespaces.yaml", "tutorial/bundle.yaml"] {
        let file = format!("--filename={ROOT}/examples/{manifest}");
        let output = r#"--output=jsonpath={.metadata.namespace}{.metadata.name}{"\n"}"#;
        let places = kubectl(&["create", "--dry-run=client", &file, output], "").unwrap();
        assert!(!places.is_empty() && places.lines().all(|place| place.starts_with("telltale-")), "{places}");
    }

    for object in
        ["namespace/telltale-system", "namespace/telltale-demo-monitoring", "mutatingwebhookconfiguration/telltale"]
    {
        SYSTEM.run(&format!("label {object} telltale.dev/demo-"));
        let failures = ["demo", "install"].map(failure);
        SYSTEM.run(&format!("label {object} telltale.dev/demo=true"));
        let cause = if object.starts_with("namespace") { object } else { "Telltale is installed here already" };
        for said in failures {
            assert!(is_refusal(&said, cause), "{object}: {said}");
        }
    }

    let taken = Namespace::plain("telltale-demo-production");
    let said = failure("demo");
    assert!(is_refusal(&said, taken.0), "{said}");
}
