use serde_json::json;
use telltale_wire::decoder::Stop;
use telltale_wire::http::Http;
use telltale_wire::script::Script;

use crate::encode::{END_HEADERS, END_STREAM, PREFACE, block, frame, headers, http2};
use crate::play::{Step, client, column, play, server};

const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;

fn get(stream: u32, path: &str) -> Step {
    client(headers(stream, END_STREAM, &[(":method", "GET"), (":path", path)]))
}

fn ok(stream: u32, body: &str) -> Step {
    server([headers(stream, 0, &[(":status", "200")]), frame(0, END_STREAM, stream, body)].concat())
}

/// The blocks are those of RFC 7541, appendix C.4: Huffman codes, and a field from the table.
#[test]
fn headers_are_decoded_with_their_table() {
    let request = |stream, block| client(frame(1, END_STREAM | END_HEADERS, stream, hex::decode(block).unwrap()));
    let script = play::<Http>(&http2([
        request(1, "828684418cf1e3c2e5f23a6ba0ab90f4ff"),
        request(3, "828684be5886a8eb10649cbf"),
        ok(3, "second"),
        ok(1, "[1]"),
    ]));
    let host = "www.example.com";
    assert_eq!(column(&script, "/args/headers"), json!([{"host": host, "cache-control": "no-cache"}, {"host": host}]));
    assert_eq!(column(&script, "/result/body"), json!(["second", [1]]));
}

#[test]
fn padding_priorities_continuations_and_trailers_are_taken_off() {
    let fields = block(&[(":method", "PUT"), (":path", "/a?b=c&token=t"), ("cookie", "sesame")]);
    let (first, rest) = fields.split_at(5);
    let script = play::<Http>(&http2([
        client(frame(1, PADDED | PRIORITY, 1, [&[2, 0, 0, 0, 0, 16], first, &[0, 0]].concat())),
        client([frame(9, 0, 1, []), frame(9, END_HEADERS, 1, rest)].concat()),
        client(
            [frame(0, PADDED, 1, b"\x03ab\0\0\0"), frame(6, 0, 0, [0; 8]), frame(0xee, 0, 1, "?"), frame(0, 0, 1, "c")]
                .concat(),
        ),
        client(headers(1, END_STREAM, &[("checksum", "1")])),
        server([headers(1, 0, &[(":status", "103")]), headers(1, 0, &[(":status", "201")])].concat()),
        server([frame(0, PADDED, 1, b"\x00ok"), headers(1, END_STREAM, &[("checksum", "2")])].concat()),
    ]));
    let args = json!({"method": "PUT", "path": "/a", "query": {"b": "c", "token": "<Secret>"}, "headers": {"cookie": "<Secret>"}, "body": "abc"});
    let result = json!({"status": 201, "headers": {}, "body": "ok"});
    assert_eq!(script.events(), [json!({"op": "http", "args": args, "outcome": "ok", "result": result})]);
}

#[test]
fn resets_and_goaways_leave_their_streams_unknown() {
    let script = play::<Http>(&http2([
        get(1, "/cancelled"),
        get(3, "/refused"),
        get(5, "/served"),
        get(7, "/too-late"),
        client([frame(3, 0, 1, [0, 0, 0, 8]), frame(7, 0, 0, [0; 8])].concat()),
        ok(1, "crossed the reset"),
        server([frame(3, 0, 3, [0, 0, 0, 7]), frame(7, 0, 0, [0, 0, 0, 5, 0, 0, 0, 0])].concat()),
        ok(5, ""),
    ]));
    assert_eq!(column(&script, "/args/path"), json!(["/cancelled", "/refused", "/too-late", "/served"]));
    assert_eq!(column(&script, "/outcome"), json!(["unknown", "unknown", "unknown", "ok"]));
}

#[test]
fn a_push_is_no_exchange_but_changes_the_table() {
    let script = play::<Http>(&http2([
        get(1, "/"),
        server(frame(5, END_HEADERS, 1, b"\0\0\0\x02\x40\x01a\x01b")),
        ok(2, "pushed"),
        server(frame(1, END_HEADERS | END_STREAM, 1, [0x88, 0xbe])),
    ]));
    assert_eq!(column(&script, "/result"), json!([{"status": 200, "headers": {"a": "b"}}]));
}

#[test]
fn a_request_that_upgrades_is_answered_on_stream_one() {
    let script = play::<Http>(&[
        client("GET /0 HTTP/1.1\r\n\r\nGET /1 HTTP/1.1\r\nUpgrade: h2c\r\n\r\n"),
        server("HTTP/1.1 204 None\r\n\r\nHTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n"),
        server(frame(4, 0, 0, [])),
        ok(1, "one"),
        client([PREFACE.as_bytes(), &frame(4, 0, 0, [])].concat()),
        get(3, "/3"),
        ok(3, "three"),
    ]);
    assert_eq!(column(&script, "/args/path"), json!(["/0", "/1", "/3"]));
    assert_eq!(column(&script, "/result/body"), json!([null, "one", "three"]));
}

#[test]
fn a_table_grows_only_as_far_as_the_settings_allow() {
    let to_8192 = client(frame(1, END_HEADERS | END_STREAM, 1, [0x3f, 0xe1, 0x3f, 0x82, 0x84]));
    let allowed = play::<Http>(&http2([server(frame(4, 0, 0, [0, 1, 0, 0, 0x20, 0])), to_8192.clone(), ok(1, "")]));
    assert_eq!(column(&allowed, "/outcome"), json!(["ok"]));
    assert_eq!(
        play::<Http>(&http2([to_8192])).stops,
        [Stop::Malformed("an HTTP/2 header block that cannot be decoded")]
    );
}

#[test]
fn what_cannot_be_followed_stops_the_decoder() {
    let bad_frame = Stop::Malformed("a frame that is not valid HTTP/2");
    let too_large = Stop::TooLarge("an HTTP head");
    let mut long_field = block(&[("a", &"a".repeat(4000))]);
    long_field[0] = 0x40;
    let fills_table = frame(1, END_HEADERS, 1, [&[0x82, 0x84][..], &long_field].concat());
    let repeats = |stream| frame(1, END_HEADERS, stream, [&[0x82, 0x84][..], &[0xbe; 15]].concat());
    for (bytes, stop) in [
        (frame(9, END_HEADERS, 1, []), bad_frame),
        ([frame(1, 0, 1, []), frame(0, 0, 1, [])].concat(), bad_frame),
        (frame(0, PADDED, 1, [5, 0]), bad_frame),
        (frame(1, PADDED | END_HEADERS, 1, [5, 0]), bad_frame),
        (headers(1, 0, &[(":method", "GET")]), Stop::Malformed("a request with no method or no path")),
        (headers(1, 0, &[(":method", "CONNECT")]), Stop::Unsupported("a CONNECT tunnel")),
        ([frame(1, 0, 1, []), frame(9, 0, 1, [0; 16_000]).repeat(5)].concat(), too_large),
        ([fills_table.clone(), frame(1, END_HEADERS, 3, [0xbe; 100])].concat(), too_large),
        ([fills_table, (1..50).flat_map(|n| repeats(2 * n + 1)).collect()].concat(), too_large),
    ] {
        assert_eq!(play::<Http>(&http2([client(bytes)])).stops, [stop]);
    }
}

#[test]
fn the_requests_that_one_packet_ends_are_bounded_in_bytes() {
    let mut long_field = block(&[("a", &"a".repeat(4000))]);
    long_field[0] = 0x40;
    let reset = |stream| {
        // The long path earns the credit for the header that is repeated.
        let fields = [block(&[(":path", &"/".repeat(30))]), vec![0x82, 0xbe, 0xbe]].concat();
        [frame(1, END_HEADERS | END_STREAM, stream, fields), frame(3, 0, stream, [0; 4])].concat()
    };
    let mut script = Script::<Http>::new(());
    script.client(PREFACE).client(frame(4, 0, 0, []));
    script.client(frame(1, END_HEADERS, 1, [&[0x82, 0x84][..], &long_field].concat()));
    script.client(Vec::from_iter((1..4000).flat_map(|n| reset(2 * n + 1))));
    assert_eq!(script.stops, [Stop::TooLarge("a burst of operations")]);
}
