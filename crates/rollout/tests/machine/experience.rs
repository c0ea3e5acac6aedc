//! Which violations of a promoted checker stay in Shadow.

use crate::harness::*;

/// In staging it met `put` and `get`, and `ping`, which no rule names. No event has reached the rule `scans`.
fn soaked() -> Harness {
    let mut harness = Harness::new();
    harness.coverage = Coverage { pods: 1, covered: 1, ..Coverage::default() };
    harness.set_rules(json!([
        {"ops": ["put"], "update": ["state.a = args.a"]},
        {"ops": ["get"], "assert": "result == state.a"},
        {"name": "scans", "ops": ["scan"], "assert": "state.a in result"},
        {"ops": ["telltale.start"], "assert": "has(state.a)", "within": "1m"},
    ]));
    harness.meet("staging", json!({"rules": [1, 100, 0, 0], "operations": {"put": 1, "get": 100, "ping": 1}}));
    harness.status.newest.as_mut().unwrap().evidence[0].health.rules.clear();
    harness
}

fn promoted() -> Harness {
    let mut harness = soaked();
    harness.earn();
    harness
}

fn held(harness: &Harness) -> Json {
    json!(holds(harness.newest()))
}

fn is_familiar(harness: &Harness, op: &str) -> bool {
    holds(harness.newest()).familiar_ops.contains(op)
}

#[test]
fn a_rule_pages_once_a_hundred_events_have_reached_it_and_status_says_so_until_then() {
    assert_eq!(held(&soaked()), json!({"familiarOps": ["get", "ping", "put"], "newOps": false}));
    let mut harness = promoted();
    assert_eq!(held(&harness), json!({"rules": [2], "familiarOps": ["get", "ping", "put"], "newOps": true}));
    harness.meet("production", json!({"rules": [0, 0, 99, 0], "operations": {"scan": 99}}));
    assert_eq!(harness.status.phase, Phase::Promoted);
    assert!(
        harness.waiting().ends_with("until 100 events have reached it: rule `scans` has had 99"),
        "{}",
        harness.waiting()
    );

    let stored = harness.status.clone();
    harness.meet("production", json!({"rules": [0, 0, 1, 0], "operations": {"scan": 1}}));
    assert_eq!(held(&harness), json!({"familiarOps": ["get", "ping", "put", "scan"], "newOps": true}));
    assert_eq!((harness.waiting(), Urgency::of_rollout(&stored, &harness.status)), ("", Urgency::Decision));
}

#[test]
fn an_operation_that_comes_after_promotion_is_named_and_new_even_if_it_comes_to_staging_first() {
    for namespace in ["staging", "production"] {
        let mut harness = promoted();
        let events = harness.events(|harness| harness.meet(namespace, json!({"operations": {"set\n": 1}})));
        assert_eq!((events, harness.reason()), (vec!["NewOperation"], Some(WaitReason::NewOperation)));
        assert!(
            harness.waiting().starts_with(&format!(r"operation `set\n` is new in {namespace}")),
            "{}",
            harness.waiting()
        );
        assert!(!is_familiar(&harness, "set\n"));
    }
}

#[test]
fn a_new_operation_becomes_familiar_only_with_time_and_checks_and_no_violation_against_it() {
    for (op, events, passes, seconds, verdict, is_accepted) in [
        ("stats", 1, 500, DAY, None, true),
        ("stats", 100, 400, 2 * DAY, None, false),
        ("stats", 100, PLENTY, DAY - 1, None, false),
        ("stats", 100, PLENTY, 30 * DAY, Some(Verdict::Unreviewed), false),
        ("stats", 100, PLENTY, 30 * DAY, Some(Verdict::FalsePositive), false),
        ("stats", 100, 500, DAY, Some(Verdict::TruePositive), true),
        ("scan", 99, 0, DAY - 1, None, false),
        ("scan", 1, 0, DAY, None, true),
    ] {
        let mut harness = promoted();
        harness.meet("production", json!({"operations": {op: events}}));
        let met_at = harness.now;
        if let Some(verdict) = verdict {
            harness.report("production", Mode::Shadow, |tally| tally.violations = 1);
            harness.judge_all(verdict);
        }
        harness.pass(passes);
        harness.wait(met_at + seconds - harness.now);
        let is_named = harness.waiting().contains(&format!("`{op}` is new"));
        assert_eq!(
            [is_familiar(&harness, op), !is_named],
            [is_accepted; 2],
            "{events}, {passes}, {seconds}, {verdict:?}"
        );
    }
}

#[test]
fn operations_without_end_keep_the_status_small_and_are_never_taken_for_familiar() {
    let mut harness = soaked();
    let operations: serde_json::Map<_, _> = (0..250).map(|number| (format!("op-{number:03}"), json!(1))).collect();
    harness.meet("staging", json!({"operations": operations}));
    harness.earn();
    assert_eq!(
        (holds(harness.newest()).familiar_ops.len(), harness.newest().evidence[0].new_operations.len()),
        (128, 8)
    );
    assert_eq!((harness.reason(), is_familiar(&harness, "op-249")), (Some(WaitReason::NewOperation), false));
    harness.meet("production", json!({"operations": {"scan": 100}}));
    assert!(is_familiar(&harness, "scan"), "an operation that a rule names always has room");
}

#[test]
fn a_waiver_and_an_upgrade_let_every_rule_page_and_then_learn_for_one_window() {
    let mut waived = soaked();
    waived.approve("production", "production", "one", true);
    let mut upgraded = promoted();
    upgraded.status.newest.as_mut().unwrap().experience = None;
    assert_eq!(held(&upgraded), json!({"newOps": false}));
    // Sidecars of the old version report no operations, however long they run.
    assert_eq!(upgraded.events(|harness| harness.wait(30 * DAY)), [""; 0]);
    for mut harness in [waived, upgraded] {
        harness.meet("production", json!({"rules": [1, 1, 0, 0], "operations": {"stats": 1}}));
        let early = holds(harness.newest());
        assert!(early.rules.is_empty() && !early.new_ops && harness.production() == [("one".into(), Mode::Alerting)]);
        harness.wait(DAY);
        harness.meet("production", json!({"operations": {"set": 1}}));
        assert_eq!(
            [holds(harness.newest()).new_ops, is_familiar(&harness, "stats"), is_familiar(&harness, "set")],
            [true, true, false]
        );
    }
}

#[test]
fn a_later_waiver_accepts_the_rules_and_operations_that_are_held() {
    let mut harness = promoted();
    harness.meet("production", json!({"operations": {"stats": 1}}));
    assert_eq!(harness.events(|harness| harness.approve("production", "production", "one", true)), ["Waived"]);
    assert_eq!(held(&harness), json!({"familiarOps": ["get", "ping", "put", "stats"], "newOps": true}));
}

#[test]
fn an_upgrade_takes_no_proof_away_and_exempts_no_revision_that_was_not_paging() {
    let mut harness = Harness::with_stages(json!([stages()[0]]));
    harness.earn();
    harness.status.newest.as_mut().unwrap().experience = None;
    harness.edit(|spec| spec.has_failing_example = false);
    assert_eq!((harness.newest().proven, &harness.newest().experience), (true, &Some(Experience::default())));
}

#[test]
fn a_retry_accepts_new_operations_unless_it_ends_a_quarantine() {
    let mut harness = promoted();
    harness.meet("production", json!({"operations": {"stats": 1}}));
    harness.requests.quarantine = Some("noisy".into());
    harness.wait(1);
    for (retry, is_accepted) in [("first", false), ("second", true)] {
        harness.requests.retry = Some(retry.into());
        harness.wait(1);
        assert_eq!(is_familiar(&harness, "stats"), is_accepted);
    }
}

#[test]
fn a_waiver_in_one_namespace_lets_no_unproven_rule_page_in_another() {
    let mut harness = soaked();
    let early = json!({"name": "early", "mode": "Alerting"});
    harness.edit(|spec| spec.rollout.stages.insert(1, serde_json::from_value(early).unwrap()));
    harness.approve("staging", "early", "one", true);
    assert_eq!((harness.status.mode, &held(&harness)["rules"]), (Some(Mode::Alerting), &json!([2])));
}
