//! Any bytes as an export request of either signal, in either encoding, through the mappings and the checkers.
#![no_main]

use telltale_sources::otlp::{Encoding, Signal};
use telltale_sources::{RedactionKey, otlp};

libfuzzer_sys::fuzz_target!(|request: &[u8]| {
    let ingest = &telltale_fuzz::BUNDLE.checkers[0].ingest;
    let encoding = if request.starts_with(b"{") { Encoding::Json } else { Encoding::Protobuf };
    telltale_fuzz::replay(|replay| {
        for signal in [Signal::Traces, Signal::Logs] {
            let _ = otlp::read(signal, encoding, request, |record| {
                match record.and_then(|record| {
                    ingest
                        .map(&record, &RedactionKey::default(), &mut Default::default())
                        .map(|mapped| mapped.event)
                        .transpose()
                }) {
                    Ok(event) => event.into_iter().for_each(|event| replay.push(0, event)),
                    Err(_) => replay.reject(0),
                }
            });
        }
    });
});
