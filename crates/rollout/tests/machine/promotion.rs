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
    harness.pass_trial();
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
    assert_eq!(harness.production(), [("one".into(), Mode::Shadow)]);
    harness.pass_trial();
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

#[test]
fn a_burst_does_not_pass_however_large_and_a_nightly_job_does_on_its_third_night() {
    // Each case has the seconds between two batches of passes, their size, and when the gate is passed.
    for (interval, size, passed_at) in [(60, 10, Some(3600)), (DAY, 46_000, Some(2 * DAY)), (30 * DAY, 46_000, None)] {
        let mut harness = Harness::new();
        harness.is_traffic_steady = false;
        let left_at = (0..3 * DAY).step_by(60).find(|now| {
            harness.now = *now;
            // A probe keeps it from being blind.
            let probe = u64::from(now % 1800 == 0);
            harness.step(Counts { passed: if now % interval == 0 { size } else { probe }, ..Counts::default() });
            harness.newest().stage.name == "production"
        });
        assert_eq!(left_at, passed_at, "{size} every {interval} s: {}", harness.waiting());
        assert_eq!(harness.waiting().contains("its checks came in a burst"), passed_at.is_none());
    }
}

#[test]
fn neither_the_other_items_of_a_list_nor_true_violations_fill_the_gate() {
    let mut harness = Harness::new();
    harness.meet("staging", json!({"repeats": 45_999}));
    harness.violate(46_000);
    harness.judge_all(Verdict::TruePositive);
    harness.pass(1);
    harness.wait(3600);
    assert!(harness.waiting().starts_with("needs about 450 more checks"), "{}", harness.waiting());
}

#[test]
fn a_checker_is_held_until_a_mutant_an_example_or_a_true_finding_shows_that_it_can_fail() {
    let mut harness = Harness::new();
    harness.set_rules(json!([{"assert": "!has(result.valeu)"}]));
    harness.edit(|spec| spec.has_failing_example = false);
    harness.meet("staging", json!({"mutantsTried": 60}));
    harness.earn();
    assert_eq!(harness.reason(), Some(WaitReason::CannotFail));
    assert!(harness.waiting().contains("caught none of 60 mutants"), "{}", harness.waiting());
    type Proof = fn(&mut Harness);
    let proofs: [(Proof, &str); 3] = [
        (|harness| harness.meet("staging", json!({"mutantsTried": 40, "mutantsCaught": 25})), "25% of 100 mutants"),
        (|harness| harness.edit(|spec| spec.has_failing_example = true), "0% of 60 mutants"),
        (|harness| (harness.violate(1), harness.judge_all(Verdict::TruePositive)).0, "0% of 60 mutants"),
    ];
    for (prove, share) in proofs {
        let mut harness = harness.clone();
        prove(&mut harness);
        let record = harness.newest().visited[0].record.as_deref().unwrap_or(harness.waiting());
        assert!(record.contains(&format!("against a limit of 0.01, and {share} caught")), "{record}");
    }
}

#[test]
fn a_checker_passes_the_bound_in_production_in_shadow_before_it_pages_there() {
    let mut entered = Harness::new();
    entered.pass(PLENTY);
    entered.wait(3600);
    assert_eq!((entered.production(), entered.status.phase), (vec![("one".into(), Mode::Shadow)], Phase::Climbing));
    assert!(entered.waiting().starts_with("it runs in Shadow until it passes the bound in production: needs about"));
    type Change = fn(&mut Harness);
    let changes: [(Change, Mode, &[&str]); 5] = [
        (|harness| harness.pass(400), Mode::Shadow, &[]),
        (|harness| harness.pass(500), Mode::Alerting, &["Paging"]),
        (|harness| harness.approve("production", "production", "one", true), Mode::Alerting, &["Paging", "Waived"]),
        (|harness| harness.approve("staging", "production", "one", true), Mode::Shadow, &[]),
        (|harness| (harness.edit(|it| it.rollout.paused = Some(true)), harness.pass(500)).0, Mode::Shadow, &[]),
    ];
    for (index, (change, mode, events)) in changes.into_iter().enumerate() {
        let mut harness = entered.clone();
        assert_eq!(
            (&harness.events(change)[..], harness.production()),
            (events, vec![("one".into(), mode)]),
            "{index}"
        );
    }

    // It is wrong about production's traffic, and an old sidecar's claim to page counts for nothing.
    entered.report("production", Mode::Alerting, |tally| tally.violations = 200);
    entered.pass(PLENTY);
    assert_eq!(entered.reason(), Some(WaitReason::TooManyFalsePositives));
    assert_eq!([entered.production()[0].1, entered.status.findings[0].stage.mode], [Mode::Shadow; 2]);
}

#[test]
fn a_canarys_soak_begins_when_it_pages() {
    let mut harness = Harness::with_stages(json!([stages()[0], canary()[1], canary()[2]]));
    harness.pass(PLENTY);
    (0..3).for_each(|_| harness.wait(3600));
    harness.pass_trial();
    harness.wait(3599);
    assert_eq!(harness.shares(), [("one".into(), Mode::Alerting, Share::first(10))]);
    harness.wait(1);
    assert_eq!(harness.shares(), [("one".into(), Mode::Alerting, Share::ALL)]);
}
