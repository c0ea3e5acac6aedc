use crate::harness::*;

#[test]
fn a_sidecar_cannot_page_from_a_shadow_stage_or_report_from_elsewhere() {
    let mut harness = Harness::new();
    harness.report("staging", Mode::Alerting, |tally| tally.violations = 1);
    harness.report("production", Mode::Alerting, |tally| tally.violations = 1);
    let stages: Vec<_> =
        harness.status.findings.iter().map(|finding| (&*finding.stage.name, finding.stage.mode)).collect();
    assert_eq!(stages, [("staging", Mode::Shadow)]);
}

#[test]
fn withdrawn_consent_silences_and_then_unloads() {
    let mut harness = Harness::promoted();
    for (allowed, running) in [(&["bundles"][..], vec![("one".into(), Mode::Shadow)]), (&["alerting"], vec![])] {
        harness.allow("production", allowed);
        harness.wait(1);
        assert_eq!((harness.production(), harness.reason()), (running, Some(WaitReason::NoConsent)));
    }
}

#[test]
fn no_finding_pages_once_consent_is_withdrawn() {
    let mut harness = Harness::promoted();
    harness.report("production", Mode::Alerting, |tally| tally.violations = 1);
    harness.allow("production", &["bundles"]);
    harness.report("production", Mode::Alerting, |tally| tally.violations = 2);
    let findings: Vec<_> = harness.status.findings.iter().map(|it| (it.stage.mode, it.status.is_open())).collect();
    assert_eq!(findings, [(Mode::Alerting, false), (Mode::Shadow, true)]);
}

#[test]
fn the_status_says_so_when_an_incumbent_has_lost_consent() {
    let mut harness = Harness::promoted();
    harness.edit(|spec| spec.revision = "two".into());
    harness.allow("production", &[]);
    harness.wait(1);
    assert_eq!(harness.reason(), Some(WaitReason::NoConsent));
}

#[test]
fn an_approval_in_staging_waives_no_gate_on_the_way_to_paging_in_production() {
    let mut harness = Harness::with_stages(json!([stages()[0], stages()[1], {"name": "last", "mode": "Shadow"}]));
    harness.approve("staging", "last", "one", true);
    assert_eq!((harness.production(), harness.reason()), (vec![], Some(WaitReason::NeedsChecks)));
}

#[test]
fn a_wait_lists_its_causes_and_one_stored_without_them_is_filled_in() {
    let mut harness = Harness::new();
    harness.allow("production", &[]);
    harness.pass(1);
    let waiting = harness.newest().waiting.clone().unwrap();
    let reasons: Vec<_> = waiting.causes.iter().map(|cause| cause.reason).collect();
    assert_eq!(reasons, [WaitReason::NoConsent, WaitReason::NeedsChecks, WaitReason::Soaking]);
    let remedy = "kubectl annotate --overwrite namespace production telltale.dev/allow-bundles-from=staging";
    assert_eq!(waiting.causes[0].remedy.as_deref(), Some(remedy));
    let start = format!("namespace production does not allow bundles from staging ({remedy}); needs about");
    assert!(waiting.message.starts_with(&start), "{}", waiting.message);

    let mut stored = json!(harness.status);
    stored["newest"]["waiting"].as_object_mut().unwrap().remove("causes").unwrap();
    let stored: CheckerRolloutStatus = serde_json::from_value(stored).unwrap();
    harness.status = stored.clone();
    harness.trickle = false;
    harness.wait(0);
    assert_eq!(harness.newest().waiting, Some(waiting));
    assert_eq!(Urgency::of_rollout(&stored, &harness.status), Urgency::Notable);
}
