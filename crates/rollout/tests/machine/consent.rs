use crate::world::*;

#[test]
fn a_sidecar_cannot_page_from_a_shadow_stage_or_report_from_elsewhere() {
    let mut world = World::new();
    world.report("staging", Mode::Alerting, |tally| tally.violations = 1);
    world.report("production", Mode::Alerting, |tally| tally.violations = 1);
    let stages: Vec<_> =
        world.status.findings.iter().map(|finding| (&*finding.stage.name, finding.stage.mode)).collect();
    assert_eq!(stages, [("staging", Mode::Shadow)]);
}

#[test]
fn withdrawn_consent_silences_and_then_unloads() {
    let mut world = World::promoted();
    for (allowed, running) in [(&["bundles"][..], vec![("one".into(), Mode::Shadow)]), (&["alerting"], vec![])] {
        world.allow("production", allowed);
        world.wait(1);
        assert_eq!((world.production(), world.reason()), (running, Some(WaitReason::NoConsent)));
    }
}

#[test]
fn no_finding_pages_once_consent_is_withdrawn() {
    let mut world = World::promoted();
    world.report("production", Mode::Alerting, |tally| tally.violations = 1);
    world.allow("production", &["bundles"]);
    world.report("production", Mode::Alerting, |tally| tally.violations = 2);
    let findings: Vec<_> = world.status.findings.iter().map(|it| (it.stage.mode, it.status.is_open())).collect();
    assert_eq!(findings, [(Mode::Alerting, false), (Mode::Shadow, true)]);
}

#[test]
fn the_status_says_so_when_an_incumbent_has_lost_consent() {
    let mut world = World::promoted();
    world.edit(|spec| spec.revision = "two".into());
    world.allow("production", &[]);
    world.wait(1);
    assert_eq!(world.reason(), Some(WaitReason::NoConsent));
}

#[test]
fn an_approval_in_staging_waives_no_gate_on_the_way_to_paging_in_production() {
    let mut world = World::with_stages(json!([stages()[0], stages()[1], {"name": "last", "mode": "Shadow"}]));
    world.approve("staging", "last", "one", true);
    assert_eq!((world.production(), world.reason()), (vec![], Some(WaitReason::NeedsChecks)));
}

#[test]
fn a_wait_lists_its_causes_and_one_stored_without_them_is_filled_in() {
    let mut world = World::new();
    world.allow("production", &[]);
    world.pass(1);
    let waiting = world.newest().waiting.clone().unwrap();
    let reasons: Vec<_> = waiting.causes.iter().map(|cause| cause.reason).collect();
    assert_eq!(reasons, [WaitReason::NoConsent, WaitReason::NeedsChecks, WaitReason::Soaking]);
    let remedy = "kubectl annotate --overwrite namespace production telltale.dev/allow-bundles-from=staging";
    assert_eq!(waiting.causes[0].remedy.as_deref(), Some(remedy));
    let start = format!("namespace production does not allow bundles from staging ({remedy}); needs about");
    assert!(waiting.message.starts_with(&start), "{}", waiting.message);

    let mut stored = json!(world.status);
    stored["newest"]["waiting"].as_object_mut().unwrap().remove("causes").unwrap();
    let stored: CheckerRolloutStatus = serde_json::from_value(stored).unwrap();
    world.status = stored.clone();
    world.trickle = false;
    world.wait(0);
    assert_eq!(world.newest().waiting, Some(waiting));
    assert_eq!(Urgency::of_rollout(&stored, &world.status), Urgency::News);
}
