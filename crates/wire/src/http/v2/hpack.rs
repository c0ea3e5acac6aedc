//! Decodes one direction's HTTP/2 header blocks, within limits.

use crate::decoder::Stop;
use crate::http::head::{Headers, MAX_HEAD_BYTES, MAX_HEADERS};

const DEFAULT_TABLE_BYTES: usize = 4096;
const MAX_TABLE_BYTES: usize = 1 << 20;
/// One byte can repeat a long header from the table. Over time, headers may be so many times as long as their frames.
const MAX_EXPANSION: usize = 256;
const MAX_CREDIT: usize = 1 << 20;
const FRAME_HEADER_BYTES: usize = 9;

pub struct Hpack {
    decoder: loona_hpack::Decoder<'static>,
    table_bytes: usize,
    /// The bytes of headers that may still be decoded.
    credit: usize,
}

impl Hpack {
    pub fn new() -> Hpack {
        let mut hpack = Hpack { decoder: loona_hpack::Decoder::new(), table_bytes: 0, credit: MAX_CREDIT };
        hpack.allow_table(DEFAULT_TABLE_BYTES);
        hpack
    }

    /// The receiver's settings allow a table of this size. A lower limit may not have reached the sender, so none counts.
    pub fn allow_table(&mut self, bytes: usize) {
        self.table_bytes = bytes.clamp(self.table_bytes, MAX_TABLE_BYTES);
        self.decoder.set_max_allowed_table_size(self.table_bytes);
    }

    pub fn decode(&mut self, block: &[u8]) -> Result<Headers, Stop> {
        let mut headers = Headers::default();
        let mut count = 0;
        let mut bytes = 0;
        let is_allowed = |count, bytes| count <= MAX_HEADERS && bytes <= MAX_HEAD_BYTES;
        let decoded = self.decoder.decode_with_cb(block, |name, value| {
            count += 1;
            bytes += name.len() + value.len();
            if is_allowed(count, bytes) {
                headers.add(&name, &value);
            }
        });
        decoded.map_err(|_| Stop::Malformed("an HTTP/2 header block that cannot be decoded"))?;
        let credit = MAX_CREDIT.min(self.credit + MAX_EXPANSION * (FRAME_HEADER_BYTES + block.len()));
        let left = credit.checked_sub(headers.text_bytes()).filter(|_| is_allowed(count, bytes));
        self.credit = left.ok_or(Stop::TooLarge("an HTTP head"))?;
        Ok(headers)
    }

    pub fn weight(&self) -> usize {
        self.table_bytes
    }
}
