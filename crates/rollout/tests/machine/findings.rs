use crate::harness::*;

#[test]
fn a_tally_counts_once_across_repeats_crashes_and_sidecar_restarts() {
    let mut harness = Harness::new();
    harness.violate(2);
    let stored = harness.status.clone();
    harness.violate(3);
    harness.wait(1);
    assert_eq!(harness.against(), 5);
    harness.status = stored;
    harness.wait(1);
    assert_eq!(harness.against(), 5);
    harness.report("staging", Mode::Shadow, |tally| (tally.run, tally.violations) = ("restarted".into(), 1));
    assert_eq!((harness.against(), harness.status.findings[0].status.violations), (6, 6));
}

#[test]
fn a_finding_closes_when_quiet_and_a_second_one_holds_for_the_window() {
    let mut harness = Harness::new();
    harness.pass(PLENTY);
    for _ in 0..2 {
        harness.violate(1);
        harness.wait(299);
        assert_eq!(harness.open_findings(), 1);
        harness.wait(1);
        assert_eq!(harness.open_findings(), 0);
    }
    harness.wait(20 * 3600);
    assert_eq!(harness.reason(), Some(WaitReason::Findings));
    harness.wait(4 * 3600);
    assert_eq!(harness.newest().stage.name, "production");
}

#[test]
fn a_long_burst_always_has_exactly_one_open_finding() {
    let mut harness = Harness::new();
    for _ in 0..150 {
        harness.violate(1);
        harness.wait(59);
        assert_eq!(harness.open_findings(), 1);
    }
    assert_eq!(harness.status.findings.len(), 3);
}

#[test]
fn only_a_true_verdict_clears_a_violation_and_deleting_the_finding_changes_nothing() {
    let mut harness = Harness::new();
    harness.violate(4);
    for (verdict, against) in [(Verdict::TruePositive, 0), (Verdict::FalsePositive, 4)] {
        harness.judge_all(verdict);
        harness.verdicts.clear();
        harness.wait(1);
        assert_eq!((harness.against(), harness.open_findings()), (against, 0));
    }
}

#[test]
fn the_cap_on_findings_keeps_the_record() {
    for (verdict, against) in [(Verdict::TruePositive, 0), (Verdict::FalsePositive, 80)] {
        let mut harness = Harness::new();
        for _ in 0..80 {
            harness.violate(1);
            harness.judge_all(verdict);
        }
        assert_eq!((harness.status.findings.len(), harness.against()), (MAX_FINDINGS, against));
    }
}

#[test]
fn a_withdrawn_violation_stops_counting_and_its_finding_says_so() {
    let mut harness = Harness::new();
    harness.violate(1);
    harness.report("staging", Mode::Shadow, |tally| tally.withdrawn = 1);
    let finding = &harness.status.findings[0].status;
    assert_eq!((harness.against(), finding.violations, finding.withdrawn, finding.is_open()), (0, 0, 1, false));
    assert!(finding.message.as_ref().unwrap().starts_with("Withdrawn"));
}

#[test]
fn a_withdrawal_leaves_another_pods_later_finding_alone() {
    let mut harness = Harness::new();
    harness.violate(1);
    harness.wait(300);
    harness.pod = "q";
    harness.violate(1);
    harness.pod = "p";
    harness.report("staging", Mode::Shadow, |tally| tally.withdrawn = 1);
    let violations: Vec<_> = harness.status.findings.iter().map(|finding| finding.status.violations).collect();
    assert_eq!((violations, harness.open_findings()), (vec![0, 1], 1));
}

#[test]
fn noise_in_one_namespace_does_not_push_out_the_findings_of_another() {
    let mut harness = Harness::promoted();
    harness.violate(1);
    for _ in 0..2 * MAX_FINDINGS {
        harness.report("production", Mode::Alerting, |tally| tally.violations += 1);
        harness.wait(300);
    }
    assert_eq!(
        (harness.status.findings.len(), &*harness.status.findings[0].stage.namespace),
        (MAX_FINDINGS, "staging")
    );
}

#[test]
fn passes_can_wait_to_be_written_and_findings_cannot() {
    let mut harness = Harness::new();
    harness.pass(1);
    harness.trickle = false;
    type Change = fn(&mut Harness);
    let changes: [(Change, Urgency); 6] = [
        (|harness| harness.wait(1), Urgency::Unchanged),
        (|harness| harness.pass(1), Urgency::Routine),
        (|harness| harness.pass(PLENTY), Urgency::Notable),
        (|harness| harness.violate(1), Urgency::Decision),
        (|harness| harness.violate(1), Urgency::Notable),
        (|harness| harness.judge_all(Verdict::TruePositive), Urgency::Decision),
    ];
    for (change, urgency) in changes {
        let stored = harness.status.clone();
        change(&mut harness);
        assert_eq!(Urgency::of_rollout(&stored, &harness.status), urgency);
    }
}
