//! The tap under each level of Pod Security.

use serde_json::{Value as Json, json};

use crate::harness::*;

const LEVEL: &str = "pod-security.kubernetes.io/enforce";

fn has_tap(pod: &Json) -> bool {
    items(&pod["spec"]["initContainers"]).any(|container| container["name"] == "telltale-tap")
}

/// Gives the reason why the pod is not covered, once that has `words`.
fn await_uncovered(here: Namespace, pod: &str, words: &str) -> Json {
    until(&format!("status says {words:?} of {pod}"), || {
        let bundle = here.get("checkerbundle/test");
        let mut uncovered = items(&bundle["status"]["uncoveredPods"]);
        uncovered.find(|it| it["name"] == pod && it["reason"].as_str().unwrap().contains(words)).cloned()
    })
}

#[test]
#[ignore = "needs a cluster: make test"]
fn pods_start_under_each_level_of_pod_security_and_status_says_what_their_taps_lack() {
    let _operator = shared();
    let here = Namespace::opted_in("tap-levels");
    here.run("annotate namespace tap-levels telltale.dev/allow-tap=6379");
    let mut bundle = here.bundle(&[checker("get")], here);
    bundle["spec"]["events"] = json!({"sources": [{"name": "wire", "type": "Wire", "protocol": "Redis"}]});
    here.serve(&bundle);

    eventually("pods get a sidecar", || has_sidecar(&here.dry_run(&pod("restricted"))));
    here.start_pod(&pod("restricted"));
    assert!(!has_tap(&here.get("pod/restricted")));
    for level in ["baseline", "privileged"] {
        here.run(&format!("label --overwrite namespace tap-levels {LEVEL}={level}"));
        eventually("pods get a tap", || {
            let pod = here.dry_run(&pod(level));
            has_tap(&pod) && pod.to_string().contains(r#""add":["NET_RAW"]"#) == (level == "privileged")
        });
        let mut pod = pod(level);
        pod["spec"]["containers"][0]["command"][3] =
            "trap exit TERM; busybox nc -ll -p 6380 -e busybox true & wait".into();
        here.start_pod(&pod);
        let tap = &here.get(&format!("pod/{level}"))["spec"]["initContainers"][1];
        assert!(items(&tap["volumeMounts"]).all(|mount| mount["name"] == "telltale-socket"), "{tap}");
    }

    let refused = await_uncovered(here, "restricted", "Pod Security");
    assert!(refused["cause"] == "NoTap" && refused["remedy"].as_str().unwrap().contains(LEVEL), "{refused}");
    // Only a tap that captures gets as far as to name the port that the application listens on.
    for level in ["baseline", "privileged"] {
        assert_eq!(await_uncovered(here, level, "6380")["cause"], "TapBlind");
    }
    let doctor = std::process::Command::new(binaries().join("telltale")).args(["doctor", "-n", here.0]).output();
    let report = String::from_utf8(doctor.unwrap().stdout).unwrap();
    assert!(
        report.contains("Pod Security") && report.contains("6380") && !report.contains("TELLTALE_SOCKET"),
        "{report}"
    );

    here.run("annotate namespace tap-levels telltale.dev/allow-tap-");
    here.await_metric_in("baseline", "telltale_checkers_loaded 0");
    assert!(!has_tap(&here.dry_run(&pod("late"))));
}
