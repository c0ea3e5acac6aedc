//! Seeded property tests: no damage to a healthy capture is a violation, and none that loses nothing changes a verdict.

use std::collections::{HashMap, VecDeque};

use rand::prelude::*;

use super::frames::{self, Dialogue, Frame};
use super::{FAILURES, HEALTHY, REDIS, bundle_of, check, sample};

/// `CAPTURE_SEEDS` sets more, for a long run.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("CAPTURE_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}

/// Cuts segments into pieces that overlap, repeats them, and swaps neighbours.
fn shuffle(frames: Vec<Frame>, rng: &mut StdRng) -> Vec<Frame> {
    let mut changed = Vec::new();
    for frame in frames {
        let length = frame.payload().len();
        if length > 1 && !frame.opens_or_closes() && rng.random_bool(0.3) {
            let cut = rng.random_range(1..length);
            changed.extend([frame.part(0..cut), frame.part(rng.random_range(0..=cut)..length)]);
        } else {
            changed.extend(std::iter::repeat_n(frame, rng.random_range(1..=2)));
        }
    }
    for run in changed.split_mut(Frame::opens_or_closes) {
        let is_close = |frames: &&mut [Frame]| frames[frames.len() - 1].micros < frames[0].micros + 500_000;
        run.chunks_mut(rng.random_range(2..8)).filter(is_close).for_each(|frames| frames.shuffle(rng));
    }
    changed
}

/// Few places are damaged, so that the checks between them are still decided.
fn lose(mut frames: Vec<Frame>, rng: &mut StdRng) -> Vec<Frame> {
    for _ in 0..rng.random_range(1..=3) {
        let at = rng.random_range(frames.len() / 8..frames.len());
        let end = frames.len().min(at + rng.random_range(1..6));
        match rng.random_range(0..8) {
            0 => drop(frames.drain(..at / 2)),
            1 => frames.truncate(end),
            2 | 3 => frames[at].bytes.truncate(rng.random_range(0..100)),
            4 => frames[at..end].reverse(),
            _ => drop(frames.drain(at..end)),
        }
    }
    frames
}

#[test]
fn no_damage_to_a_healthy_capture_is_a_violation() {
    for case in FAILURES.map(|(case, _)| case).iter().chain(&HEALTHY) {
        let whole = frames::read(&sample(case, "good.pcap"));
        for seed in seeds(8) {
            let rng = &mut StdRng::seed_from_u64(seed);
            let frames = if seed % 2 == 0 { shuffle(whole.clone(), rng) } else { whole.clone() };
            let run = check(&bundle_of(case), &frames::write(&lose(frames, rng)));
            assert_eq!((run.total("violations"), run.total("errors")), (0, 0), "{case}, seed {seed}: {}", run.said);
        }
    }
}

#[test]
fn cutting_repeating_and_reordering_segments_changes_no_verdict() {
    for (case, _) in FAILURES {
        let whole = sample(case, "bad.pcap");
        let verdicts = |file: &[u8]| {
            let run = check(&bundle_of(case), file);
            (run.status, run.total("violations"), run.report["events"].clone(), run.said.contains("gap"))
        };
        let expected = verdicts(&whole);
        for seed in seeds(2) {
            let changed = shuffle(frames::read(&whole), &mut StdRng::seed_from_u64(seed));
            assert_eq!(verdicts(&frames::write(&changed)), expected, "{case}, seed {seed}");
        }
    }
}

/// Three clients pipeline commands on two keys, which a correct server runs at random times.
fn pipelines(rng: &mut StdRng) -> Dialogue {
    let mut dialogue = Dialogue::new(6379, 3);
    let (mut sent, mut replies) = (vec![VecDeque::new(); 3], vec![String::new(); 3]);
    let mut store = HashMap::new();
    for step in 0..400 {
        let client = rng.random_range(0..3);
        match rng.random_range(0..8) {
            0 | 1 if sent[client].len() < 2 && replies[client].len() < 20 => {
                let mut lines = String::new();
                for index in 0..rng.random_range(1..5) {
                    let (key, value) = (*["a", "b"].choose(rng).unwrap(), format!("{step}.{index}"));
                    let name = *["SET", "SET", "GET", "GET", "DEL", "SETNX"].choose(rng).unwrap();
                    lines += &format!("{name} {key} {}\r\n", if name.starts_with("SET") { &value } else { "" });
                    sent[client].push_back((name, key, value));
                }
                dialogue.request(client, lines);
            }
            2 | 3 if !replies[client].is_empty() => {
                dialogue.reply(client, std::mem::take(&mut replies[client]));
            }
            _ => replies[client].extend(sent[client].pop_front().map(|(name, key, value)| match name {
                "GET" => store.get(key).map_or("_\r\n".into(), |value| format!("+{value}\r\n")),
                "DEL" => format!(":{}\r\n", u8::from(store.remove(key).is_some())),
                "SETNX" if store.contains_key(key) => ":0\r\n".into(),
                _ => (store.insert(key, value), if name == "SET" { "+OK\r\n" } else { ":1\r\n" }).1.into(),
            })),
        }
    }
    dialogue
}

#[test]
fn no_interleaving_of_pipelines_is_a_violation() {
    for seed in seeds(10) {
        let run = check(REDIS, &pipelines(&mut StdRng::seed_from_u64(seed)).file());
        assert!(run.status == 0 && run.total("passed") > 20, "seed {seed}: {}{}", run.said, run.report);
    }
}
