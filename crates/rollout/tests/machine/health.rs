use crate::harness::*;

#[test]
fn each_way_of_going_blind_is_named_and_ends() {
    type Change = fn(&mut Harness);
    let ways: [(Change, BlindReason); 4] = [
        (|harness| harness.trickle = false, BlindReason::Stopped),
        (|harness| harness.coverage.covered = 1, BlindReason::LowCoverage),
        (|harness| harness.step(Counts { inconclusive: 100, ..Counts::default() }), BlindReason::Inconclusive),
        (|harness| harness.step(Counts { errors: 20, ..Counts::default() }), BlindReason::Errors),
    ];
    for (blind, reason) in ways {
        let mut harness = Harness::promoted();
        // The checks that earned its promotion are no longer recent.
        harness.status.newest.as_mut().unwrap().evidence[1].health.recent.clear();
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
fn only_a_checker_that_decides_next_to_nothing_is_blind_and_held() {
    // The other items of a list are decided checks too.
    for (inconclusive_percent, repeats, is_blind) in
        [(27, 0, false), (80, 0, false), (95, 0, true), (95, 50_000, false)]
    {
        let mut harness = Harness::new();
        harness.activity = Some(("staging", Activity { repeats, ..Activity::default() }));
        let inconclusive = inconclusive_percent * 1000;
        harness.step(Counts { passed: 100_000 - inconclusive, inconclusive, ..Counts::default() });
        harness.trickle = true;
        harness.wait(3600);
        assert_eq!(harness.newest().stage.name == "staging", is_blind, "{inconclusive_percent}%");
        assert_eq!(harness.reason() == Some(WaitReason::Blind), is_blind, "{inconclusive_percent}%");
    }
}

/// The minutes in which the checker is blind, if its second rule gets events in the minutes that `is_busy` picks.
fn blind_minutes(second_rule: Json, is_busy: fn(i64) -> bool) -> Vec<i64> {
    let mut harness = Harness::with_stages(json!([stages()[0]]));
    harness.set_rules(json!([{"ops": ["get"], "assert": "args.fine"}, second_rule]));
    harness.trickle = true;
    let is_blind = |minute: &i64| {
        harness.now += 59;
        harness.meet("staging", json!({"rules": [100, if is_busy(*minute) { 100 } else { 0 }]}));
        let blind = harness.newest().blindness().next();
        blind.inspect(|(_, it)| assert!(it.message.starts_with("no event has reached rule `w` since"))).is_some()
    };
    (0..300).filter(is_blind).collect()
}

#[test]
fn a_rule_that_stops_is_missed_for_as_long_as_it_was_busy_and_a_pattern_is_learnt() {
    let rule = || json!({"name": "w", "ops": ["put"], "assert": "args.fine"});
    assert_eq!(blind_minutes(rule(), |minute| minute <= 100), Vec::from_iter(106..=200));
    assert_eq!(blind_minutes(rule(), |minute| minute % 60 == 0), Vec::from_iter(6..=15));
    let slow = blind_minutes(rule(), |minute| minute % 10 == 0 && minute <= 200);
    assert_eq!(slow, Vec::from_iter((6..10).chain(231..300)));
    assert_eq!(blind_minutes(rule(), |_| false), [0; 0]);
    let on_failure = json!({"name": "w", "outcomes": ["fail"], "assert": "args.fine"});
    assert_eq!(blind_minutes(on_failure, |minute| minute <= 100), [0; 0]);
}

#[test]
fn a_rule_that_decides_nothing_is_blind_though_probes_pass() {
    let mut harness = Harness::new();
    harness.set_rules(json!([{"ops": ["ping"], "assert": "args.fine"}, {"ops": ["get"], "assert": "args.fine"}]));
    harness.trickle = true;
    let mut minute = |decided: &[usize]| {
        harness.now += 59;
        harness.meet("staging", json!({"rules": [100, 100], "undecided": [0, 99], "decided": decided}));
        harness.newest().blindness().next().map(|(_, blind)| blind.message.clone())
    };
    assert_eq!([0; 5].map(|_| minute(&[0])), [const { None }; 5]);
    assert_eq!(minute(&[0]).unwrap(), "the last 594 checks of rules[1] were all inconclusive");
    assert_eq!(minute(&[0, 1]), None);
}

#[test]
fn a_checker_that_never_gets_a_check_in_production_is_blind_there() {
    let mut harness = Harness::new();
    harness.approve("production", "production", "one", true);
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
    alone.coverage = Coverage { pods: 1, covered: 1, ..Coverage::default() };
    alone.wait(1);
    set_checker(&mut harness, json!("Pod"));
    for cured in [alone, harness] {
        assert_eq!((cured.status.blind, &*cured.newest().stage.name), (None, "production"));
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
