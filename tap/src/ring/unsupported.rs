//! Only Linux has the ring. The command line is built for other systems too.

use std::collections::BTreeSet;
use std::time::Duration;

use telltale_wire::packet::Packet;

use super::Unread;
use crate::fault::Fault;

pub enum Ring {}

impl Ring {
    pub fn open(_: &BTreeSet<u16>, _: Option<&str>) -> Result<Ring, Fault> {
        Err(Fault::Other("it runs only on Linux; take a capture file with tcpdump".into()))
    }

    pub fn unread(&self) -> Unread {
        match *self {}
    }

    pub fn is_half_full(&self) -> bool {
        match *self {}
    }

    pub fn read_block(&mut self, _: impl FnMut(Packet)) {}

    pub fn take_drops(&self) -> u32 {
        match *self {}
    }

    pub fn wait(&self, _: Duration) {}
}
