use std::net::SocketAddr;
use std::time::Duration;

use telltale_core::gap::Gap;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;

use super::Tap;
use crate::decoder::{Decoder, Stop};
use crate::limits::{MAX_BURST, MAX_CONNECTIONS, MAX_MESSAGE_BYTES};
use crate::output::{Cause, Output};
use crate::packet::Segment;
use crate::reporter::{Fields, Operation, Reporter};

const PORT: u16 = 1000;
/// Sequence numbers wrap within the first request.
const CLIENT_ISN: u32 = u32::MAX - 2;

/// Each request is a line that names an operation, and each byte from the server is a reply.
struct Lines(Vec<Operation>);

impl Decoder for Lines {
    type Shared = ();

    fn new(_: &mut ()) -> Lines {
        Lines(Vec::new())
    }

    fn client(&mut self, bytes: &[u8], _: &mut (), out: &mut Reporter) -> Result<usize, Stop> {
        let Some(end) = memchr::memchr(b'\n', bytes) else { return Ok(0) };
        self.0.insert(0, out.begin(&String::from_utf8_lossy(&bytes[..end]), Fields::new()));
        Ok(end + 1)
    }

    fn server(&mut self, _: &[u8], _: &mut (), out: &mut Reporter) -> Result<usize, Stop> {
        out.ok(self.0.pop().ok_or(Stop::Malformed("a reply with no request"))?, Fields::new());
        Ok(1)
    }

    fn weight(&self) -> usize {
        0
    }
}

fn at(seconds: i64) -> Time {
    Time(seconds * 1_000_000_000)
}

/// One segment a second from 0, after the handshake's two. `>` is from the client, and `FIN` and `RST` are flags.
fn segments(script: &[&'static str]) -> Vec<Segment<'static>> {
    let ends: [SocketAddr; 2] = [([10, 0, 0, 1], 50_000).into(), ([10, 0, 0, 2], PORT).into()];
    let mut next = [CLIENT_ISN, 7];
    let segment = |(second, line): (usize, &&'static str)| {
        let (own, text) = (usize::from(line.starts_with('<')), &line[1..]);
        let [syn, fin, reset] = ["SYN", "FIN", "RST"].map(|flag| text == flag);
        let payload = if syn || fin || reset { b"" } else { text.as_bytes() };
        let (seq, ack) = (next[own], Some(next[1 - own]).filter(|_| second > 0));
        next[own] = seq.wrapping_add(payload.len() as u32 + u32::from(syn || fin));
        let (time, source, destination) = (at(second as i64), ends[own], ends[1 - own]);
        Segment { time, source, destination, seq, ack, syn, fin, reset, options: &[], payload, cut: 0 }
    };
    [">SYN", "<SYN"].iter().chain(script).enumerate().map(segment).collect()
}

fn tap_of<'a>(segments: impl IntoIterator<Item = Segment<'a>>) -> Tap {
    let mut tap = Tap::default();
    tap.watch::<Lines>([PORT], ());
    tap.first_packet = Some(at(0));
    segments.into_iter().for_each(|segment| tap.take(segment));
    tap
}

/// Completions, gaps and vouches, with their times in seconds.
fn brief(tap: &mut Tap) -> Vec<String> {
    let span = |since: Time, until: Time| format!("{}..{}", since.0 / at(1).0, until.0 / at(1).0);
    let line = |output| match output {
        Output::Event { event, .. } if event.outcome == Outcome::Started => None,
        Output::Event { event, .. } => {
            Some(format!("{} {} {}", event.op, event.outcome.as_str(), span(event.start, event.end)))
        }
        Output::Gap { lost, cause, .. } => {
            let later = if lost.gap == Gap::Crash { " or later" } else { "" };
            Some(format!("{cause:?} {}{later}", span(lost.since, lost.until)))
        }
        Output::Vouch(time) => Some(format!("vouch {}", time.0 / at(1).0)),
    };
    tap.drain().filter_map(line).collect()
}

fn play<'a>(segments: impl IntoIterator<Item = Segment<'a>>) -> Vec<String> {
    let mut tap = tap_of(segments);
    tap.finish(at(20));
    brief(&mut tap)
}

fn pick(segments: &[Segment<'static>], order: &[usize]) -> Vec<String> {
    play(order.iter().map(|index| segments[*index]))
}

#[test]
fn repeats_and_disorder_change_nothing() {
    let all = segments(&[">aa", ">a\nb\n", "<+", "<+", ">FIN", "<FIN", ">"]);
    for order in [
        &[0, 1, 2, 3, 4, 5, 6, 7, 8][..],
        &[0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 3, 0, 1],
        &[0, 1, 8, 7, 6, 5, 4, 3, 2],
        &[1, 0, 4, 2, 5, 3, 7, 6],
        &[0, 2, 3, 4, 5],
    ] {
        assert_eq!(pick(&all, order), ["aaa ok 3..4", "b ok 3..5"], "{order:?}");
    }
    let overlapping = Segment { payload: b"aaa\nb", time: at(3), ..all[2] };
    assert_eq!(play([all[0], all[1], all[2], overlapping, all[3], all[4], all[5]]), ["aaa ok 3..4", "b ok 3..5"]);
}

#[test]
fn a_request_that_is_seen_only_after_its_reply_began_at_an_unknown_time() {
    let all = segments(&[">a\n", "<+", ">b\n", "<+"]);
    let resent = Segment { time: at(6), ..all[4] };
    assert_eq!(play([all[0], all[1], all[2], all[3], all[5], resent]), ["a ok 2..3", "b ok 2..6"]);
}

#[test]
fn a_hole_holds_back_vouches_and_then_is_a_gap_while_the_connection_carries_bytes() {
    let all = segments(&[">a\n", "<+", ">b\n", "<+", ">", ">c\n", "<+", ">"]);
    let mut tap = tap_of([0, 1, 2, 3, 5].map(|index| all[index]));
    tap.advance(at(5));
    assert_eq!(brief(&mut tap), ["a ok 2..3", "vouch 2"]);
    tap.advance(at(6));
    assert_eq!(brief(&mut tap), ["MissingBytes 2..6", "vouch 6"]);
    all[6..8].iter().for_each(|segment| tap.take(*segment));
    tap.advance(at(7) + Duration::from_millis(1));
    all[8..].iter().for_each(|segment| tap.take(*segment));
    tap.advance(at(30));
    assert_eq!(
        brief(&mut tap),
        ["MissingBytes 7..7 or later", "MissingBytes 7..7", "vouch 7", "MissingBytes 7..8", "vouch 30"]
    );
    assert_eq!(tap.causes().values().sum::<u64>(), 1);
}

#[test]
fn every_sign_of_missing_bytes_is_a_gap() {
    for last in [">", "<", ">FIN", "<FIN", ">RST", "<RST", ">c\n"] {
        let outputs = pick(&segments(&[">a\n", "<+", ">b\n", "<+", last]), &[0, 1, 2, 3, 6]);
        assert!(outputs[1].starts_with("MissingBytes 2.."), "{last}: {outputs:?}");
    }
    let all = segments(&[">a\n", "<+"]);
    assert_eq!(
        play([all[0], all[1], Segment { payload: b"a", cut: 1, ..all[2] }, all[3]]),
        ["CutPacket 0..2", "CutPacket 2..3"]
    );
    let reused = Segment { seq: CLIENT_ISN - 99_999, time: at(4), ..all[2] };
    assert_eq!(play([all[0], all[1], all[2], all[3], reused])[1], "NoHandshake 4..4");
}

#[test]
fn a_connection_with_no_handshake_is_a_gap_only_if_it_carries_bytes() {
    let all = segments(&[">", "<", ">a\n", "<+", ">b\n", ">RST"]);
    assert_eq!(pick(&all, &[2, 3]), [""; 0]);
    assert_eq!(pick(&all, &[4, 5, 5]), ["NoHandshake 0..4 or later", "NoHandshake 4..5"]);
    assert_eq!(pick(&all, &[2, 3, 6, 7]), ["NoHandshake 0..6 or later", "NoHandshake 6..7 or later"]);
}

#[test]
fn keep_alive_probes_on_a_connection_with_no_handshake_are_no_gap() {
    for script in [[">", "<", ">a\n"], ["<", ">", ">a\n"]] {
        let all = segments(&script);
        let probe = Segment { seq: all[2].seq.wrapping_sub(1), ..all[2] };
        assert_eq!(play([probe, probe, all[3], probe, all[3]]), [""; 0], "{script:?}");
        assert!(play([probe, all[3], all[4]])[0].starts_with("NoHandshake"), "{script:?}");
    }
}

#[test]
fn the_end_of_a_connection_is_no_gap() {
    for (script, expected) in [
        (&[">a\n", ">RST", "<+"][..], "a unknown 2..3"),
        (&[">a\n", ">FIN", "<+", "<FIN", ">"], "a ok 2..4"),
        (&[">a\n", "<FIN", ">b\n", ">FIN"], "a unknown 2..3"),
        (&[">a\n"], "a unknown 2..20"),
    ] {
        assert_eq!(play(segments(script)), [expected], "{script:?}");
    }
}

#[test]
fn tls_is_named_with_or_without_its_handshake() {
    let all = segments(&[">\x16\x03\x01\x02\x00hello"]);
    assert_eq!(pick(&all, &[0, 1, 2])[0], "Stopped(Encrypted) 2..2");
    assert_eq!(pick(&all, &[2])[0], "Stopped(Encrypted) 0..2 or later");
}

#[test]
fn a_port_is_used_again_after_a_refusal_or_by_a_new_connection() {
    let first = segments(&[">a\n", "<+"]);
    let refusal = Segment { syn: false, reset: true, seq: 0, ..first[1] };
    let later = |segment: &Segment<'static>| Segment { time: segment.time + Duration::from_secs(5), ..*segment };
    assert_eq!(play([first[0], refusal].into_iter().chain(first.iter().map(later))), ["a ok 7..8"]);
    let moved = |it: Segment<'static>| Segment {
        seq: it.seq.wrapping_add(1 << 20),
        ack: it.ack.map(|ack| ack.wrapping_add(1 << 20)),
        ..it
    };
    assert_eq!(
        play(first[..3].iter().copied().chain(first.iter().map(later).map(moved))),
        ["a unknown 2..5", "a ok 7..8"]
    );
}

#[test]
fn translated_addresses_give_each_operation_once() {
    let all = segments(&[">a\n", "<+"]);
    let (server, proxy) = (all[0].destination, SocketAddr::from(([127, 0, 0, 1], 15_001)));
    let to_proxy =
        |it: &Segment<'static>| if it.destination == server { Segment { destination: proxy, ..*it } } else { *it };
    let from_proxy = |it: &Segment<'static>| if it.source == server { Segment { source: proxy, ..*it } } else { *it };
    assert_eq!(play(all.iter().map(to_proxy)), ["a ok 2..3"]);
    assert_eq!(play(all.iter().map(from_proxy)), ["a ok 2..3"]);
    let twice = |it: &Segment<'static>| {
        let stamped = Segment { options: &[1, 1, 8, 10, 1, 2, 3, 4, 0, 0, 0, 0], ..*it };
        let behind = |end| if end == server { ([10, 9, 9, 9], PORT).into() } else { end };
        [stamped, Segment { source: behind(it.source), destination: behind(it.destination), ..stamped }]
    };
    assert_eq!(play(all.iter().flat_map(twice)), ["a ok 2..3"]);
}

#[test]
fn a_client_that_is_given_the_watched_port_is_no_server() {
    let swap = |it: Segment<'static>| Segment { source: it.destination, destination: it.source, ..it };
    assert_eq!(play(segments(&[">a\n", "<+"]).into_iter().map(swap)), [""; 0]);
}

#[test]
fn floods_end_in_counted_gaps() {
    let all = segments(&[">a"]);
    let from =
        |port: usize, it: Segment<'static>| Segment { source: (it.source.ip(), 2000 + port as u16).into(), ..it };
    let tap = tap_of((0..MAX_CONNECTIONS + 5).map(|port| from(port, all[0])));
    assert_eq!(tap.causes()[&(PORT, Cause::Overload)], 5);

    let bytes = vec![b'a'; MAX_MESSAGE_BYTES - 1000];
    let send = |port, offset| {
        let data = from(port, all[2]);
        [from(port, all[0]), Segment { payload: &bytes, seq: data.seq.wrapping_add(offset), ack: None, ..data }]
    };
    for offset in [0, 1] {
        assert!(tap_of((0..12).flat_map(|port| send(port, offset))).causes()[&(PORT, Cause::Overload)] >= 6);
    }
    let tap = tap_of([1, 2].into_iter().flat_map(|offset| send(0, offset)));
    assert_eq!(tap.causes()[&(PORT, Cause::MissingBytes)], 1);
}

#[test]
fn the_segment_that_fills_a_hole_gives_a_bounded_number_of_outputs() {
    let (requests, replies) = (format!(">{}", "a\n".repeat(1000)).leak(), format!("<{}", "+".repeat(1000)).leak());
    let all = segments(&[&[">a\n", "<+"][..], &[&*requests, &*replies].repeat(50)].concat());
    let in_order = tap_of(all.iter().copied());
    assert_eq!((in_order.causes().len(), in_order.outbox.outputs.len()), (0, 100_002));
    let late = tap_of(all[..2].iter().chain(&all[3..]).chain(&all[2..3]).copied());
    assert_eq!(late.causes()[&(PORT, Cause::Stopped(Stop::TooLarge("a burst of operations")))], 1);
    assert!(late.outbox.outputs.len() < MAX_BURST + 2000);
}

#[test]
fn a_host_that_serves_a_port_leaves_out_its_own_calls_to_that_port() {
    let (client, server) = ([10, 0, 0, 1], [10, 0, 0, 2]);
    for (own, is_served, is_read) in [(client, false, true), (client, true, false), (server, true, true)] {
        let mut tap = tap_of([]);
        tap.host_mut().addresses.insert(own.into());
        tap.host_mut().served.extend(is_served.then_some(PORT));
        segments(&[">a\n", "<+", ">b\n"]).into_iter().for_each(|segment| tap.take(segment));
        assert_eq!(brief(&mut tap), Vec::from_iter(is_read.then_some("a ok 2..3")));
        assert_eq!(tap.open_operations().map(|(_, started)| &*started.op).eq(["b"]), is_read);
    }
}
