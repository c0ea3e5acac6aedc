use serde_json::{Value as Json, json};
use telltale_wire::etcd::Etcd;
use telltale_wire::script::Script;

use crate::encode::{END_STREAM, accept, bytes, frame, headers, http2, int, message, nested, open, status, unary};
use crate::play::{self, Step, all_text, client, column, digest, server};

fn play(steps: impl IntoIterator<Item = Step>) -> Script<Etcd> {
    play::play(&http2(steps))
}

fn header(revision: i64) -> Vec<u8> {
    nested(1, &[int(1, 0xc1), int(2, 0xa), int(3, revision), int(4, 2)])
}

fn kv(tag: u64, key: &str, modified: i64) -> Vec<u8> {
    nested(tag, &[bytes(1, key), int(3, modified), bytes(5, "v")])
}

fn call(method: &str, request: &[Vec<u8>], response: &[Vec<u8>]) -> Json {
    play(unary(1, &format!("/etcdserverpb.{method}"), &request.concat(), &response.concat())).events().remove(0)
}

fn present(key: &str, modified: i64, at: i64) -> Json {
    json!({"key": key, "exists": true, "mod": modified, "at": at, "lease": 0, "value": digest("v")})
}

fn absent(key: &str, modified: i64, at: i64) -> Json {
    json!({"key": key, "exists": false, "mod": modified, "at": at})
}

#[test]
fn a_put_shows_its_key_before_and_after() {
    let event = call("KV/Put", &[bytes(1, b"k\xff"), bytes(2, "w"), int(3, 9)], &[header(7), kv(2, "k", 3)]);
    let args = json!({"call": "Put", "puts": [{"key": "kÿ", "value": digest("w")}], "removes": ["kÿ"], "ranges": [], "leases": [9]});
    let facts =
        json!([present("k", 3, 6), {"key": "kÿ", "exists": true, "mod": 7, "at": 7, "lease": 9, "value": digest("w")}]);
    let result = json!({
        "cluster": "c1", "member": "a", "revision": 7, "term": 2, "changed": true, "linearizable": true, "facts": facts
    });
    assert_eq!(event, json!({"op": "etcd.write", "args": args, "outcome": "ok", "result": result}));
}

#[test]
fn a_read_shows_only_what_it_asked_for() {
    let (key, end) = (bytes(1, "a"), bytes(2, "b"));
    let found = vec![header(7), kv(2, "a", 3)];
    for (request, response, facts, listed_at) in [
        (vec![key.clone()], vec![header(7)], json!([absent("a", 0, 7)]), Json::Null),
        (vec![key.clone(), int(9, 1)], vec![header(7)], json!([]), Json::Null),
        (vec![key.clone(), int(10, 5)], vec![header(7)], json!([]), Json::Null),
        (
            vec![key.clone(), int(8, 1)],
            found.clone(),
            json!([{"key": "a", "exists": true, "mod": 3, "at": 7}]),
            Json::Null,
        ),
        (vec![key.clone(), end.clone(), int(4, 5)], found.clone(), json!([present("a", 3, 5)]), json!(5)),
        (vec![key.clone(), end.clone()], vec![found.concat(), int(3, 1)], json!([present("a", 3, 7)]), Json::Null),
        (vec![key, end], vec![header(7), kv(2, "a", 3).repeat(129)], json!(vec![present("a", 3, 7); 128]), Json::Null),
    ] {
        let result = &call("KV/Range", &request, &response)["result"];
        assert_eq!((&result["facts"], &result["listedAt"]), (&facts, &listed_at));
    }
    let local = call("KV/Range", &[bytes(2, [0]), int(7, 1)], &[header(7)]);
    assert_eq!(local["args"], json!({"call": "Range", "key": "\0", "end": "\u{100}", "serializable": true}));
    assert_eq!(local["result"]["linearizable"], json!(false));
}

#[test]
fn a_delete_shows_what_went() {
    let missed = call("KV/DeleteRange", &[bytes(1, "a")], &[header(7)]);
    assert_eq!(
        (&missed["result"]["changed"], &missed["result"]["facts"]),
        (&json!(false), &json!([absent("a", 0, 7)]))
    );
    let range = call("KV/DeleteRange", &[bytes(1, "a"), bytes(2, "b")], &[header(7), int(2, 1), kv(3, "a1", 3)]);
    assert_eq!(range["args"]["ranges"], json!([{"key": "a", "end": "b"}]));
    assert_eq!(range["result"]["facts"], json!([present("a1", 3, 6), absent("a1", 7, 7)]));
}

#[test]
fn a_transaction_announces_both_branches_and_shows_the_one_taken() {
    let put = nested(2, &[nested(2, &[bytes(1, "b"), bytes(2, "v")])]);
    let read = nested(2, &[nested(1, &[bytes(1, "b")])]);
    let request = [
        nested(1, &[int(2, 2), bytes(3, "a"), int(6, 4)]),
        nested(1, &[bytes(3, "b")]),
        nested(2, &[nested(4, &[put, read])]),
        nested(3, &[nested(3, &[bytes(1, "c")])]),
    ];
    let inner = [int(2, 1), nested(3, &[nested(2, &[])]), nested(3, &[nested(1, &[kv(2, "b", 7)])])];
    let held = call("KV/Txn", &request, &[header(7), int(2, 1), nested(3, &[nested(4, &inner)])]);
    assert_eq!(
        held["args"],
        json!({"call": "Txn", "puts": [{"key": "b", "value": digest("v")}], "removes": ["c"], "ranges": []})
    );
    let compared = json!({"key": "a", "exists": true, "mod": 4, "at": 6});
    assert_eq!(held["result"]["facts"], json!([compared, absent("b", 0, 6), present("b", 7, 7), present("b", 7, 7)]));
    let failed = call("KV/Txn", &request, &[header(7), nested(3, &[nested(3, &[int(2, 1)])])]);
    assert_eq!(failed["result"]["facts"], json!([absent("c", 7, 7)]));
    assert_eq!(call("KV/Txn", &request, &[header(7)])["outcome"], "unknown");
}

#[test]
fn a_transaction_that_changes_a_key_twice_shows_the_last_change() {
    let put = (nested(2, &[nested(2, &[bytes(1, "b"), bytes(2, "v")])]), nested(3, &[nested(2, &[])]));
    let delete = (
        nested(2, &[nested(3, &[bytes(1, "a"), bytes(2, [0])])]),
        nested(3, &[nested(3, &[int(2, 1), kv(3, "b", 3)])]),
    );
    for ([first, second], last) in [([&delete, &put], present("b", 7, 7)), ([&put, &delete], absent("b", 7, 7))] {
        let reply = [header(7), int(2, 1), first.1.clone(), second.1.clone()];
        let event = call("KV/Txn", &[first.0.clone(), second.0.clone()], &reply);
        assert_eq!(event["result"]["facts"], json!([present("b", 3, 6), last]));
        assert_eq!(event["result"]["ranges"], json!([{"key": "a", "end": "\u{100}"}]));
    }
}

#[test]
fn a_failed_condition_is_reported_only_if_it_was_alone() {
    let value = nested(1, &[int(1, 3), int(2, 3), bytes(3, "a"), bytes(7, "v")]);
    let conditions = |count, held| {
        call("KV/Txn", &[value.repeat(count)], &[header(7), int(2, held)])["result"]["conditions"].clone()
    };
    let told =
        |held| json!({"key": "a", "field": "value", "relation": "!=", "operand": digest("v"), "held": held, "at": 7});
    assert_eq!(conditions(1, 0), json!([told(false)]));
    assert_eq!(conditions(2, 0), json!([]));
    assert_eq!(conditions(2, 1), json!([told(true), told(true)]));
}

#[test]
fn what_the_server_says_of_itself_is_reported() {
    let leases = nested(2, &[int(1, 9)]).repeat(2);
    for (method, reply, op, pointer, expected) in [
        ("KV/Compact", vec![], "etcd.compact", "/args/revision", json!(5)),
        ("Maintenance/Status", int(4, 0xb), "etcd.status", "/result/leader", json!("b")),
        ("Maintenance/HashKV", [int(2, 77), int(3, -1)].concat(), "etcd.hash", "/result/hash", json!(77)),
        ("Lease/LeaseLeases", leases, "etcd.leases", "/result/leases", json!([9, 9])),
        ("Lease/LeaseTimeToLive", [int(3, -1), int(4, 60)].concat(), "etcd.lease", "/result/granted", json!(60)),
    ] {
        let event = call(method, &[int(1, 5)], &[header(7), reply]);
        assert_eq!((&event["op"], &event["result"]["revision"]), (&json!(op), &json!(7)));
        assert_eq!(event.pointer(pointer), Some(&expected));
    }
}

#[test]
fn an_error_has_its_reason_and_the_cluster_that_last_answered() {
    let refused = |stream, text| {
        let end = server(headers(stream, END_STREAM, &[("grpc-status", "11"), ("grpc-message", text)]));
        vec![open(stream, "/etcdserverpb.KV/Range"), client(message(stream, &bytes(1, "a"))), end]
    };
    let answered = unary(3, "/etcdserverpb.KV/Range", &bytes(1, "a"), &header(7));
    let compacted = refused(5, "etcdserver: mvcc: required revision has been compacted");
    let script = play([refused(1, "sesame"), answered, compacted].concat());
    assert_eq!(column(&script, "/result/cluster"), json!([null, "c1", "c1"]));
    assert_eq!(column(&script, "/result/reason"), json!([null, null, "compacted"]));
    assert!(!all_text(&script).contains("sesame"));
}

#[test]
fn only_a_refusal_is_a_failure() {
    for (end, outcome, error) in [
        (status(1, 5), "fail", json!("NOT_FOUND")),
        (status(1, 8), "unknown", Json::Null),
        (status(1, 14), "unknown", Json::Null),
        (client(frame(3, 0, 1, [0; 4])), "unknown", Json::Null),
        (server(message(1, &[])), "unknown", Json::Null),
    ] {
        let script = play([open(1, "/etcdserverpb.KV/Put"), client(message(1, &bytes(1, "a"))), end]);
        assert_eq!((column(&script, "/outcome"), column(&script, "/result/error")), (json!([outcome]), json!([error])));
    }
}

#[test]
fn leases_are_granted_renewed_and_revoked() {
    let answer = [header(7), int(2, 9), int(3, 60)].concat();
    let mut steps = unary(1, "/etcdserverpb.Lease/LeaseGrant", &int(1, 60), &answer);
    steps.extend([
        open(3, "/etcdserverpb.Lease/LeaseKeepAlive"),
        client([message(3, &int(1, 9)), message(3, &int(1, 8))].concat()),
    ]);
    steps.extend([accept(3), server(message(3, &answer)), status(3, 14)]);
    steps.extend(unary(5, "/etcdserverpb.Lease/LeaseRevoke", &int(1, 9), &header(8)));
    let script = play(steps);
    assert_eq!(column(&script, "/op"), json!(["etcd.lease", "etcd.lease", "etcd.lease", "etcd.revoke"]));
    assert_eq!(column(&script, "/args/lease"), json!([0, 9, 8, 9]));
    assert_eq!(column(&script, "/result/ttl"), json!([60, 60, null, null]));
    assert_eq!(column(&script, "/outcome"), json!(["ok", "ok", "unknown", "ok"]));
}

fn create(fields: &[Vec<u8>]) -> Step {
    client(message(1, &nested(1, &[bytes(1, "a"), fields.concat()])))
}

fn notice(id: i64, revision: i64, fields: &[Vec<u8>]) -> Step {
    server(message(1, &[header(revision), int(2, id), fields.concat()].concat()))
}

fn change(modified: i64) -> Vec<u8> {
    nested(11, &[kv(2, "a", modified)])
}

fn watch(steps: impl IntoIterator<Item = Step>) -> Script<Etcd> {
    play([open(1, "/etcdserverpb.Watch/Watch"), accept(1)].into_iter().chain(steps))
}

fn notices(steps: impl IntoIterator<Item = Step>) -> Vec<Json> {
    watch(steps).events().into_iter().filter(|event| event["op"] == "etcd.notify").collect()
}

fn spans(steps: impl IntoIterator<Item = Step>) -> Json {
    notices(steps).iter().map(|event| json!([event["result"]["after"], event["result"]["through"]])).collect()
}

fn ask_for_progress() -> Step {
    client(message(1, &nested(3, &[])))
}

#[test]
fn a_watch_reports_the_revisions_that_it_passes() {
    let script = play([
        open(1, "/etcdserverpb.Watch/Watch"),
        create(&[int(3, -1)]),
        create(&[int(3, 4), bytes(5, [0])]),
        notice(-1, 9, &[int(3, 1), int(4, 1)]),
        notice(0, 9, &[int(3, 1)]),
        notice(0, 9, &[nested(11, &[int(1, 1), kv(2, "a", 5)])]),
        notice(0, 9, &[]),
        notice(0, 9, &[int(4, 1)]),
        notice(0, 12, &[]),
    ]);
    let args = json!({"key": "a", "end": "a\0", "puts": false, "deletes": true, "start": 4, "watch": 2});
    assert_eq!(column(&script, "/args"), json!(vec![args; 4]));
    assert_eq!(column(&script, "/result/open"), json!([true, null, null, false]));
    assert_eq!(column(&script, "/result/after"), json!([null, 3, 5, null]));
    assert_eq!(column(&script, "/result/facts"), json!([null, [absent("a", 5, 5)], [], null]));
}

#[test]
fn a_watch_ends_with_a_compaction_or_with_its_stream() {
    let start = [create(&[int(3, 4)]), notice(0, 9, &[int(3, 1)])];
    for (end, compacted) in
        [(notice(0, 0, &[int(4, 1), int(5, 6)]), json!(6)), (status(1, 14), Json::Null), (Step::Reset, Json::Null)]
    {
        let script = watch(start.iter().cloned().chain([end]));
        assert_eq!(column(&script, "/result/open"), json!([true, false]));
        assert_eq!(column(&script, "/result/compacted")[1], compacted);
    }
}

#[test]
fn a_progress_notice_is_reported_even_if_it_goes_back() {
    let start = [create(&[int(3, 8)]), notice(0, 2, &[int(3, 1)])];
    let notices = [notice(0, 2, &[]), ask_for_progress(), notice(-1, 3, &[]), notice(0, 7, &[])];
    assert_eq!(spans(start.into_iter().chain(notices)), json!([[7, 2], [7, 3], [7, 7]]));
}

#[test]
fn a_notice_for_all_watches_leaves_out_one_that_may_be_newer_or_is_cancelled() {
    let start = [ask_for_progress(), create(&[int(3, 4)]), notice(0, 9, &[int(3, 1)])];
    let spans_after = |steps: &[Step]| spans(start.iter().chain(steps).cloned());
    assert_eq!(spans_after(&[notice(-1, 9, &[])]), json!([]));
    assert_eq!(spans_after(&[notice(-1, 9, &[]), ask_for_progress(), notice(-1, 9, &[])]), json!([[3, 9]]));
    assert_eq!(spans_after(&[ask_for_progress(), notice(-1, 10, &[])]), json!([[3, 10]]));
    let cancel = client(message(1, &nested(2, &[int(1, 0)])));
    assert_eq!(spans_after(&[cancel, ask_for_progress(), notice(-1, 10, &[])]), json!([]));
}

#[test]
fn a_notice_has_the_last_change_of_a_key_in_a_revision_and_what_it_replaced() {
    let deletion = nested(11, &[int(1, 1), kv(2, "a", 3), kv(3, "a", 2)]);
    for (events, facts) in [
        ([deletion.clone(), change(3)], json!([present("a", 3, 3)])),
        ([change(3), deletion.clone()], json!([absent("a", 3, 3)])),
        ([deletion.clone(), change(4)], json!([absent("a", 3, 3), present("a", 4, 4)])),
        ([deletion.clone(), deletion], json!([absent("a", 3, 3), absent("a", 3, 3)])),
    ] {
        let told = notices([create(&[]), notice(0, 2, &[int(3, 1)]), notice(0, 4, &events)]);
        assert_eq!((&told[0]["result"]["facts"], &told[0]["result"]["previous"][0]), (&facts, &present("a", 2, 2)));
    }
}

#[test]
fn fragments_are_joined_into_whole_revisions() {
    let other = nested(11, &[kv(2, "b", 3)]);
    let told = notices([
        create(&[int(8, 1)]),
        notice(0, 1, &[int(3, 1)]),
        notice(0, 3, &[int(7, 1), change(2), change(3)]),
        notice(0, 3, &[other]),
    ]);
    let facts: Json = told.iter().map(|event| event["result"]["facts"].clone()).collect();
    assert_eq!(facts, json!([[present("a", 2, 2)], [present("a", 3, 3), present("b", 3, 3)]]));
}

#[test]
fn a_watch_from_now_may_begin_before_its_reply_but_never_repeats() {
    let start = [create(&[]), notice(0, 9, &[int(3, 1)])];
    assert_eq!(spans(start.iter().cloned().chain([notice(0, 12, &[change(12)])])), json!([[9, 12]]));
    assert_eq!(
        spans(start.into_iter().chain([notice(0, 9, &[change(9)]), notice(0, 9, &[change(9)])])),
        json!([[8, 9], [9, 9]])
    );
}

#[test]
fn a_notice_is_cut_between_revisions() {
    let changes = [change(2).repeat(100), change(3).repeat(100), change(4).repeat(129), change(5)];
    assert_eq!(
        spans([create(&[]), notice(0, 1, &[int(3, 1)]), notice(0, 5, &changes)]),
        json!([[1, 2], [2, 3], [4, 4], [4, 5]])
    );
}

#[test]
fn a_watch_that_could_be_misread_is_not_reported() {
    let created = notice(7, 1, &[int(3, 1)]);
    let chosen = create(&[int(7, 7)]);
    for before in [
        vec![chosen.clone(), created.clone(), notice(7, 1, &[int(4, 1)]), chosen.clone(), created.clone()],
        vec![chosen.clone(), created.clone(), notice(7, 2, &[change(2), bytes(99, vec![0; 5 << 20])])],
        vec![chosen, created, notice(7, 2, &[bytes(11, []).repeat(200_000)])],
    ] {
        assert_eq!(spans(before.into_iter().chain([notice(7, 3, &[change(3)])])), json!([]));
    }
}

#[test]
fn the_servers_own_locks_make_their_keys_unknown() {
    let mut steps = unary(1, "/v3lockpb.Lock/Lock", &[bytes(1, "l"), int(2, 0x1f)].concat(), &header(7));
    steps.extend(unary(3, "/v3lockpb.Lock/Unlock", &bytes(1, "l/1f"), &header(8)));
    steps.extend(unary(5, "/v3electionpb.Election/Resign", &nested(1, &[bytes(2, "e/1")]), &header(9)));
    let script = play(steps);
    assert_eq!(column(&script, "/outcome"), json!(["unknown", "unknown", "unknown"]));
    assert_eq!(column(&script, "/args/puts/0/key"), json!(["l/1f", null, "e/1"]));
    assert_eq!(column(&script, "/args/ranges/0"), json!([{"key": "l/", "end": "l0"}, null, null]));
    assert_eq!(column(&script, "/args/removes"), json!([[], ["l/1f"], ["e/1"]]));
}

#[test]
fn a_write_that_cannot_be_read_is_a_gap_and_other_calls_are_counted() {
    let gateway = |path| {
        vec![client(format!("POST {path} HTTP/1.1\r\n\r\n")), server("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")]
    };
    let grpc = |path, request: &[u8]| http2(unary(1, path, request, &bytes(2, "sesame")));
    for (steps, is_gap) in [
        (gateway("/v3/kv/put"), true),
        (gateway("/v3beta/kv/lease/revoke"), true),
        (gateway("/v3/kv/range"), false),
        (gateway("/health"), false),
        (grpc("/etcdserverpb.KV/Rename", &[]), true),
        (grpc("/etcdserverpb.KV/Put", &[0xff]), true),
        (grpc("/etcdserverpb.KV/Put", &bytes(2, vec![0; 3 << 20])), true),
        (grpc("/etcdserverpb.Maintenance/Defragment", &[]), false),
        (grpc("/etcdserverpb.Auth/Authenticate", &bytes(2, "sesame")), false),
    ] {
        let script = play::play::<Etcd>(&steps);
        assert_eq!((script.gaps().len(), script.skipped().len()), if is_gap { (2, 0) } else { (0, 1) });
        assert_eq!((script.held_since(), &script.stops), (None, &vec![]));
        assert!(!all_text(&script).contains("sesame"));
    }
}
