use crate::harness::*;

fn raise(harness: &mut Harness, findings: usize, verdict: Verdict) {
    for _ in 0..findings {
        harness.report("production", Mode::Alerting, |tally| tally.violations += 1);
        harness.judge_all(verdict);
    }
}

fn quarantined() -> Harness {
    let mut harness = Harness::promoted();
    raise(&mut harness, 2, Verdict::FalsePositive);
    assert_eq!(harness.events(|harness| raise(harness, 1, Verdict::FalsePositive)), ["Quarantined", "Violated"]);
    assert_eq!((harness.production(), harness.status.phase), (vec![("one".into(), Mode::Shadow)], Phase::Quarantined));
    harness
}

#[test]
fn a_real_outage_never_silences_its_own_alarm() {
    let mut harness = Harness::promoted();
    raise(&mut harness, 5, Verdict::TruePositive);
    for _ in 0..5 {
        harness.report("production", Mode::Alerting, |tally| tally.violations += 1_000_000);
        harness.wait(300);
    }
    assert_eq!(harness.production(), [("one".into(), Mode::Alerting)]);
}

#[test]
fn false_findings_outside_the_window_do_not_add_up() {
    let mut harness = Harness::promoted();
    for _ in 0..5 {
        raise(&mut harness, 1, Verdict::FalsePositive);
        harness.wait(DAY / 2);
    }
    assert_eq!(harness.status.phase, Phase::Promoted);
}

#[test]
fn a_changed_verdict_or_a_retry_releases_it_and_time_or_a_deleted_finding_does_not() {
    type Change = fn(&mut Harness);
    let changes: [(Change, bool); 5] = [
        (|harness| harness.now += 30 * DAY, false),
        (|harness| harness.verdicts.clear(), false),
        (|harness| harness.requests.bundle_uid = Some("made again".into()), false),
        (|harness| *harness.verdicts.values_mut().next().unwrap() = Verdict::TruePositive, true),
        (|harness| harness.requests.retry = Some("now".into()), true),
    ];
    for (index, (change, releases)) in changes.into_iter().enumerate() {
        let mut harness = quarantined();
        change(&mut harness);
        (0..2).for_each(|_| harness.wait(1));
        assert_eq!(harness.status.phase == Phase::Promoted, releases, "change {index}");
    }
}

#[test]
fn one_retry_releases_it_once() {
    let mut harness = quarantined();
    harness.requests.retry = Some("now".into());
    assert_eq!(harness.events(|harness| harness.wait(1)), ["Released"]);
    raise(&mut harness, 2, Verdict::FalsePositive);
    assert_eq!(harness.status.phase, Phase::Promoted);
    raise(&mut harness, 1, Verdict::FalsePositive);
    assert_eq!(harness.status.phase, Phase::Quarantined);
}

#[test]
fn an_edit_starts_afresh_and_a_revert_does_not_wash_the_quarantine_off() {
    let mut harness = quarantined();
    harness.edit(|spec| spec.revision = "two".into());
    assert_eq!((harness.production(), harness.status.phase), (vec![], Phase::Climbing));
    harness.edit(|spec| spec.revision = "one".into());
    assert_eq!(harness.status.phase, Phase::Quarantined);
}

#[test]
fn the_incumbent_is_quarantined_too_even_while_the_rollout_is_paused() {
    let mut harness = Harness::promoted();
    let incumbent = harness.newest().assignment.clone();
    harness.edit(|spec| (spec.revision, spec.rollout.paused) = ("two".into(), Some(true)));
    for _ in 0..3 {
        harness.tally(&incumbent, "production", Mode::Alerting).violations += 1;
        harness.wait(1);
        harness.judge_all(Verdict::FalsePositive);
    }
    assert_eq!((harness.production(), harness.status.phase), (vec![("one".into(), Mode::Shadow)], Phase::Climbing));
}

#[test]
fn a_users_quarantine_ends_the_page_and_lasts_until_it_is_taken_back() {
    let mut harness = Harness::promoted();
    harness.report("production", Mode::Alerting, |tally| tally.violations = 1);
    harness.requests.quarantine = Some("noisy".into());
    harness.wait(1);
    assert_eq!((harness.production(), harness.open_findings()), (vec![("one".into(), Mode::Shadow)], 0));

    let mut made_again = harness.clone();
    made_again.requests = Requests { bundle_uid: Some("another".into()), ..Requests::default() };
    harness.requests.quarantine = None;
    [&mut harness, &mut made_again].into_iter().for_each(|harness| harness.wait(1));
    assert_eq!([harness.status.phase, made_again.status.phase], [Phase::Promoted, Phase::Quarantined]);
}

#[test]
fn a_revision_with_a_false_finding_does_not_page_as_the_incumbent_of_its_correction() {
    for (verdict, days, is_judged_first, mode) in [
        (Verdict::FalsePositive, 0, true, Mode::Shadow),
        (Verdict::FalsePositive, 3, true, Mode::Shadow),
        (Verdict::FalsePositive, 0, false, Mode::Shadow),
        (Verdict::TruePositive, 0, true, Mode::Alerting),
        (Verdict::Unreviewed, 0, true, Mode::Alerting),
    ] {
        let mut harness = Harness::promoted();
        raise(&mut harness, 1, if is_judged_first { verdict } else { Verdict::Unreviewed });
        harness.wait(days * DAY);
        assert_eq!(harness.production(), [("one".into(), Mode::Alerting)]);
        harness.edit(|spec| spec.revision = "two".into());
        if !is_judged_first {
            harness.judge_all(verdict);
        }
        assert_eq!(harness.production(), [("one".into(), mode)], "{verdict:?} after {days} days");

        let mut reverted = harness.clone();
        reverted.edit(|spec| spec.revision = "one".into());
        harness.requests.retry = Some("now".into());
        harness.wait(1);
        assert_eq!([harness.production(), reverted.production()], [0, 1].map(|_| vec![("one".into(), Mode::Alerting)]));
    }
}

#[test]
fn violations_that_were_marked_false_stay_dismissed_after_a_retry_and_later_ones_do_not() {
    let mut harness = Harness::promoted();
    raise(&mut harness, 1, Verdict::TruePositive);
    assert_eq!(dismissed_until(&harness.status), None);

    let mut harness = quarantined();
    let last_seen = |harness: &Harness| Some(harness.status.findings.last().unwrap().status.last_seen.0);
    harness.requests.retry = Some("now".into());
    harness.wait(60);
    assert!(dismissed_until(&harness.status) > last_seen(&harness));
    harness.report("production", Mode::Alerting, |tally| tally.violations += 1);
    assert!(dismissed_until(&harness.status) < last_seen(&harness));
}
