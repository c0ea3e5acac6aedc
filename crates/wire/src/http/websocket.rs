//! Finds the messages that a client sends on a WebSocket. Each may be a write that no event tells.

use crate::reporter::Reporter;

/// Set in the opcodes of pings, pongs and closes.
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;

#[derive(Default)]
pub struct WebSocket {
    /// Of the frame at hand.
    left: u64,
    is_message: bool,
}

impl WebSocket {
    pub fn client(&mut self, bytes: &[u8], out: &mut Reporter) -> usize {
        if self.left == 0 {
            let Some(length) = frame_length(bytes) else { return 0 };
            self.left = length;
            self.is_message = bytes[0] & CONTROL == 0;
        }
        if self.is_message {
            out.gap("a client's message on a WebSocket");
        }
        let consumed = self.left.min(bytes.len() as u64);
        self.left -= consumed;
        consumed as usize
    }
}

/// With the frame's header.
fn frame_length(bytes: &[u8]) -> Option<u64> {
    let ([_, second], rest) = bytes.split_first_chunk()?;
    let (header, payload) = match second & !MASKED {
        126 => (4, u16::from_be_bytes(*rest.first_chunk()?).into()),
        127 => (10, u64::from_be_bytes(*rest.first_chunk()?)),
        length => (2, length.into()),
    };
    Some(payload.saturating_add(header + if second & MASKED == 0 { 0 } else { 4 }))
}
