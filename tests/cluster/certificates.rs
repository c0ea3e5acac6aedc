//! Certificates change under the API server, and no pod goes without its sidecar.

use std::path::Path;

use serde_json::{Value as Json, json};

use crate::harness::*;
use crate::helm::*;

const NEW_CERTIFICATE: &str = "openssl req -x509 -days 30 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

fn shell(folder: &Path, script: &str) -> String {
    run("sh", &["-ec", &format!("cd {}; {script}", folder.display())], "").unwrap()
}

/// The serial number of the certificate of each operator.
fn served(port: u16) -> Vec<String> {
    let serial = |pod: &Json| {
        let address = pod["status"]["podIP"].as_str().unwrap();
        shell(Path::new("/"), &format!("openssl s_client -connect {address}:{port} | openssl x509 -noout -serial"))
    };
    operator_pods().iter().map(serial).collect()
}

fn await_new_certificates(port: u16, before: &[String]) {
    eventually("each operator has a new certificate", || served(port).iter().all(|now| !before.contains(now)));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn the_serving_certificate_and_the_authority_are_renewed_with_no_failed_admission() {
    let operator = alone();
    let (here, folder) = (Namespace::opted_in("rotation"), tempfile::tempdir().unwrap());
    here.start(&here.bundle(&[checker("a")], here));
    let stored = || SYSTEM.get("secret/telltale")["data"].take();
    let store =
        |data: Json| SYSTEM.run(&format!("patch secret/telltale --type=merge --patch={}", json!({"data": data})));
    let first = stored();

    here.while_admitting(|| {
        operator.upgrade(CHART, "operator.extraArgs={--certificate-renewal=2s}");
        (0..2).for_each(|_| await_new_certificates(9443, &served(9443)));

        let key = format!("echo {} | base64 -d > ca.key", first["ca.key"]);
        let aged = shell(
            folder.path(),
            &format!("{key}; openssl req -x509 -days 30 -key ca.key -subj '/CN=Telltale CA' | base64 -w0"),
        );
        store(json!({"ca.crt": aged}));
        eventually("the authority is renewed, and the API server is told", || {
            let told =
                SYSTEM.get("mutatingwebhookconfiguration/telltale")["webhooks"][0]["clientConfig"]["caBundle"].take();
            told == stored()["ca.crt"] && told != aged && told != first["ca.crt"]
        });
        store(Json::Null);
        eventually("a Secret that was emptied is filled again", || stored()["ca.key"] == first["ca.key"]);
        operator.roll_back();
    });
    // The sidecar knows only the first authority, and has had to connect again.
    here.send("a", false, 1);
    here.await_finding("Shadow", "Open");
}

/// The test does what cert-manager would: it fills the Secret, and gives the API server the authority.
#[test]
#[ignore = "needs a cluster: make test"]
fn the_webhooks_follow_a_certificate_from_cert_manager() {
    let operator = alone();
    let (here, folder) = (Namespace::opted_in("cert-manager"), tempfile::tempdir().unwrap());
    here.serve(&here.bundle(&[checker("a")], here));
    for (kind, plural) in [("Issuer", "issuers"), ("Certificate", "certificates")] {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "cert-manager.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let name = format!("{plural}.cert-manager.io");
        here.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec}));
        await_established(|| here.get(&format!("crd/{name}")));
    }
    let objects = render("certManager.enabled=true,crds.install=false");
    let wanted = &find(&objects, "Certificate", "telltale-webhook")["spec"];
    let authority = shell(
        folder.path(),
        &format!("{NEW_CERTIFICATE} -subj /CN=other -keyout ca.key -out ca.crt; base64 -w0 ca.crt"),
    );
    let issue = || {
        let (host, secret) = (&wanted["dnsNames"][0], &wanted["secretName"]);
        let leaf = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{host} -subj /CN=webhook");
        shell(
            folder.path(),
            &format!("{NEW_CERTIFICATE} -CA ca.crt -CAkey ca.key {leaf} -keyout tls.key -out tls.crt"),
        );
        let manifest = shell(
            folder.path(),
            &format!("kubectl create secret tls {secret} --cert tls.crt --key tls.key --dry-run=client -o json"),
        );
        SYSTEM.try_run("apply --filename=-", &manifest).unwrap();
    };
    issue();
    operator.upgrade(CHART, "certManager.enabled=true");
    let injector = "mutatingwebhookconfiguration/telltale";
    assert_eq!(
        SYSTEM.get(injector)["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "telltale-system/telltale-webhook"
    );
    let patch = json!({"webhooks": [{"name": "inject.telltale.dev", "clientConfig": {"caBundle": authority}}]});
    SYSTEM.run(&format!("patch {injector} --patch={patch}"));
    eventually("the API server trusts it", || has_sidecar(&here.dry_run(&pod("new"))));

    here.while_admitting(|| {
        let before = served(9445);
        issue();
        await_new_certificates(9445, &before);
        here.start_pod(&pod("app"));
        here.await_metric("telltale_checkers_loaded 1");
    });
    operator.roll_back();
    SYSTEM.run("delete secret/telltale-webhook");
}
