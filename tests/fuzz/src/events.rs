//! Any bytes as a file of events, and on through the checkers.
#![no_main]

use telltale_core::event::{Framer, MAX_EVENT_BYTES, Rejection, decode};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    telltale_fuzz::replay(|replay| {
        let mut take = |_, piece: Result<&[u8], Rejection>| match piece.and_then(decode) {
            Ok(event) => {
                // This is how an event reaches the aggregator.
                assert!(decode(event.to_json().to_string().as_bytes()).is_ok(), "{}", event.to_json());
                replay.push(0, event);
            }
            Err(_) => replay.reject(0),
        };
        let mut framer = Framer::new(MAX_EVENT_BYTES);
        framer.feed(file, &mut take);
        framer.finish(&mut take);
    });
});
