use crate::harness::*;

#[test]
fn each_way_of_going_blind_is_named_and_ends() {
    type Change = fn(&mut Harness);
    let ways: [(Change, BlindReason); 4] = [
        (|harness| harness.trickle = false, BlindReason::Stopped),
        (|harness| harness.coverage.covered = 1, BlindReason::LowCoverage),
        (
            |harness| harness.step(Counts { passed: 89, inconclusive: 11, ..Counts::default() }),
            BlindReason::Inconclusive,
        ),
        (|harness| harness.step(Counts { errors: 10, ..Counts::default() }), BlindReason::Errors),
    ];
    for (blind, reason) in ways {
        let mut harness = Harness::promoted();
        harness.wait(1);
        let events = harness.events(|harness| {
            blind(harness);
            (0..2).for_each(|_| harness.wait(200));
        });
        assert_eq!(
            (events, harness.status.blind, harness.status.phase),
            (vec!["Blind"], Some(reason), Phase::Promoted)
        );
        harness.coverage.covered = 10;
        assert_eq!(harness.events(|harness| harness.pass(PLENTY)), ["Sighted"], "{reason:?}");
    }
}

#[test]
fn a_blind_checker_does_not_leave_its_stage() {
    let mut harness = Harness::new();
    harness.step(Counts { passed: PLENTY, inconclusive: PLENTY, ..Counts::default() });
    harness.trickle = true;
    harness.wait(3600);
    assert_eq!(harness.reason(), Some(WaitReason::Blind));
}

#[test]
fn a_checker_that_never_gets_a_check_in_production_is_blind_there() {
    let mut harness = Harness::promoted();
    harness.trickle = false;
    (0..2).for_each(|_| harness.wait(301));
    assert_eq!(harness.newest().blindness().map(|(namespace, _)| namespace).collect::<Vec<_>>(), ["production"]);
}

#[test]
fn a_nightly_job_is_learnt_and_is_missed_when_it_stops() {
    let mut harness = Harness::promoted();
    let mut blind_nights = 0;
    for _ in 0..30 {
        harness.trickle = false;
        harness.wait(DAY);
        blind_nights += usize::from(harness.status.blind.is_some());
        harness.pass(1);
    }
    harness.trickle = false;
    harness.wait(4 * DAY);
    assert!(blind_nights <= 7 && harness.status.blind == Some(BlindReason::Stopped), "{blind_nights}");
}

#[test]
fn a_checker_that_could_hardly_ever_fail_is_blind_but_one_warm_up_is_not_that() {
    let mut harness = Harness::new();
    (harness.trickle, harness.unproving) = (true, 100);
    harness.wait(10);
    assert_eq!(harness.status.blind, None);
    (0..3).for_each(|_| harness.wait(100));
    assert_eq!(harness.status.blind, Some(BlindReason::Inconclusive));
}

fn blind_message(harness: &Harness) -> &str {
    &harness.newest().blindness().next().unwrap().1.message
}

#[test]
fn a_checker_with_state_and_no_scope_is_blind_and_held_while_there_are_several_pods() {
    let set_checker = |harness: &mut Harness, scope: Json| {
        let checker = json!({"name": "c", "scope": scope, "rules": [{"update": ["state.a = 1"]}]});
        harness.edit(|spec| spec.program.checker = serde_json::from_value(checker).unwrap());
    };
    let mut harness = Harness::new();
    set_checker(&mut harness, Json::Null);
    harness.earn();
    assert_eq!((harness.status.blind, harness.reason()), (Some(BlindReason::NoScope), Some(WaitReason::Blind)));
    assert!(["`scope: Pod`", "`scope: Workload`"].iter().all(|line| blind_message(&harness).contains(line)));

    let mut alone = harness.clone();
    alone.coverage = Coverage { pods: 1, covered: 1 };
    alone.wait(1);
    set_checker(&mut harness, json!("Pod"));
    for cured in [alone, harness] {
        assert_eq!((cured.status.blind, cured.status.phase), (None, Phase::Promoted));
    }
}

#[test]
fn senders_that_are_behind_are_named_until_they_catch_up() {
    let mut harness = Harness::promoted();
    let sender = |number| LaggingSender { pod: format!("p{number}"), name: "worker 7".into() };
    harness.senders_behind = (0..5).map(sender).collect();
    harness.wait(1);
    assert_eq!(harness.status.blind, Some(BlindReason::SenderBehind));
    assert!(
        blind_message(&harness).ends_with("sender `worker 7` in pod p2, and 2 more"),
        "{}",
        blind_message(&harness)
    );
    harness.senders_behind.clear();
    harness.wait(1);
    assert_eq!(harness.status.blind, None);
}

#[test]
fn the_reasons_of_inconclusive_checks_add_up_explain_blindness_and_expire() {
    let checks = |reason, count| InconclusiveChecks { reason, rule: Some("r".into()), op: Some("get".into()), count };
    let recent = |harness: &Harness| harness.newest().evidence[0].health.recent_inconclusive();
    let mut harness = Harness::new();
    for (reason, count) in [(Reason::WarmUp, 30), (Reason::UncapturedValue, 20), (Reason::UncapturedValue, 20)] {
        harness.inconclusive = vec![checks(reason, count)];
        harness.step(Counts { inconclusive: count, ..Counts::default() });
    }
    assert_eq!(recent(&harness), [checks(Reason::UncapturedValue, 40), checks(Reason::WarmUp, 30)]);
    assert!(blind_message(&harness).ends_with(Reason::UncapturedValue.explanation()), "{}", blind_message(&harness));
    for _ in 0..3 {
        harness.pass(100);
        harness.wait(600);
    }
    assert_eq!(recent(&harness), []);
}
