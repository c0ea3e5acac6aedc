use serde_json::json;
use telltale_core::time::Time;

use super::*;

const TIME: &str = "1970-01-01T00:00:01.000000002Z";

/// Each line as `NUMBER:TEXT`, or `!` if it is rejected.
fn read(lines: &[String]) -> Vec<String> {
    let mut reader = LogReader::default();
    let mut read: Vec<_> = (1..).zip(lines).filter_map(|(number, line)| reader.read(number, line.as_bytes())).collect();
    read.extend(reader.finish().map(Ok));
    let show = |line: LogLine| format!("{}:{}", line.number, String::from_utf8_lossy(&line.text));
    read.into_iter().map(|line| line.map_or("!".into(), show)).collect()
}

fn runtime(stream: &str, text: &str, is_last: bool) -> String {
    format!("{TIME} {stream} {} {text}", if is_last { 'F' } else { 'P' })
}

fn docker(stream: &str, text: &str, is_last: bool) -> String {
    json!({"log": format!("{text}{}", if is_last { "\n" } else { "" }), "stream": stream, "time": TIME}).to_string()
}

#[test]
fn a_known_prefix_gives_its_time_and_its_writer() {
    for (form, has_time, writer) in [
        ("{}", false, ""),
        ("TIME {}", true, ""),
        ("1970-01-01T01:00:01.000000002+01:00 {}", true, ""),
        ("[pod/web-0/app] {}", false, "web-0"),
        ("[pod/web-0/app] TIME {}", true, "web-0"),
        ("TIME stdout F {}", true, ""),
        ("TIME stderr F:x {}", true, ""),
        ("web-1  | {}", false, "web-1"),
        ("\x1B[36mshop_web_1  |\x1B[0m TIME {}", true, "shop_web_1"),
        ("\x1B[2K\x1B[33;1mweb-1  | \x1B[0m{}\x1B[0m", false, "web-1"),
        ("TIME web.1.x7@host    | {}", true, "web.1.x7@host"),
        (r#"{"log":"{}\r\n","stream":"stdout","attrs":{"tag":"a"},"time":"TIME"}"#, true, ""),
        (r#"{"log":"{}","stream":"stdout","time":"TIME"}"#, true, ""),
    ] {
        let line = LogReader::default().read(1, form.replace("TIME", TIME).as_bytes()).unwrap().unwrap();
        let prefix = Prefix { time: has_time.then_some(Time(1_000_000_002)), writer: writer.into() };
        assert_eq!((&line.text[..], line.prefix), (&b"{}"[..], prefix), "{form}");
    }
}

#[test]
fn other_text_is_left_as_it_is() {
    for line in [
        "INFO | {}",
        "12 {}",
        "1970-01-01T00:00:01 {}",
        "[main] {}",
        "stdout F {}",
        r#"{"log":"x\n","stream":"stdout","level":1}"#,
        r#"{"log":"x\n","stream":"orders"}"#,
    ] {
        assert_eq!(read(&[line.into()]), [format!("1:{line}")]);
    }
}

#[test]
fn parts_are_joined_within_their_stream_and_keep_their_spaces() {
    for wrap in [runtime, docker] {
        let lines = [
            wrap("stdout", r#"{"a":"b "#, false),
            wrap("stderr", "oops", true),
            wrap("stdout", " c", false),
            wrap("stdout", r#""}"#, true),
            wrap("stdout", "", true),
            wrap("stdout", "cut", false),
        ];
        assert_eq!(read(&lines), ["2:oops", r#"1:{"a":"b  c"}"#, "6:cut"]);
    }
}

#[test]
fn a_line_of_too_many_parts_costs_only_itself() {
    for wrap in [runtime, docker] {
        let mut lines = vec![wrap("stdout", &"x".repeat(MAX_EVENT_BYTES / 4), false); 6];
        lines.extend([wrap("stdout", "end", true), wrap("stdout", "next", true)]);
        assert_eq!(read(&lines), ["!", "8:next"]);
    }
    let writers = (0..=MAX_UNFINISHED).map(|pod| format!("[pod/p{pod}/c] {}", runtime("stdout", "x", false)));
    let read = read(&writers.collect::<Vec<_>>());
    assert_eq!((&*read[0], read.len()), ("!", MAX_UNFINISHED + 1));
}
