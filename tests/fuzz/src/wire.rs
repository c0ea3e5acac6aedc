//! Any bytes as a capture file, and as what two connections carry, for the decoder that `TELLTALE_DECODER` names.
#![no_main]

use std::sync::LazyLock;

use telltale_wire::decoder::Decoder;
use telltale_wire::etcd::Etcd;
use telltale_wire::grpc::{Descriptors, Grpc};
use telltale_wire::http::Http;
use telltale_wire::nats::Nats;
use telltale_wire::playback::Playback;
use telltale_wire::redis::Redis;
use telltale_wire::script::Script;
use telltale_wire::tap::Tap;
use telltale_wire::zookeeper::ZooKeeper;

/// The service `etcdserverpb.KV`, whose `Put` takes and gives `M { bytes k = 1; repeated M m = 2; }`.
const DESCRIPTORS: &[u8] = include_bytes!("../seeds/wire/descriptors.pb");

static DECODER: LazyLock<String> = LazyLock::new(|| std::env::var("TELLTALE_DECODER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| match DECODER.as_str() {
    "redis" => fuzz::<Redis>(input, 6379, Default::default),
    "etcd" => fuzz::<Etcd>(input, 2379, Default::default),
    "zookeeper" => fuzz::<ZooKeeper>(input, 2181, Default::default),
    "nats" => fuzz::<Nats>(input, 4222, Default::default),
    "http" => fuzz::<Http>(input, 8080, Default::default),
    "grpc" => fuzz::<Grpc>(input, 2379, || Descriptors::parse(DESCRIPTORS).unwrap()),
    other => panic!("TELLTALE_DECODER is {other:?}, which is no decoder"),
});

fn fuzz<D: Decoder>(input: &[u8], port: u16, shared: fn() -> D::Shared) {
    let mut tap = Tap::default();
    tap.watch::<D>([port], shared());
    let mut playback = Playback::new(tap);
    let _ = playback.feed(input).and(playback.finish());
    while playback.pop().is_some() {}

    // In a file, a change of length breaks the sequence numbers. Here each step is a byte of flags, a length and bytes.
    let mut script = Script::<D>::new(shared());
    let mut rest = input;
    while let [flags, length, after @ ..] = rest {
        let bytes;
        (bytes, rest) = after.split_at(after.len().min((*length).into()));
        script.on(flags >> 1 & 1).wait(std::time::Duration::from_secs((flags >> 6).into()));
        if flags & 1 == 0 {
            script.client(bytes)
        } else {
            script.server(bytes)
        };
    }
    script.on(0).close().on(1).reset();
}
