//! Counters, collections, scripts and flushes. `bundles/tests/` compares these events with the wrapper's, on a server.

use super::{assert_cases, brief, primary, say};

const LEGACY: &str = "change ? ok {legacy:true}";
const ANYWHERE: &str = "flush ok {script:true,server:10.0.1.1:1000}";

#[test]
fn a_counter_shows_its_steps_and_not_its_number() {
    assert_cases(&[
        ("INCR k", ":5", &["change 0 k ok {by:1,type:counter} {atLeast:4,count:140662626,found:true,now:#5,was:#4}"]),
        ("DECRBY k -4", ":4", &["change 0 k ok {by:4,type:counter} {atLeast:0,count:140662625,now:#4,was:#0}"]),
        ("INCRBYFLOAT k 1", "$1|5", &["change 0 k ok {now:#5}"]),
        ("DECRBY k -9223372036854775808", ":1", &["change 0 k ok"]),
    ]);
}

#[test]
fn a_collection_shows_its_size_and_its_members() {
    assert_cases(&[
        ("HSET k v w", ":1", &["change 0 k ok {adds:1,members:[#v],type:hash} {grew:1,saw:{#v:null},wrote:[#w]}"]),
        ("SREM k v w", ":1", &["change 0 k ok {members:[#v,#w],removes:2,type:set} {grew:-1,wrote:[null,null]}"]),
        ("HGETALL k; HGETALL k", "%1|+v|+w|*2|+v|+w", &["size 0 k ok {type:hash} {had:1,saw:{#v:#w},whole:true}"; 2]),
        ("RPUSH k v w", ":5", &["change 0 k ok {adds:2,members:[last],type:list} {grew:2,had:3,wrote:[#w]}"]),
        ("LRANGE k 0 1", "*2|+v|+w", &["size 0 k ok {type:list} {saw:{first:#v}}"]),
        ("BLPOP k 1", "*-1", &["change 0 k fail {removes:1,type:list} {had:0}"]),
        ("XINFO STREAM k", "-ERR no such key", &["size 0 k ok {type:stream} {found:false}"]),
        ("LLEN k", "+OK", &["size 0 k unknown {type:list}"]),
    ]);
}

#[test]
fn a_reply_that_was_not_kept_whole_shows_no_size() {
    let mut script = primary();
    script.piece = 60_000;
    say(&mut script, "LRANGE k 0 -1", &format!("*100000{}", "|+v".repeat(100_000)));
    assert_eq!(brief(&script), ["size 0 k unknown {type:list}"]);
    assert_eq!(script.skipped(), [("replies that are too long to keep", 1)]);
}

#[test]
fn what_is_not_modelled_is_counted() {
    let mut script = primary();
    say(&mut script, &format!("MGET {}; SCAN 0; APPEND k v; GET k; PING", "k ".repeat(4097)), "*0|*0|:1|_|+PONG");
    let expected = [("reads that are not modelled", 2), ("the effects of writes that are not modelled", 1)];
    assert_eq!(script.skipped(), expected);
}

#[test]
fn a_bulk_write_names_what_it_covers_and_is_no_gap() {
    assert_cases(&[
        ("SELECT 2; FLUSHDB", "+OK|+OK", &["flush 2 ok {deletes:true}", LEGACY]),
        ("FLUSHALL ASYNC", "+OK", &["flush ok {deletes:true,server:10.0.1.1:1000}", LEGACY]),
        ("SWAPDB 1 2", "+OK", &["flush 1 ok", "flush 2 ok", LEGACY]),
        ("MOVE k 3", ":1", &["flush 3 ok {prefix:k}", LEGACY, "change 0 k ok"]),
        ("EVAL return(1) 1 k", ":1", &[]),
        ("EVAL redis.call('del',KEYS[2],ARGV[1]..'!') 2 a b c", ":1", &["change 0 b ok", "change 0 c! ok"]),
        ("EVAL redis.call('del',KEYS[1]..x) 1 café", ":1", &["flush 0 ok {prefix:caf}", LEGACY]),
        ("EVAL redis.call('del',x) 1 k", ":1", &["flush 0 ok {script:true}", LEGACY, "change 0 k ok"]),
        ("EVALSHA x 1 k", ":1", &[ANYWHERE, LEGACY, "change 0 k ok"]),
        ("FCALL f 0; FCALL_RO f 0", ":1|:1", &[ANYWHERE, LEGACY]),
    ]);
}

#[test]
fn a_script_is_known_by_its_sha_on_any_connection_until_others_push_it_out() {
    use sha1::{Digest, Sha1};
    let text = format!("redis.call('del',KEYS[1])--{}", "x".repeat(1000));
    let run = format!("EVALSHA {} 1 k", hex::encode_upper(Sha1::digest(&text)));
    for piece in [7, usize::MAX] {
        let mut script = primary();
        script.piece = piece;
        say(script.on(1), &format!("SCRIPT LOAD {text}"), "+sha");
        assert_eq!(brief(say(script.on(0), &run, ":1")), ["change 0 k ok"]);
        for number in 0..1024 {
            say(&mut script, &format!("EVAL return({number}) 0"), ":1");
        }
        assert_eq!(brief(say(&mut script, &run, ":1"))[1], ANYWHERE);
        assert!(script.skipped()[0].0.contains("whose text was not seen"));
    }
}
