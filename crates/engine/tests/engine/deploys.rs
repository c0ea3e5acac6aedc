//! Workload checkers with default settings, while pods and senders come and go. A correct store is never accused, and
//! a faulty one is caught.

use rand::prelude::*;

use crate::seeds;
use crate::world::{FaultKind, KEYS, Outcome, World};

const ORDERS: [&str; 2] = ["Sequential", "Linearizable"];

/// One for each order and seed, with its pods connected.
fn worlds(pods: usize) -> impl Iterator<Item = World> {
    seeds(1).flat_map(|seed| ORDERS.map(|order| World::new(order, seed))).map(move |mut world| {
        for _ in 0..pods {
            world.add_pod();
        }
        world.run_for(2_000);
        world
    })
}

/// Replaces each pod in turn, calling `meanwhile` ten times a second.
fn deploy(world: &mut World, mut meanwhile: impl FnMut(&mut World)) {
    for old in world.settled_pods() {
        world.add_pod();
        for tenth in 0..16 {
            if tenth == 8 {
                world.remove_pod(old);
            }
            meanwhile(world);
            world.run_for(100);
        }
    }
}

fn lose_a_write(world: &mut World) {
    if world.random.random_bool(0.4) {
        let key = world.random.random_range(0..KEYS);
        world.plant(FaultKind::LostWrite, key, 0);
    }
}

fn assert_caught(outcome: &Outcome, percent: usize, least_planted: usize) {
    let Outcome { planted, caught, tally } = outcome;
    assert!(
        *planted >= least_planted && caught * 100 >= planted * percent,
        "{caught} of {planted}: {:?}",
        tally.reasons
    );
}

fn assert_clean(outcome: &Outcome) {
    let counts = outcome.tally.counts;
    assert!(counts.violations == 0 && counts.passed > 100, "{outcome:?}");
    assert!(counts.passed * 100 >= outcome.checks() * 90, "{outcome:?}");
}

#[test]
fn two_replicas_over_one_store_are_not_accused_and_a_stale_read_is_caught() {
    for mut world in worlds(2) {
        world.pause = 20;
        world.run_for(1_000);
        assert_clean(&world.finish());
    }
    for mut world in worlds(2) {
        world.plant(FaultKind::StaleRead, 0, 0);
        assert_caught(&world.finish(), 100, 1);
    }
}

#[test]
fn lost_writes_are_caught_during_rolling_updates() {
    for mut world in worlds(3) {
        deploy(&mut world, lose_a_write);
        deploy(&mut world, lose_a_write);
        assert_caught(&world.finish(), 98, 15);
    }
}

#[test]
fn lost_writes_are_caught_during_scaling() {
    for mut world in worlds(3) {
        for tenth in 0..120 {
            match tenth % 40 {
                0 | 5 => world.add_pod(),
                20 | 25 => world.remove_pod(*world.settled_pods().last().unwrap()),
                _ => lose_a_write(&mut world),
            }
            world.run_for(100);
        }
        assert_caught(&world.finish(), 98, 15);
    }
}

/// Twenty keys are written, every pod is replaced, and `wait` later the keys have their old values.
fn lose_keys_after_a_deploy(world: &mut World, wait: i64) {
    let read_from = world.now() + 4_000 + 3 * 1_600 + wait;
    for key in KEYS..KEYS + 20 {
        world.plant(FaultKind::StaleRead, key, read_from);
    }
    world.run_for(4_000);
    deploy(world, |_| ());
}

#[test]
fn keys_from_before_a_deploy_are_still_checked_after_it() {
    for mut world in worlds(3) {
        lose_keys_after_a_deploy(&mut world, 30_000);
        world.run_for(32_000);
        assert_caught(&world.finish(), 100, 20);
    }
}

#[test]
fn a_failover_with_time_outs_is_caught_after_a_deploy() {
    for mut world in worlds(3) {
        lose_keys_after_a_deploy(&mut world, 70_000);
        world.run_for(68_000);
        world.time_outs = 1.0;
        world.run_for(2_000);
        world.time_outs = 0.0;
        world.run_for(2_000);
        assert_caught(&world.finish(), 100, 20);
    }
}

#[test]
fn a_writer_that_is_frozen_and_then_killed_only_delays_verdicts() {
    for mut world in worlds(2) {
        world.run_for(5_000);
        while !world.senders[0].is_writing() {
            world.run_for(1);
        }
        // Its write may or may not have reached the store.
        let in_the_call = world.random.random_range(0..8);
        world.run_for(in_the_call);
        world.senders[0].frozen_until = i64::MAX;
        world.plant(FaultKind::LostWrite, KEYS, 0);
        world.run_for(30_000);
        assert_eq!(world.cluster.total(0).counts.violations, 0);
        world.kill(0);
        assert_caught(&world.finish(), 100, 1);
    }
}

#[test]
fn a_clock_that_is_set_is_followed_and_would_accuse_if_it_were_not_measured() {
    for (step, is_measured) in [(200, true), (-200, true), (-200, false)] {
        for mut world in worlds(3) {
            world.cluster.measures_clocks = is_measured;
            world.pause = 50;
            world.run_for(1_000);
            // Its senders are idle until the clock has caught up, since their times never run backwards.
            for sender in world.senders.iter_mut().filter(|sender| sender.pod == 0) {
                sender.frozen_until = world.cluster.now - step;
            }
            world.cluster.pods[0].offset = step;
            world.run_for(3_000);
            if is_measured {
                assert_clean(&world.finish());
            } else {
                assert!(world.cluster.total(0).counts.violations > 0);
            }
        }
    }
}

/// Twenty seconds of overlap, time-outs, clocks that are 200 ms off, and senders and pods that come and go.
fn simulate(order: &str, seed: u64, has_faults: bool) -> Outcome {
    let mut world = World::new(order, seed);
    world.skew = 200;
    world.time_outs = 0.01;
    world.pause = 50;
    for _ in 0..3 {
        world.add_pod();
    }
    world.run_for(1_500);
    for _ in 0..200 {
        let sender = world.random.random_range(0..world.senders.len());
        let settled = world.settled_pods();
        match world.random.random_range(0..100) {
            0..4 => world.senders[sender].frozen_until = world.cluster.now + world.random.random_range(100..4_000),
            4..9 if world.senders.len() < 10 => world.fork(world.senders[sender].pod),
            9..14 if world.senders.len() > 4 => world.kill(sender),
            14..17 if world.pods.len() < 5 => world.add_pod(),
            17..20 if settled.len() > 2 => {
                let pod = *settled.choose(&mut world.random).unwrap();
                world.fork(*settled.iter().find(|other| **other != pod).unwrap());
                world.remove_pod(pod);
            }
            20..70 if has_faults => {
                let kind = if world.random.random() { FaultKind::LostWrite } else { FaultKind::StaleRead };
                let key = world.random.random_range(0..KEYS);
                world.plant(kind, key, 0);
            }
            _ => {}
        }
        world.run_for(100);
    }
    world.finish()
}

/// `TELLTALE_SEEDS=170` makes a million checks in each order.
fn simulate_a_correct_store(order: &str) {
    let [mut checks, mut passed] = [0; 2];
    for seed in seeds(1) {
        let outcome = simulate(order, seed, false);
        assert_eq!(outcome.tally.counts.violations, 0, "seed {seed}");
        checks += outcome.checks();
        passed += outcome.tally.counts.passed;
    }
    println!("{order}: {passed} of {checks} checks passed");
    assert!(checks > 1_000 && passed * 100 >= checks * 90, "{passed} of {checks}");
}

#[test]
fn a_simulated_correct_store_is_never_accused_in_sequential_order() {
    simulate_a_correct_store("Sequential");
}

#[test]
fn a_simulated_correct_store_is_never_accused_in_linearizable_order() {
    simulate_a_correct_store("Linearizable");
}

#[test]
fn faults_planted_in_the_simulation_are_caught() {
    for order in ORDERS {
        let [mut planted, mut caught] = [0; 2];
        for outcome in seeds(1).map(|seed| simulate(order, seed, true)) {
            planted += outcome.planted;
            caught += outcome.caught;
        }
        println!("{order}: {caught} of {planted} faults caught");
        assert!(planted >= 50 && caught * 100 >= planted * 95, "{order}: {caught} of {planted}");
    }
}
