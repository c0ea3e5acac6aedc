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
