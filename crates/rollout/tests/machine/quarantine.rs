use crate::world::*;

fn raise(world: &mut World, findings: usize, verdict: Verdict) {
    for _ in 0..findings {
        world.report("production", Mode::Alerting, |tally| tally.violations += 1);
        world.judge_all(verdict);
    }
}

fn quarantined() -> World {
    let mut world = World::promoted();
    raise(&mut world, 2, Verdict::FalsePositive);
    assert_eq!(world.events(|world| raise(world, 1, Verdict::FalsePositive)), ["Quarantined", "Violated"]);
    assert_eq!((world.production(), world.status.phase), (vec![("one".into(), Mode::Shadow)], Phase::Quarantined));
    world
}

#[test]
fn a_real_outage_never_silences_its_own_alarm() {
    let mut world = World::promoted();
    raise(&mut world, 5, Verdict::TruePositive);
    for _ in 0..5 {
        world.report("production", Mode::Alerting, |tally| tally.violations += 1_000_000);
        world.wait(300);
    }
    assert_eq!(world.production(), [("one".into(), Mode::Alerting)]);
}

#[test]
fn false_findings_outside_the_window_do_not_add_up() {
    let mut world = World::promoted();
    for _ in 0..5 {
        raise(&mut world, 1, Verdict::FalsePositive);
        world.wait(DAY / 2);
    }
    assert_eq!(world.status.phase, Phase::Promoted);
}

#[test]
fn a_changed_verdict_or_a_retry_releases_it_and_time_or_a_deleted_finding_does_not() {
    type Change = fn(&mut World);
    let changes: [(Change, bool); 5] = [
        (|world| world.now += 30 * DAY, false),
        (|world| world.verdicts.clear(), false),
        (|world| world.requests.bundle_uid = Some("made again".into()), false),
        (|world| *world.verdicts.values_mut().next().unwrap() = Verdict::TruePositive, true),
        (|world| world.requests.retry = Some("now".into()), true),
    ];
    for (index, (change, releases)) in changes.into_iter().enumerate() {
        let mut world = quarantined();
        change(&mut world);
        (0..2).for_each(|_| world.wait(1));
        assert_eq!(world.status.phase == Phase::Promoted, releases, "change {index}");
    }
}

#[test]
fn one_retry_releases_it_once() {
    let mut world = quarantined();
    world.requests.retry = Some("now".into());
    assert_eq!(world.events(|world| world.wait(1)), ["Released"]);
    raise(&mut world, 2, Verdict::FalsePositive);
    assert_eq!(world.status.phase, Phase::Promoted);
    raise(&mut world, 1, Verdict::FalsePositive);
    assert_eq!(world.status.phase, Phase::Quarantined);
}

#[test]
fn an_edit_starts_afresh_and_a_revert_does_not_wash_the_quarantine_off() {
    let mut world = quarantined();
    world.edit(|spec| spec.revision = "two".into());
    assert_eq!((world.production(), world.status.phase), (vec![], Phase::Climbing));
    world.edit(|spec| spec.revision = "one".into());
    assert_eq!(world.status.phase, Phase::Quarantined);
}

#[test]
fn the_incumbent_is_quarantined_too_even_while_the_rollout_is_paused() {
    let mut world = World::promoted();
    let incumbent = world.newest().assignment.clone();
    world.edit(|spec| (spec.revision, spec.rollout.paused) = ("two".into(), Some(true)));
    for _ in 0..3 {
        world.tally(&incumbent, "production", Mode::Alerting).violations += 1;
        world.wait(1);
        world.judge_all(Verdict::FalsePositive);
    }
    assert_eq!((world.production(), world.status.phase), (vec![("one".into(), Mode::Shadow)], Phase::Climbing));
}

#[test]
fn a_users_quarantine_ends_the_page_and_lasts_until_it_is_taken_back() {
    let mut world = World::promoted();
    world.report("production", Mode::Alerting, |tally| tally.violations = 1);
    world.requests.quarantine = Some("noisy".into());
    world.wait(1);
    assert_eq!((world.production(), world.open_findings()), (vec![("one".into(), Mode::Shadow)], 0));

    let mut made_again = world.clone();
    made_again.requests = Requests { bundle_uid: Some("another".into()), ..Requests::default() };
    world.requests.quarantine = None;
    [&mut world, &mut made_again].into_iter().for_each(|world| world.wait(1));
    assert_eq!([world.status.phase, made_again.status.phase], [Phase::Promoted, Phase::Quarantined]);
}
