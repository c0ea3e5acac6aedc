//! Mutants, against checkers whose reach is known.

use serde_json::{Value as Json, json};
use telltale_infer::{MutantCounts, MutantKind, MutantSampling, Score, score};

use crate::harness::{compile, read};

fn score_of(asserts: &[&str], events: usize, sampling: MutantSampling) -> Score {
    let checker = |(number, assert): (usize, &&str)| -> Json {
        json!({"name": format!("c{number}"), "rules": [{"assert": assert}]})
    };
    let checkers: Vec<_> =
        asserts.iter().enumerate().map(checker).map(|checker| serde_json::from_value(checker).unwrap()).collect();
    let lines: String = (0..events)
        .map(|n| format!("{}\n", json!({"op": "echo", "args": n, "result": {"same": n, "free": n}})))
        .collect();
    score(&compile(&checkers).checkers, &read("echoes", &lines).tests, sampling)
}

#[test]
fn a_checker_is_credited_with_just_the_fields_that_it_checks() {
    let score = score_of(&["result.same == args"], 10, MutantSampling { limit: 100, every_value: true, only: None });
    assert_eq!(score.kinds[&MutantKind::Changed], MutantCounts { mutants: 20, caught: 10 });
    assert_eq!(score.kinds[&MutantKind::Dropped], MutantCounts { mutants: 10, caught: 0 });
    let blind = score.targets.iter().find(|target| target.kind == MutantKind::Changed).unwrap();
    assert_eq!((blind.field.as_deref(), blind.tally.caught), (Some("result.free"), 0));
}

#[test]
fn a_checker_that_always_complains_catches_nothing() {
    let score = score_of(&["result.same == 0"], 10, MutantSampling { limit: 100, every_value: false, only: None });
    assert_eq!(
        (score.total().caught, score.checkers[0].false_alarms.as_slice()),
        (0, ["echoes".to_owned()].as_slice())
    );
}

#[test]
fn a_long_test_is_sampled_and_replayed_in_parts() {
    let score = score_of(
        &["result.same == args && result.free == args"],
        2000,
        MutantSampling { limit: 20, every_value: false, only: None },
    );
    assert_eq!((score.sampled, score.kinds[&MutantKind::Changed]), (true, MutantCounts { mutants: 20, caught: 20 }));
}
