//! What leaves a pod holds only what rules read, and still gives the same verdicts.

use serde_json::{Value as Json, json};
use telltale_core::event::decode;
use telltale_core::sample::Sample;
use telltale_core::sequence::SenderId;
use telltale_core::time::Time;
use telltale_engine::{Bundle, CheckerId, Relay, Report, ShrinkBudget, Sink, Stream};
use telltale_lang::checker::Checker;
use telltale_lang::manifest::Manifest;

use crate::{compile, replay, yaml};

#[derive(Default)]
struct Samples(Vec<Sample>);

impl Sink for Samples {
    fn record(&mut self, _: CheckerId, report: Report) {
        if let Report::Violation(raw) = report {
            self.0.push(raw.shrink(&mut { ShrinkBudget::PER_VIOLATION }).sample());
        }
    }
}

/// The sample of the one violation in `events`, and the batch that relays them.
pub fn leaving_the_pod(bundle: &Bundle, events: &[Json]) -> (Sample, Json) {
    let checker = &bundle.checkers[0];
    let mut samples = Samples::default();
    let mut stream = Stream::new("pod", 1 << 24);
    let mut relay = Relay::new(1 << 20);
    stream.load(CheckerId(0), checker.clone(), Time(0), &mut samples);
    stream.set_relayed(true);
    relay.assign(vec![("case".into(), checker.clone())], Time(0));
    relay.set_shards(1);
    relay.open(0, Time(0));
    for (second, event) in (100..).zip(events) {
        let event = decode(event.to_string().as_bytes()).unwrap();
        stream.push(SenderId(0), event, Time(second * 1_000_000_000), &mut samples);
    }
    let end = Time(1_000_000_000_000);
    relay.drain(&mut stream, "", end, &mut ());
    stream.advance(end, &mut samples);
    assert_eq!(samples.0.len(), 1, "{:?}", checker.program);
    (samples.0.remove(0), json!(relay.take(0)))
}

pub fn assert_replays(bundle: &Bundle, sample: &Sample) {
    let again = replay(bundle, sample.evidence.iter().map(String::as_str));
    let messages: Vec<_> = again.violations.iter().map(|(_, violation)| &violation.message).collect();
    assert_eq!(messages, [&sample.message], "{sample:?}");
}

#[test]
fn each_way_to_read_a_field_lets_no_other_out() {
    let args = json!({
        "password": "SECRET",
        "user": {"name": "ann", "password": "SECRET"},
        "items": [{"sku": 1, "card": "SECRET"}, {"sku": 2, "card": "SECRET"}],
        "argv": ["auth", "SECRET"],
        "byId": {"a": {"n": 1, "card": "SECRET"}},
        "which": "a",
        "phrase": "é SECRET",
        "pin": 1234,
        "salary": 12.25,
    });
    let name = json!({"user": {"name": "ann"}});
    let skus = json!({"items": [{"sku": 1}, {"sku": 2}]});
    for (rule, kept) in [
        (r#"{assert: "args.user.name == 'bob'"}"#, &name),
        (r#"{assert: "args.?user.?name.orValue('') == 'bob'"}"#, &name),
        (r#"{assert: "args.user == null || args['user'].name == 'bob'"}"#, &name),
        (r#"{assert: "type(args.user) == map && args.user.name == 'bob'"}"#, &name),
        (r#"{assert: "args.?user.optMap(u, u.name).orValue('') == 'bob'"}"#, &name),
        (r#"{let: ["u = has(args.user) ? args.user : args.other", "n = u.name"], assert: "n == 'bob'"}"#, &name),
        (r#"{assert: "!has(args.password)"}"#, &json!({"password": "…"})),
        (r#"{assert: "!('password' in args)"}"#, &json!({"password": "…"})),
        (r#"{assert: "size(args.phrase) != 8"}"#, &json!({"phrase": "********"})),
        (r#"{assert: "type(args.password) != string"}"#, &json!({"password": "******"})),
        (r#"{assert: "type(args.pin) != int || type(args.salary) != double"}"#, &json!({"pin": 0, "salary": 0.5})),
        (r#"{assert: "size(args.items) == 1"}"#, &json!({"items": ["…", "…"]})),
        (r#"{assert: "args.user.all(k, k != 'password')"}"#, &json!({"user": {"name": "…", "password": "…"}})),
        (r#"{assert: "args.argv[0] == 'get'"}"#, &json!({"argv": ["auth", "…"]})),
        (r#"{assert: "args.items.all(i, i.sku == 1)"}"#, &skus),
        (r#"{assert: "size(args.items.filter(i, i.sku > 1)) == 0"}"#, &skus),
        (r#"{assert: "args.items.filter(i, true).map(i, i.sku) == [1]"}"#, &skus),
        (r#"{each: args.items, assert: "item.?sku.orValue(0) == 1"}"#, &skus),
        (r#"{assert: "args.byId.all(k, v, v.n == 0)"}"#, &json!({"byId": {"a": {"n": 1}}})),
        (r#"{assert: "args.byId[args.which].n == 0"}"#, &json!({"byId": {"a": {"n": 1}}, "which": "a"})),
        (
            r#"{key: args.which, assert: "op == ''", messageExpression: args.user.name}"#,
            &json!({"user": {"name": "ann"}, "which": "a"}),
        ),
    ] {
        let other_op = json!({"ops": ["other"], "assert": "args.password == result"});
        let bundle = compile(json!({"rules": [yaml(rule), other_op]})).unwrap();
        let event = json!({"op": "login", "args": args, "result": "SECRET", "cookie": "SECRET"});
        let (sample, batch) = leaving_the_pod(&bundle, &[event]);
        let evidence: Json = serde_json::from_str(&sample.evidence[0]).unwrap();
        assert_eq!([&evidence["args"], &batch["events"][0]["event"]["args"]], [kept; 2], "{rule}");
        assert!(!json!([sample, batch]).to_string().contains("SECRET"), "{rule}: {sample:?}");
        assert_replays(&bundle, &sample);
    }
}

#[test]
fn a_proof_of_several_numbered_events_replays_and_its_context_is_cut_too() {
    let event = |seq: u64, op: &str, value: u64| json!({"op": op, "args": {"value": value, "token": "SECRET"}, "seq": seq, "session": "s", "time": 99 + seq});
    let events = [event(1, "put", 1), event(2, "put", 2), event(3, "other", 0), event(4, "get", 1)];
    for order in ["Sequential", "Linearizable"] {
        let rules =
            yaml(r#"[{ops: [put], update: [state.v = args.value]}, {ops: [get], assert: args.value == state.v}]"#);
        let bundle = compile(json!({"order": order, "rules": rules})).unwrap();
        let (sample, batch) = leaving_the_pod(&bundle, &events);
        assert!(sample.evidence.len() == 2 && sample.checked == 1 && sample.context.is_some(), "{sample:?}");
        assert!(!json!([sample, batch]).to_string().contains("SECRET"), "{sample:?}");
        assert_replays(&bundle, &sample);
    }
}

#[test]
fn a_bundle_can_ask_for_more_without_a_new_revision() {
    let with = |events: Json| compile(json!({"events": events, "rules": [{"assert": "args.fine"}]}));
    let plain = with(json!({})).unwrap();
    let asking = with(json!({"evidence": ["args.order", "args.items.map(i, i.sku)", "result", "seq"]})).unwrap();
    assert_eq!(plain.revision(&plain.checkers[0]), asking.revision(&asking.checkers[0]));
    assert_eq!(json!(plain.checkers[0].program)["events"], json!({}), "an older sidecar refuses unknown fields");

    let args = json!({"fine": false, "order": 7, "items": [{"sku": 1, "card": "SECRET"}], "token": "SECRET"});
    let (sample, batch) = leaving_the_pod(&asking, &[json!({"op": "a", "args": args, "result": {"b": 1}, "seq": 1})]);
    for event in [&serde_json::from_str(&sample.evidence[0]).unwrap(), &batch["events"][0]["event"]] {
        let kept = json!([{"fine": false, "order": 7, "items": [{"sku": 1}]}, {"b": 1}, 1]);
        assert_eq!(json!([event["args"], event["result"], event["seq"]]), kept);
    }
    for (evidence, cause) in [
        (json!(["arg.order"]), "spec.events.evidence[0]: unknown name `arg`"),
        (json!(vec!["args.a"; 65]), "more than 64"),
        (json!([format!("args.{}", "a".repeat(300))]), "longer than 256"),
    ] {
        let faults = with(json!({"evidence": evidence})).unwrap_err().to_string();
        assert!(faults.contains(cause), "{faults}");
    }
}

#[test]
fn an_operation_that_is_new_to_a_checker_is_relayed_with_its_key_alone() {
    let rules = r#"[{ops: [put], update: [state.v = args.value]}, {ops: [get], assert: "args.value != 0"}]"#;
    let mut bundle = compile(json!({"key": "args.key", "rules": yaml(rules)})).unwrap();
    let familiar_ops = Some(["put".into(), "get".into()].into());
    bundle.checkers[0] = Checker { familiar_ops, ..Checker::compile(&bundle.checkers[0].program).unwrap() }.into();
    let events = [
        json!({"op": "upsert", "args": {"key": "a", "value": "SECRET"}}),
        json!({"op": "get", "args": {"key": "a", "value": 0}}),
    ];
    assert_eq!(leaving_the_pod(&bundle, &events).1["events"][0]["event"]["args"], json!({"key": "a"}));
}

#[test]
fn a_chain_of_lets_that_doubles_what_is_read_still_compiles() {
    let step = |n: usize| format!("v{n} = op == 'a' ? v{0}.left : v{0}.right", n - 1);
    let lets: Vec<_> = ["v0 = args".to_owned()].into_iter().chain((1..=60).map(step)).collect();
    let bundle = compile(json!({"rules": [{"let": lets, "assert": "v60 == 1"}]})).unwrap();
    assert!(bundle.checkers[0].rules[0].reads.args.node_count() <= 513);
}

#[test]
fn real_recordings_give_the_same_verdicts_once_they_are_cut() {
    for case in ["etcd-18089", "etcd-18667", "nats-duplicate", "redis-failover", "zookeeper-4466"] {
        let read = |file| {
            std::fs::read_to_string(format!("{}/../../examples/failures/{case}/{file}", env!("CARGO_MANIFEST_DIR")))
        };
        let manifest = Manifest::parse(read("bundle.yaml").unwrap().as_bytes()).unwrap();
        assert_cutting_changes_no_verdict(&manifest, |_| vec![read("bad.ndjson").unwrap()]);
    }
}

#[test]
fn the_examples_of_the_ready_made_bundles_give_the_same_verdicts_once_they_are_cut() {
    for name in ["etcd", "nats", "redis", "service", "zookeeper"] {
        let file = std::fs::read(format!("{}/../../bundles/{name}/bundle.yaml", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let manifest = Manifest::parse(&file).unwrap();
        assert_cutting_changes_no_verdict(&manifest, |index| {
            let examples = manifest.spec["checkers"][index]["examples"].as_array().unwrap();
            examples.iter().map(|example| example["events"].as_str().unwrap().into()).collect()
        });
    }
}

/// `recordings` gives those of the checker at an index.
fn assert_cutting_changes_no_verdict(manifest: &Manifest, recordings: impl Fn(usize) -> Vec<String>) {
    let bundle = Bundle::compile(&manifest.spec).unwrap();
    for (index, checker) in bundle.checkers.iter().enumerate() {
        for recording in recordings(index) {
            let cut = recording.lines().map(|line| {
                let mut decoded = decode(line.as_bytes()).unwrap();
                let readers: Vec<_> = checker.reads_of(&decoded.event).collect();
                decoded.event = (*decoded.event).clone().cut_to(&readers).into();
                decoded.to_json().to_string()
            });
            let cut: Vec<_> = cut.collect();
            let [before, after] = [replay(&bundle, recording.lines()), replay(&bundle, cut.iter().map(String::as_str))];
            assert_eq!(before.checkers[index].counts, after.checkers[index].counts, "{}: {cut:#?}", checker.name());
        }
    }
}
