use crate::world::*;

#[test]
fn a_tally_counts_once_across_repeats_crashes_and_sidecar_restarts() {
    let mut world = World::new();
    world.violate(2);
    let stored = world.status.clone();
    world.violate(3);
    world.wait(1);
    assert_eq!(world.against(), 5);
    world.status = stored;
    world.wait(1);
    assert_eq!(world.against(), 5);
    world.report("staging", Mode::Shadow, |tally| (tally.run, tally.violations) = ("restarted".into(), 1));
    assert_eq!((world.against(), world.status.findings[0].status.violations), (6, 6));
}

#[test]
fn a_finding_closes_when_quiet_and_a_second_one_holds_for_the_window() {
    let mut world = World::new();
    world.pass(PLENTY);
    for _ in 0..2 {
        world.violate(1);
        world.wait(299);
        assert_eq!(world.open_findings(), 1);
        world.wait(1);
        assert_eq!(world.open_findings(), 0);
    }
    world.wait(20 * 3600);
    assert_eq!(world.reason(), Some(WaitReason::Findings));
    world.wait(4 * 3600);
    assert_eq!(world.newest().stage.name, "production");
}

#[test]
fn a_long_burst_always_has_exactly_one_open_finding() {
    let mut world = World::new();
    for _ in 0..150 {
        world.violate(1);
        world.wait(59);
        assert_eq!(world.open_findings(), 1);
    }
    assert_eq!(world.status.findings.len(), 3);
}

#[test]
fn only_a_true_verdict_clears_a_violation_and_deleting_the_finding_changes_nothing() {
    let mut world = World::new();
    world.violate(4);
    for (verdict, against) in [(Verdict::TruePositive, 0), (Verdict::FalsePositive, 4)] {
        world.judge_all(verdict);
        world.verdicts.clear();
        world.wait(1);
        assert_eq!((world.against(), world.open_findings()), (against, 0));
    }
}

#[test]
fn the_cap_on_findings_keeps_the_record() {
    for (verdict, against) in [(Verdict::TruePositive, 0), (Verdict::FalsePositive, 80)] {
        let mut world = World::new();
        for _ in 0..80 {
            world.violate(1);
            world.judge_all(verdict);
        }
        assert_eq!((world.status.findings.len(), world.against()), (MAX_FINDINGS, against));
    }
}

#[test]
fn a_withdrawn_violation_stops_counting_and_its_finding_says_so() {
    let mut world = World::new();
    world.violate(1);
    world.report("staging", Mode::Shadow, |tally| tally.withdrawn = 1);
    let finding = &world.status.findings[0].status;
    assert_eq!((world.against(), finding.violations, finding.withdrawn, finding.is_open()), (0, 0, 1, false));
    assert!(finding.message.as_ref().unwrap().starts_with("Withdrawn"));
}

#[test]
fn a_withdrawal_leaves_another_pods_later_finding_alone() {
    let mut world = World::new();
    world.violate(1);
    world.wait(300);
    world.pod = "q";
    world.violate(1);
    world.pod = "p";
    world.report("staging", Mode::Shadow, |tally| tally.withdrawn = 1);
    let standing: Vec<_> = world.status.findings.iter().map(|finding| finding.status.violations).collect();
    assert_eq!((standing, world.open_findings()), (vec![0, 1], 1));
}

#[test]
fn noise_in_one_namespace_does_not_push_out_the_findings_of_another() {
    let mut world = World::promoted();
    world.violate(1);
    for _ in 0..2 * MAX_FINDINGS {
        world.report("production", Mode::Alerting, |tally| tally.violations += 1);
        world.wait(300);
    }
    assert_eq!((world.status.findings.len(), &*world.status.findings[0].stage.namespace), (MAX_FINDINGS, "staging"));
}

#[test]
fn passes_can_wait_to_be_written_and_findings_cannot() {
    let mut world = World::new();
    world.pass(1);
    world.trickle = false;
    type Change = fn(&mut World);
    let changes: [(Change, Urgency); 6] = [
        (|world| world.wait(1), Urgency::Unchanged),
        (|world| world.pass(1), Urgency::Routine),
        (|world| world.pass(PLENTY), Urgency::News),
        (|world| world.violate(1), Urgency::Decision),
        (|world| world.violate(1), Urgency::News),
        (|world| world.judge_all(Verdict::TruePositive), Urgency::Decision),
    ];
    for (change, urgency) in changes {
        let stored = world.status.clone();
        change(&mut world);
        assert_eq!(Urgency::of_rollout(&stored, &world.status), urgency);
    }
}
