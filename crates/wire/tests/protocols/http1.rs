use serde_json::{Value as Json, json};
use telltale_wire::decoder::Stop;
use telltale_wire::http::Http;
use telltale_wire::script::Script;

use crate::encode::gzip;
use crate::play::{Step, all_text, client, column, play, server};

const GET: &str = "GET / HTTP/1.1\r\n\r\n";
const NO_CONTENT: &str = "HTTP/1.1 204 No Content\r\n\r\n";

fn ok(headers: &str, body: impl AsRef<[u8]>) -> Step {
    let head = format!("HTTP/1.1 200 OK\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
    server([head.as_bytes(), body.as_ref()].concat())
}

fn body_of(headers: &str, body: impl AsRef<[u8]>) -> Json {
    column(&play::<Http>(&[client(GET), ok(headers, body)]), "/result/body")[0].clone()
}

#[test]
fn an_exchange_is_a_request_and_a_response() {
    let request = "PUT /items/a%40b?tag=x&tag=y+z HTTP/1.1\r\nHost: h\r\nX-A: 1\r\nx-a: 2\r\nContent-Length: 9\r\n\r\n{\"qty\":5}";
    let script = play::<Http>(&[client(request), server(NO_CONTENT)]);
    let headers = json!({"host": "h", "x-a": "1, 2", "content-length": "9"});
    let args = json!({"method": "PUT", "path": "/items/a@b", "query": {"tag": "x,y z"}, "headers": headers, "body": {"qty": 5}});
    let result = json!({"status": 204, "headers": {}});
    assert_eq!(script.events(), [json!({"op": "http", "args": args, "outcome": "ok", "result": result})]);
}

#[test]
fn one_resource_has_one_path() {
    for (target, path) in
        [("/%34%32", "/42"), ("/a%2fb/%25", "/a%2Fb/%25"), ("http://u:p@h/a?b", "/a"), ("/%ff", "/%ff")]
    {
        let script = play::<Http>(&[client(format!("GET {target} HTTP/1.1\r\n\r\n")), server(NO_CONTENT)]);
        assert_eq!(column(&script, "/args/path"), json!([path]));
    }
}

#[test]
fn pipelined_requests_get_their_own_responses() {
    let script = play::<Http>(&[
        client("HEAD /a HTTP/1.1\r\n\r\n\r\nGET /b HTTP/1.1\r\n\r\nGET /c HTTP/1.1\r\n\r\nGET /d HTTP/1.1\r\n\r\n"),
        server("HTTP/1.1 200 OK\r\nContent-Length: 70\r\n\r\nHTTP/1.1 304 Same\r\nContent-Length: 70\r\n\r\n"),
        server("HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n"),
        ok("", "c"),
        Step::Reset,
    ]);
    assert_eq!(column(&script, "/args/path"), json!(["/a", "/b", "/c", "/d"]));
    assert_eq!(column(&script, "/result/status"), json!([200, 304, 200, null]));
    assert_eq!(column(&script, "/result/body"), json!([null, null, "c", null]));
    assert_eq!(column(&script, "/outcome"), json!(["ok", "ok", "ok", "unknown"]));
}

#[test]
fn chunks_are_joined_and_decompressed() {
    let packed = gzip(r#"{"qty": 5}"#);
    let (first, second) = packed.split_at(10);
    let script = play::<Http>(&[
        client("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"),
        server("HTTP/1.1 100 Continue\r\n\r\n"),
        client("2;note=1\r\nab\r\n1\r\nc\r\n0\r\n\r\n"),
        server("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n\r\nA\r\n"),
        server([first, format!("\r\n{:x}\r\n", second.len()).as_bytes(), second].concat()),
        server("\r\n0\r\nChecksum: 1\r\n\r\n"),
        client(GET),
        ok("", "next"),
    ]);
    assert_eq!(column(&script, "/args/body"), json!(["abc", null]));
    assert_eq!(column(&script, "/result/body"), json!([{"qty": 5}, "next"]));
}

#[test]
fn a_body_with_no_length_needs_an_orderly_close() {
    for (end, outcome, body) in [(Step::Close, "ok", json!("all")), (Step::Reset, "unknown", Json::Null)] {
        let script = play::<Http>(&[client(GET), server("HTTP/1.0 200 OK\r\n\r\nall"), end]);
        assert_eq!((column(&script, "/outcome"), column(&script, "/result/body")), (json!([outcome]), json!([body])));
    }
    let cut = play::<Http>(&[client(GET), server("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nall"), Step::Close]);
    assert_eq!(column(&cut, "/outcome"), json!(["unknown"]));
}

#[test]
fn a_body_is_json_text_a_digest_or_not_captured() {
    let as_json = "Content-Type: application/problem+json; charset=utf-8\r\n";
    assert_eq!(body_of(as_json, "5"), json!(5));
    assert_eq!(body_of("", "5"), json!("5"));
    assert_eq!(body_of("Content-Type: text/plain\r\n", " [1]\n"), json!([1]));
    assert_eq!(body_of("", [0xff]), json!({"telltale.digest": "a8100ae6aa1940d0b663bb31cd466142"}));
    assert_eq!(body_of("Content-Encoding: gzip\r\n", gzip("")), Json::Null);
    for (headers, body) in [
        (as_json, br#"{"cut": "#.to_vec()),
        ("Content-Encoding: br\r\n", b"x".to_vec()),
        ("Content-Encoding: gzip\r\n", gzip("text")[..15].to_vec()),
        ("Content-Encoding: gzip\r\n", gzip(vec![b'a'; 200_000])),
        ("Content-Type: multipart/form-data; boundary=b\r\n", b"--b".to_vec()),
        ("", vec![b'a'; 300_000]),
    ] {
        let script = play::<Http>(&[client(GET), ok(headers, body), client(GET), ok("", "next")]);
        assert_eq!(column(&script, "/result/body"), json!(["<Body>", "next"]), "{headers}");
        assert!(script.ended().next().unwrap().result.to_value().has_uncaptured());
        assert_eq!(script.skipped().len(), 1);
    }
}

#[test]
fn secrets_reach_no_event() {
    let body = r#"{"user":{"newPassword":"sesame","api_keys":["sesame"]},"token":7,"nextPageToken":"p2"}"#;
    let script = play::<Http>(&[
        client(
            "POST /login?access_token=sesame&page=2 HTTP/1.1\r\nAuthorization: Basic sesame\r\nCookie: a=sesame\r\n",
        ),
        client("Proxy-Authorization: sesame\r\nX-Api-Key: sesame\r\nX-Other: Bearer sesame\r\nIdempotency-Key: k\r\n"),
        client(format!("Referer: /a?b=1&token=sesame\r\nContent-Length: {}\r\n\r\n{body}", body.len())),
        ok("Set-Cookie: a=sesame\r\n", "expires=1&access_token=sesame"),
    ]);
    assert!(!all_text(&script).contains("sesame"));
    let args = &script.events()[0]["args"];
    let mut headers = json!({"idempotency-key": "k", "content-length": body.len().to_string()});
    for name in ["authorization", "cookie", "proxy-authorization", "x-api-key", "x-other", "referer"] {
        headers[name] = "<Secret>".into();
    }
    assert_eq!(args["headers"], headers);
    assert_eq!(args["query"], json!({"access_token": "<Secret>", "page": "2"}));
    let user = json!({"newPassword": "<Secret>", "api_keys": "<Secret>"});
    assert_eq!(args["body"], json!({"user": user, "token": 7, "nextPageToken": "p2"}));
}

#[test]
fn secrets_inside_text_reach_no_event() {
    let pack = |text: &str| json!({"a": [text], "b": "plain"}).to_string();
    for text in [
        "redis://:sesame@cache:6379/0",
        "https://h/a?X-Amz-Signature=sesame",
        "Bearer sesame",
        "host=db password=sesame",
        "Server=db;Password=sesame",
        "user=u&pwd=sesame",
        r#"data: {"user": "u", "token" : "sesame"}"#,
        r#"{"password":"sesame"#,
    ] {
        let query: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        let script = play::<Http>(&[
            client(format!("GET /?next={query} HTTP/1.1\r\nX-Note: {text}\r\nToken-Bin: sesame\r\n\r\n")),
            ok("", pack(text)),
            client(GET),
            ok("", text),
        ]);
        assert!(!all_text(&script).contains("sesame"), "{text}");
        assert_eq!(column(&script, "/result/body"), json!([{"a": ["<Secret>"], "b": "plain"}, "<Body>"]), "{text}");
    }
    for text in ["http://h:80/a@b?page=2", "ssh://git@h/a", r#"a "token" is missing"#] {
        assert_eq!((body_of("", text), &body_of("", pack(text))["a"]), (json!(text), &json!([text])));
    }
}

#[test]
fn a_request_starts_with_its_head_and_holds_vouches_until_it_is_announced() {
    let head = client("PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\na");
    let started = Script::<Http>::START + std::time::Duration::from_millis(1);
    assert_eq!(play::<Http>(&[head.clone(), Step::Wait(1)]).held_since(), Some(started));
    assert_eq!(play::<Http>(&[head.clone(), Step::Wait(3)]).held_since(), None);
    for (rest, body, outcome) in [
        (vec![client("b"), server(NO_CONTENT)], "ab", "ok"),
        (vec![Step::Wait(3), client("b"), server(NO_CONTENT)], "<Body>", "ok"),
        (vec![server(NO_CONTENT), client("b")], "<Body>", "ok"),
        (vec![Step::Reset], "<Body>", "unknown"),
    ] {
        let script = play::<Http>(&[vec![head.clone()], rest].concat());
        assert_eq!((column(&script, "/args/body"), column(&script, "/outcome")), (json!([body]), json!([outcome])));
        assert_eq!(script.ended().next().unwrap().start, started);
    }
}

#[test]
fn only_a_clients_message_on_a_websocket_is_a_gap() {
    let mut steps = vec![
        client("GET /feed HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"),
        server(b"HTTP/1.1 101 Switching\r\nUpgrade: WebSocket\r\n\r\n\x81\x02hi"),
        client(b"\x89\x82mask\x01\x02\x8a\x80mask"),
    ];
    let quiet = play::<Http>(&steps);
    assert_eq!((column(&quiet, "/result/status"), quiet.gaps(), quiet.stops), (json!([101]), vec![], vec![]));
    steps.push(client(b"\x81\x81maskx"));
    assert_eq!(play::<Http>(&steps).gaps().len(), 1);
}

#[test]
fn an_error_on_an_idle_connection_is_passed_over() {
    let script = play::<Http>(&[server("HTTP/1.1 408 Timeout\r\n\r\nbye"), Step::Close]);
    assert_eq!((script.events(), script.stops), (vec![], vec![]));
}

#[test]
fn what_cannot_be_followed_stops_the_decoder() {
    let post = |rest: &str| vec![client(format!("POST / HTTP/1.1\r\n{rest}"))];
    for (steps, stop) in [
        (vec![client("*1\r\n$4\r\nPING\r\n")], Stop::Malformed("a request that is not valid HTTP")),
        (vec![server(NO_CONTENT)], Stop::Malformed("a response with no request")),
        (
            post("Content-Length: 1\r\nContent-Length: 2\r\n\r\n"),
            Stop::Malformed("a Content-Length that is not one number"),
        ),
        (post("Transfer-Encoding: gzip\r\n\r\n"), Stop::Malformed("a request whose length cannot be told")),
        (post("Transfer-Encoding: chunked\r\n\r\n1\r\nab"), Stop::Malformed("a chunk that is not valid HTTP")),
        (post(&format!("A: {}", "a".repeat(70_000))), Stop::TooLarge("an HTTP head")),
        (post(&"A: a\r\n".repeat(300)), Stop::TooLarge("an HTTP head")),
        (vec![client(GET.repeat(10_000))], Stop::TooLarge("a backlog of requests")),
        (vec![client("CONNECT h:1 HTTP/1.1\r\n\r\n"), ok("", "")], Stop::Unsupported("a CONNECT tunnel")),
        (
            vec![client(GET), server("HTTP/1.1 101 S\r\nUpgrade: SPDY/3.1\r\n\r\n")],
            Stop::Unsupported("an upgrade to another protocol"),
        ),
    ] {
        assert_eq!(play::<Http>(&steps).stops, [stop]);
    }
}
