use crate::harness::*;

#[test]
fn every_part_of_the_gate_holds_a_checker_on_its_own() {
    type Obstruct = fn(&mut Harness);
    let cases: [(Obstruct, WaitReason, &str); 7] = [
        (
            |harness| harness.step(Counts { errors: 500, ..Counts::default() }),
            WaitReason::TooManyFalsePositives,
            "500 errors",
        ),
        (|harness| harness.step(Counts { errors: 45, ..Counts::default() }), WaitReason::NeedsChecks, "45 errors"),
        (|harness| harness.violate(1), WaitReason::Findings, "is open"),
        (|harness| harness.coverage.covered = 8, WaitReason::LowCoverage, "8 of 10 pods"),
        (|harness| harness.allow("production", &["bundles"]), WaitReason::NoConsent, "allow-alerting-from=staging"),
        (|harness| drop(harness.consents.remove("production")), WaitReason::NoConsent, "does not exist"),
        (|harness| harness.edit(|spec| spec.rollout.paused = Some(true)), WaitReason::Paused, "paused"),
    ];
    for (obstruct, reason, words) in cases {
        let mut harness = Harness::new();
        harness.pass(PLENTY);
        harness.wait(3590);
        assert_eq!(harness.reason(), Some(WaitReason::Soaking));
        obstruct(&mut harness);
        harness.wait(10);
        let waiting = harness.newest().waiting.clone().unwrap();
        assert!(waiting.reason == reason && waiting.message.contains(words), "{waiting:?}");
        assert_eq!(harness.production(), []);
    }
    assert_eq!(Harness::promoted().production(), [("one".into(), Mode::Alerting)]);
}

#[test]
fn no_traffic_means_no_promotion_and_no_writes() {
    let mut harness = Harness::new();
    harness.wait(1_000_000);
    let before = harness.status.clone();
    harness.wait(1_000_000);
    assert_eq!((harness.reason(), &harness.status), (Some(WaitReason::NeedsChecks), &before));
}

#[test]
fn the_soak_begins_with_the_first_check() {
    let mut harness = Harness::new();
    harness.wait(100_000);
    harness.pass(PLENTY);
    harness.wait(3599);
    assert_eq!(harness.reason(), Some(WaitReason::Soaking));
    harness.wait(1);
    assert_eq!(harness.newest().stage.name, "production");
}

fn canary() -> Json {
    let production =
        |name, mode, percent| json!({"name": name, "namespace": "production", "mode": mode, "percent": percent});
    json!([production("dark", "Shadow", 100), production("canary", "Alerting", 10), production("all", "Alerting", 100)])
}

#[test]
fn a_canary_pages_from_its_share_and_the_incumbent_from_the_rest() {
    let (few, rest) = (Share::first(10), Share::ALL - Share::first(10));
    let mut harness = Harness::with_stages(canary());
    harness.earn();
    assert_eq!(harness.shares(), [("one".into(), Mode::Shadow, rest), ("one".into(), Mode::Alerting, few)]);
    harness.report("production", Mode::Shadow, |tally| tally.violations = 1);
    assert_eq!(harness.status.findings[0].stage.name, "dark");
    harness.judge_all(Verdict::TruePositive);
    // The checks of the dark stage count, so it only has to soak.
    harness.wait(3600);
    assert_eq!(harness.shares(), [("one".into(), Mode::Alerting, Share::ALL)]);

    harness.edit(|spec| spec.revision = "two".into());
    harness.earn();
    let expected =
        [("two".into(), Mode::Shadow, rest), ("two".into(), Mode::Alerting, few), ("one".into(), Mode::Alerting, rest)];
    assert_eq!(harness.shares(), expected);
}

#[test]
fn an_incumbent_with_other_pods_keeps_all_of_them_through_a_canary() {
    let mut harness = Harness::with_stages(canary());
    (0..2).for_each(|_| harness.earn());
    harness.edit(|spec| {
        (spec.revision, spec.selector) =
            ("two".into(), serde_json::from_value(json!({"matchLabels": {"a": "b"}})).unwrap())
    });
    harness.earn();
    assert_eq!(harness.shares().last(), Some(&("one".into(), Mode::Alerting, Share::ALL)));
}

fn manual() -> Json {
    let mut stages = stages();
    stages[1]["approval"] = "Manual".into();
    stages
}

#[test]
fn only_an_approval_in_the_stages_namespace_for_that_revision_opens_it() {
    let mut harness = Harness::with_stages(manual());
    assert_eq!(harness.events(Harness::earn), ["NeedsApproval"]);
    for (namespace, stage, revision) in
        [("staging", "production", "one"), ("production", "staging", "one"), ("production", "production", "two")]
    {
        harness.approve(namespace, stage, revision, false);
        assert_eq!((harness.reason(), harness.newest().proven), (Some(WaitReason::NeedsApproval), true));
    }
    assert_eq!(
        harness.events(|harness| harness.approve("production", "production", "one", false)),
        ["Promoted", "Approved"]
    );
    assert_eq!((harness.production(), harness.status.phase), (vec![("one".into(), Mode::Alerting)], Phase::Promoted));
}

#[test]
fn a_checker_that_goes_bad_while_it_awaits_approval_does_not_enter() {
    let mut harness = Harness::with_stages(manual());
    harness.earn();
    harness.violate(500);
    harness.approve("production", "production", "one", false);
    assert_eq!(
        (harness.production(), harness.reason(), harness.newest().proven),
        (vec![], Some(WaitReason::TooManyFalsePositives), false)
    );
}

#[test]
fn a_waiver_skips_the_gate_but_not_a_pause_and_proves_nothing() {
    let mut harness = Harness::new();
    harness.edit(|spec| spec.rollout.paused = Some(true));
    harness.approve("production", "production", "one", true);
    assert_eq!(harness.reason(), Some(WaitReason::Paused));
    assert_eq!(harness.events(|harness| harness.edit(|spec| spec.rollout.paused = None)), ["Waived"]);
    assert_eq!((harness.production(), harness.newest().proven), (vec![("one".into(), Mode::Alerting)], false));
}

#[test]
fn a_first_stage_that_pages_runs_nothing_until_it_is_approved_even_if_it_was_shadow() {
    let stage = |mode| json!([{"name": "only", "namespace": "production", "mode": mode, "approval": "Manual"}]);
    let mut harness = Harness::with_stages(stage("Shadow"));
    assert_eq!((harness.production(), harness.status.phase), (vec![], Phase::Climbing));
    harness.approve("production", "only", "one", false);
    harness.approvals.clear();
    harness.edit(|spec| spec.rollout.stages = serde_json::from_value(stage("Alerting")).unwrap());
    assert_eq!((harness.production(), harness.reason()), (vec![], Some(WaitReason::NeedsApproval)));
    harness.approve("production", "only", "one", false);
    assert_eq!(harness.production(), [("one".into(), Mode::Alerting)]);
}

#[test]
fn a_last_shadow_stage_proves_a_revision_for_another_cluster_and_a_quiet_night_does_not_undo_that() {
    let mut harness = Harness::with_stages(json!([stages()[0]]));
    assert!(!harness.newest().proven);
    harness.earn();
    harness.trickle = false;
    harness.wait(DAY);
    assert_eq!((harness.newest().proven, harness.status.blind), (true, Some(BlindReason::Stopped)));
    harness.violate(1);
    assert!(!harness.newest().proven);
}
