use crate::world::*;

#[test]
fn each_way_of_going_blind_is_named_and_ends() {
    type Change = fn(&mut World);
    let ways: [(Change, BlindReason); 4] = [
        (|world| world.trickle = false, BlindReason::Stopped),
        (|world| world.coverage.covered = 1, BlindReason::LowCoverage),
        (|world| world.step(Counts { passed: 89, inconclusive: 11, ..Counts::default() }), BlindReason::Inconclusive),
        (|world| world.step(Counts { errors: 10, ..Counts::default() }), BlindReason::Errors),
    ];
    for (blind, reason) in ways {
        let mut world = World::promoted();
        world.wait(1);
        let events = world.events(|world| {
            blind(world);
            (0..2).for_each(|_| world.wait(200));
        });
        assert_eq!((events, world.status.blind, world.status.phase), (vec!["Blind"], Some(reason), Phase::Promoted));
        world.coverage.covered = 10;
        assert_eq!(world.events(|world| world.pass(PLENTY)), ["Sighted"], "{reason:?}");
    }
}

#[test]
fn a_blind_checker_does_not_leave_its_stage() {
    let mut world = World::new();
    world.step(Counts { passed: PLENTY, inconclusive: PLENTY, ..Counts::default() });
    world.trickle = true;
    world.wait(3600);
    assert_eq!(world.reason(), Some(WaitReason::Blind));
}

#[test]
fn a_checker_that_never_gets_a_check_in_production_is_blind_there() {
    let mut world = World::promoted();
    world.trickle = false;
    (0..2).for_each(|_| world.wait(301));
    assert_eq!(world.newest().blindness().map(|(namespace, _)| namespace).collect::<Vec<_>>(), ["production"]);
}

#[test]
fn a_nightly_job_is_learnt_and_is_missed_when_it_stops() {
    let mut world = World::promoted();
    let mut blind_nights = 0;
    for _ in 0..30 {
        world.trickle = false;
        world.wait(DAY);
        blind_nights += usize::from(world.status.blind.is_some());
        world.pass(1);
    }
    world.trickle = false;
    world.wait(4 * DAY);
    assert!(blind_nights <= 7 && world.status.blind == Some(BlindReason::Stopped), "{blind_nights}");
}

#[test]
fn a_checker_that_could_hardly_ever_fail_is_blind_but_one_warm_up_is_not_that() {
    let mut world = World::new();
    (world.trickle, world.unproving) = (true, 100);
    world.wait(10);
    assert_eq!(world.status.blind, None);
    (0..3).for_each(|_| world.wait(100));
    assert_eq!(world.status.blind, Some(BlindReason::Inconclusive));
}
