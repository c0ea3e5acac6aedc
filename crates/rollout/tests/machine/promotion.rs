use crate::world::*;

#[test]
fn every_part_of_the_gate_holds_a_checker_on_its_own() {
    type Obstruct = fn(&mut World);
    let cases: [(Obstruct, WaitReason, &str); 7] = [
        (
            |world| world.step(Counts { errors: 500, ..Counts::default() }),
            WaitReason::TooManyFalsePositives,
            "500 errors",
        ),
        (|world| world.step(Counts { errors: 45, ..Counts::default() }), WaitReason::NeedsChecks, "45 errors"),
        (|world| world.violate(1), WaitReason::Findings, "is open"),
        (|world| world.coverage.covered = 8, WaitReason::LowCoverage, "8 of 10 pods"),
        (|world| world.allow("production", &["bundles"]), WaitReason::NoConsent, "allow-alerting-from=staging"),
        (|world| drop(world.consents.remove("production")), WaitReason::NoConsent, "does not exist"),
        (|world| world.edit(|spec| spec.rollout.paused = Some(true)), WaitReason::Paused, "paused"),
    ];
    for (obstruct, reason, words) in cases {
        let mut world = World::new();
        world.pass(PLENTY);
        world.wait(3590);
        assert_eq!(world.reason(), Some(WaitReason::Soaking));
        obstruct(&mut world);
        world.wait(10);
        let waiting = world.newest().waiting.clone().unwrap();
        assert!(waiting.reason == reason && waiting.message.contains(words), "{waiting:?}");
        assert_eq!(world.production(), []);
    }
    assert_eq!(World::promoted().production(), [("one".into(), Mode::Alerting)]);
}

#[test]
fn no_traffic_means_no_promotion_and_no_writes() {
    let mut world = World::new();
    world.wait(1_000_000);
    let before = world.status.clone();
    world.wait(1_000_000);
    assert_eq!((world.reason(), &world.status), (Some(WaitReason::NeedsChecks), &before));
}

#[test]
fn the_soak_begins_with_the_first_check() {
    let mut world = World::new();
    world.wait(100_000);
    world.pass(PLENTY);
    world.wait(3599);
    assert_eq!(world.reason(), Some(WaitReason::Soaking));
    world.wait(1);
    assert_eq!(world.newest().stage.name, "production");
}

fn canary() -> Json {
    let production =
        |name, mode, percent| json!({"name": name, "namespace": "production", "mode": mode, "percent": percent});
    json!([production("dark", "Shadow", 100), production("canary", "Alerting", 10), production("all", "Alerting", 100)])
}

#[test]
fn a_canary_pages_from_its_share_and_the_incumbent_from_the_rest() {
    let (few, rest) = (Share::first(10), Share::ALL - Share::first(10));
    let mut world = World::with_stages(canary());
    world.earn();
    assert_eq!(world.shares(), [("one".into(), Mode::Shadow, rest), ("one".into(), Mode::Alerting, few)]);
    world.report("production", Mode::Shadow, |tally| tally.violations = 1);
    assert_eq!(world.status.findings[0].stage.name, "dark");
    world.judge_all(Verdict::TruePositive);
    // The checks of the dark stage count, so it only has to soak.
    world.wait(3600);
    assert_eq!(world.shares(), [("one".into(), Mode::Alerting, Share::ALL)]);

    world.edit(|spec| spec.revision = "two".into());
    world.earn();
    let expected =
        [("two".into(), Mode::Shadow, rest), ("two".into(), Mode::Alerting, few), ("one".into(), Mode::Alerting, rest)];
    assert_eq!(world.shares(), expected);
}

#[test]
fn an_incumbent_with_other_pods_keeps_all_of_them_through_a_canary() {
    let mut world = World::with_stages(canary());
    (0..2).for_each(|_| world.earn());
    world.edit(|spec| {
        (spec.revision, spec.selector) =
            ("two".into(), serde_json::from_value(json!({"matchLabels": {"a": "b"}})).unwrap())
    });
    world.earn();
    assert_eq!(world.shares().last(), Some(&("one".into(), Mode::Alerting, Share::ALL)));
}

fn manual() -> Json {
    let mut stages = stages();
    stages[1]["approval"] = "Manual".into();
    stages
}

#[test]
fn only_an_approval_in_the_stages_namespace_for_that_revision_opens_it() {
    let mut world = World::with_stages(manual());
    assert_eq!(world.events(World::earn), ["NeedsApproval"]);
    for (namespace, stage, revision) in
        [("staging", "production", "one"), ("production", "staging", "one"), ("production", "production", "two")]
    {
        world.approve(namespace, stage, revision, false);
        assert_eq!((world.reason(), world.newest().proven), (Some(WaitReason::NeedsApproval), true));
    }
    assert_eq!(world.events(|world| world.approve("production", "production", "one", false)), ["Promoted", "Approved"]);
    assert_eq!((world.production(), world.status.phase), (vec![("one".into(), Mode::Alerting)], Phase::Promoted));
}

#[test]
fn a_checker_that_goes_bad_while_it_awaits_approval_does_not_enter() {
    let mut world = World::with_stages(manual());
    world.earn();
    world.violate(500);
    world.approve("production", "production", "one", false);
    assert_eq!(
        (world.production(), world.reason(), world.newest().proven),
        (vec![], Some(WaitReason::TooManyFalsePositives), false)
    );
}

#[test]
fn a_waiver_skips_the_gate_but_not_a_pause_and_proves_nothing() {
    let mut world = World::new();
    world.edit(|spec| spec.rollout.paused = Some(true));
    world.approve("production", "production", "one", true);
    assert_eq!(world.reason(), Some(WaitReason::Paused));
    assert_eq!(world.events(|world| world.edit(|spec| spec.rollout.paused = None)), ["Waived"]);
    assert_eq!((world.production(), world.newest().proven), (vec![("one".into(), Mode::Alerting)], false));
}

#[test]
fn a_first_stage_that_pages_runs_nothing_until_it_is_approved_even_if_it_was_shadow() {
    let stage = |mode| json!([{"name": "only", "namespace": "production", "mode": mode, "approval": "Manual"}]);
    let mut world = World::with_stages(stage("Shadow"));
    assert_eq!((world.production(), world.status.phase), (vec![], Phase::Climbing));
    world.approve("production", "only", "one", false);
    world.approvals.clear();
    world.edit(|spec| spec.rollout.stages = serde_json::from_value(stage("Alerting")).unwrap());
    assert_eq!((world.production(), world.reason()), (vec![], Some(WaitReason::NeedsApproval)));
    world.approve("production", "only", "one", false);
    assert_eq!(world.production(), [("one".into(), Mode::Alerting)]);
}

#[test]
fn a_last_shadow_stage_proves_a_revision_for_another_cluster_and_a_quiet_night_does_not_undo_that() {
    let mut world = World::with_stages(json!([stages()[0]]));
    assert!(!world.newest().proven);
    world.earn();
    world.trickle = false;
    world.wait(DAY);
    assert_eq!((world.newest().proven, world.status.blind), (true, Some(BlindReason::Stopped)));
    world.violate(1);
    assert!(!world.newest().proven);
}
