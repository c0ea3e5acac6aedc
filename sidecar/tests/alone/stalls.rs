//! Clients that stop in the middle of a request. Their time-outs are tested on a paused clock, beside the code.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::*;

fn connect(sidecar: &Sidecar, sent: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(sidecar.url.trim_start_matches("http://")).unwrap();
    stream.write_all(sent).unwrap();
    stream
}

#[test]
fn more_stalled_connections_than_the_port_takes_keep_out_no_event_and_cost_no_client_its_connection() {
    let sidecar = Sidecar::start(json!([{"assert": "op == 'a'"}]), &[]);
    let mut kept_alive = connect(&sidecar, b"");
    let mut post_again = || {
        kept_alive.write_all(b"POST /v1/events HTTP/1.1\r\ncontent-length: 10\r\n\r\n{\"op\":\"a\"}").unwrap();
        let mut reply = [0; 1024];
        let length = kept_alive.read(&mut reply).unwrap();
        assert!(reply.starts_with(b"HTTP/1.1 200"), "{}", reply[..length].escape_ascii());
    };
    post_again();
    let _stalled: Vec<_> = (0..520).map(|_| connect(&sidecar, b"POST /v1/events HTTP/1.1\r\ncont")).collect();
    assert_eq!(sidecar.post(r#"{"op":"a"}"#).0, 200);
    post_again();
    sidecar.await_metric(PASSED, 3);
    assert!(sidecar.metric(r#"telltale_gaps_total{cause="connection"}"#) > Some(0));
}

#[test]
fn three_slow_uploads_keep_out_no_other_request() {
    let sidecar = Sidecar::start(register(), &[]);
    let head = b"POST /v1/traces HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 8000000\r\n\r\n";
    let start = [&head[..], &vec![b' '; (16 << 20) / 3]].concat();
    let slow = [(); 3].map(|()| connect(&sidecar, &start));
    slow[0].set_nonblocking(true).unwrap();
    let began = std::time::Instant::now();
    let export = || ureq::post(format!("{}/v1/traces", sidecar.url)).send_json(json!({"resourceSpans": []}));
    eventually("the slow ones are answered, and another is taken", || {
        export().is_ok() && slow[0].peek(&mut [0]).is_ok()
    });
    let mut status = [0; 12];
    (&slow[0]).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 503", "it must make room, and not merely time out: {:?}", began.elapsed());
}
