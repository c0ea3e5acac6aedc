use crate::harness::*;

#[test]
fn the_incumbent_pages_until_its_successor_has_earned_it() {
    let mut harness = Harness::promoted();
    for revision in ["two", "three"] {
        harness.edit(|spec| spec.revision = revision.into());
        assert_eq!(
            (harness.production(), &*harness.newest().stage.name),
            (vec![("one".into(), Mode::Alerting)], "staging")
        );
    }
    harness.pass(PLENTY);
    harness.wait(3600);
    assert_eq!(harness.production(), [("three".into(), Mode::Shadow), ("one".into(), Mode::Alerting)]);
    harness.pass_trial();
    assert_eq!((harness.production(), &harness.status.incumbent), (vec![("three".into(), Mode::Alerting)], &None));
}

#[test]
fn reverting_to_the_incumbent_resumes_it() {
    let mut harness = Harness::promoted();
    harness.trickle = false;
    harness.wait(1);
    let before = harness.newest().clone();
    harness.edit(|spec| spec.revision = "two".into());
    harness.edit(|spec| spec.revision = "one".into());
    assert_eq!((harness.newest(), &harness.status.incumbent), (&before, &None));
}

#[test]
fn no_edit_of_the_stages_pages_a_checker_that_has_passed_no_gate() {
    let [staging, production] = [0, 1].map(|index| stages()[index].clone());
    let first = json!({"name": "first", "mode": "Shadow"});
    let turned = json!({"name": "staging", "namespace": "production", "mode": "Alerting"});
    for edited in [json!([first, production, staging]), json!([first, turned])] {
        let mut harness = Harness::new();
        harness.edit(|spec| spec.rollout.stages = serde_json::from_value(edited).unwrap());
        assert_eq!((harness.production(), &*harness.newest().stage.name), (vec![], "first"));
    }
}

#[test]
fn renaming_stages_or_adding_one_does_not_stop_a_promoted_checker_paging() {
    let [staging, production] = [0, 1].map(|index| stages()[index].clone());
    let renamed = json!({"name": "live", "namespace": "production", "mode": "Alerting"});
    let dark = json!({"name": "dark", "namespace": "production", "mode": "Shadow"});
    for edited in [json!([staging, renamed]), json!([staging, dark, production]), json!([dark, production])] {
        let mut harness = Harness::promoted();
        harness.edit(|spec| spec.rollout.stages = serde_json::from_value(edited).unwrap());
        assert_eq!(harness.production(), [("one".into(), Mode::Alerting)]);
    }
}

#[test]
fn renaming_every_stage_at_once_keeps_the_incumbent_paging() {
    let mut harness = Harness::promoted();
    harness.edit(|spec| spec.revision = "two".into());
    harness.edit(|spec| spec.rollout.stages.iter_mut().for_each(|stage| stage.name += "-new"));
    assert_eq!(
        (harness.production(), &*harness.newest().stage.name),
        (vec![("one".into(), Mode::Alerting)], "staging-new")
    );
}

#[test]
fn a_stage_that_is_added_behind_a_checker_must_be_passed_too() {
    let mut harness = Harness::promoted();
    harness.allow("europe", &["bundles", "alerting"]);
    let europe = |name, mode| json!({"name": name, "namespace": "europe", "mode": mode});
    let edited = json!([stages()[0], europe("dark-eu", "Shadow"), europe("live-eu", "Alerting"), stages()[1]]);
    harness.edit(|spec| spec.rollout.stages = serde_json::from_value(edited).unwrap());
    harness.wait(100_000);
    assert_eq!(
        (harness.production(), &*harness.newest().stage.name),
        (vec![("one".into(), Mode::Alerting)], "dark-eu")
    );
    assert!(harness.newest().visited.iter().all(|visit| visit.stage.name != "live-eu"));
}

#[test]
fn a_revert_resumes_a_revision_that_never_paged_but_its_time_away_is_no_soak() {
    let mut harness = Harness::new();
    harness.pass(PLENTY);
    harness.wait(3000);
    assert_eq!(harness.events(|harness| harness.edit(|spec| spec.revision = "two".into())), ["Restarted"]);
    harness.wait(DAY);
    assert_eq!(harness.events(|harness| harness.edit(|spec| spec.revision = "one".into())), ["Resumed"]);
    assert_eq!(harness.reason(), Some(WaitReason::Soaking));
    harness.wait(600);
    harness.pass_trial();
    assert_eq!(harness.production(), [("one".into(), Mode::Alerting)]);
}

#[test]
fn a_bundle_that_comes_back_resumes_with_its_incumbent() {
    let mut harness = Harness::promoted();
    harness.edit(|spec| spec.revision = "two".into());
    harness.report("staging", Mode::Shadow, |tally| tally.violations = 1);
    harness.has_bundle = false;
    assert_eq!(harness.events(|harness| harness.wait(1)), ["Removed"]);
    assert_eq!((harness.production(), harness.open_findings(), harness.status.phase), (vec![], 0, Phase::Removed));
    let is_expired_after =
        |days| is_expired(&harness.status, jiff::Timestamp::from_second(harness.now + days * DAY).unwrap());
    assert_eq!([6, 7].map(is_expired_after), [false, true]);

    let mut other = harness.clone();
    harness.has_bundle = true;
    harness.wait(DAY);
    assert_eq!((harness.production(), harness.against()), (vec![("one".into(), Mode::Alerting)], 1));
    // What was removed does not page beside a different checker of its name.
    other.has_bundle = true;
    other.edit(|spec| spec.revision = "three".into());
    assert_eq!(other.production(), []);
}

#[test]
fn evidence_is_kept_for_a_week_and_many_edits_do_not_push_out_the_revision_that_climbed() {
    for (days, resumes) in [(6, true), (7, false)] {
        let mut harness = Harness::promoted();
        harness.edit(|spec| spec.revision = "two".into());
        harness.earn();
        (0..30).for_each(|edit| harness.edit(|spec| spec.revision = format!("edit-{edit}")));
        harness.wait(days * DAY);
        harness.edit(|spec| spec.revision = "one".into());
        assert_eq!(harness.status.phase == Phase::Promoted, resumes);
    }
}

#[test]
fn a_violation_that_is_on_its_way_during_an_edit_still_counts() {
    let mut harness = Harness::new();
    let first = harness.newest().assignment.clone();
    harness.edit(|spec| spec.revision = "two".into());
    harness.tally(&first, "staging", Mode::Shadow).violations = 2;
    harness.wait(1);
    assert_eq!((harness.against(), &*harness.status.findings[0].revision), (0, "one"));
}

fn in_production(name: &str, percent: u8, approval: &str) -> Json {
    json!({"name": name, "namespace": "production", "mode": "Alerting", "percent": percent, "approval": approval})
}

#[test]
fn removing_a_canary_does_not_open_the_manual_stage_after_it() {
    let mut harness = Harness::with_stages(json!([
        stages()[0],
        in_production("canary", 10, "Automatic"),
        in_production("all", 100, "Manual")
    ]));
    harness.earn();
    harness.edit(|spec| drop(spec.rollout.stages.remove(1)));
    assert_eq!((harness.production(), harness.reason()), (vec![], Some(WaitReason::NeedsApproval)));
}

#[test]
fn renaming_a_stage_while_adding_a_canary_keeps_every_pod_paging() {
    let mut harness = Harness::promoted();
    let edited = json!([stages()[0], in_production("canary", 10, "Automatic"), in_production("all", 100, "Automatic")]);
    harness.edit(|spec| spec.rollout.stages = serde_json::from_value(edited).unwrap());
    assert_eq!(harness.shares(), [("one".into(), Mode::Alerting, Share::ALL)]);
}
