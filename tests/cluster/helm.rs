//! Helm, on Telltale's release.

use serde_json::Value as Json;

use crate::harness::*;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/telltale");

pub fn helm(command: &str) -> Result<String, String> {
    run("helm", &["--namespace", SYSTEM.0].into_iter().chain(command.split(' ')).collect::<Vec<_>>(), "")
}

/// `values` is as for `--set`. Other flags may follow it.
pub fn render(values: &str) -> Vec<Json> {
    render_release("telltale", values)
}

pub fn render_release(release: &str, values: &str) -> Vec<Json> {
    let text = helm(&format!("template {release} {CHART} --set={values}")).unwrap();
    // One at a time, since the parser's limits are on all that it is given.
    let documents = text.split("\n---\n").map(|document| serde_saphyr::from_str::<Json>(document).unwrap());
    documents.filter(Json::is_object).collect()
}

pub fn find<'a>(objects: &'a [Json], kind: &str, name: &str) -> &'a Json {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

impl Alone {
    /// Returns once the old pods have gone.
    pub fn upgrade(&self, chart: &str, values: &str) {
        self.change(&format!("upgrade telltale {chart} --reuse-values --set={values}"));
    }

    pub fn roll_back(&self) {
        self.change("rollback telltale");
    }

    fn change(&self, command: &str) {
        helm(&format!("{command} --wait --timeout=3m")).unwrap();
        SYSTEM.run("rollout status deployment/telltale --timeout=2m");
        eventually("the old operators have gone", || operator_pods().len() == 2);
        leader();
    }
}
