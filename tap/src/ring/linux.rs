//! An `AF_PACKET` socket with a `TPACKET_V3` ring, as packet(7) describes it. All of the tap's `unsafe` is here.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CString, c_int};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use libc::{tpacket_block_desc, tpacket_hdr_v1, tpacket3_hdr};
use telltale_core::time::Time;
use telltale_wire::packet::Packet;

use super::{Unread, filter};
use crate::fault::Fault;

/// The kernel cuts a packet that does not fit a block, and one may have 64 KiB.
const BLOCK_BYTES: usize = 128 << 10;
/// A block with any packet is handed over after `RETIRE_MILLIS`, so light traffic fills these in two seconds.
const BLOCKS: usize = 128;
const RETIRE_MILLIS: u32 = 16;
const HEADER: usize = offset_of!(tpacket_block_desc, hdr);
const STATUS: usize = HEADER + offset_of!(tpacket_hdr_v1, block_status);
const PACKETS: usize = HEADER + offset_of!(tpacket_hdr_v1, num_pkts);
const FIRST_PACKET: usize = HEADER + offset_of!(tpacket_hdr_v1, offset_to_first_pkt);
/// pcap's number for frames that begin with the IP header.
const RAW_IP: u16 = 101;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
const CAP_NET_RAW: u32 = 1 << 13;

pub struct Ring {
    socket: OwnedFd,
    memory: *mut u8,
    /// The block that is to be read next.
    next: usize,
}

impl Ring {
    /// Raises `NET_RAW` if it is permitted. Whatever comes of it, the calling thread then has no capability left.
    pub fn open(ports: &BTreeSet<u16>, interface: Option<&str>) -> Result<Ring, Fault> {
        let failed = |cause: io::Error| Fault::Other(cause.to_string());
        // Without the capability, it is the socket that fails.
        drop(keep_capabilities(CAP_NET_RAW));
        // SAFETY: it takes no pointer. With protocol 0, the socket gets no packet until it is bound.
        let opened = checked(unsafe { libc::socket(libc::AF_PACKET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0) });
        // SAFETY: the descriptor is new, and nothing else owns it.
        let opened = opened.map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) });
        keep_capabilities(0).map_err(failed)?;
        match opened {
            Ok(socket) => Ring::start(socket, ports, interface).map_err(failed),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Err(Fault::NoCapability),
            Err(cause) => Err(failed(cause)),
        }
    }

    fn start(socket: OwnedFd, ports: &BTreeSet<u16>, interface: Option<&str>) -> io::Result<Ring> {
        let mut steps = filter::program(ports);
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        set_option(&socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &program)?;
        set_option(&socket, libc::SOL_SOCKET, libc::SO_LOCK_FILTER, &1)?;
        set_option(&socket, libc::SOL_PACKET, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V3 as c_int))?;
        // Loopback shows each packet twice. This spares the application the first copy; the filter would only drop it.
        if interface == Some("lo") {
            drop(set_option(&socket, libc::SOL_PACKET, libc::PACKET_IGNORE_OUTGOING, &1));
        }
        let request = libc::tpacket_req3 {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: BLOCKS as u32,
            tp_frame_size: BLOCK_BYTES as u32,
            tp_frame_nr: BLOCKS as u32,
            tp_retire_blk_tov: RETIRE_MILLIS,
            tp_sizeof_priv: 0,
            tp_feature_req_word: 0,
        };
        set_option(&socket, libc::SOL_PACKET, libc::PACKET_RX_RING, &request)?;
        let (access, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, socket.as_raw_fd());
        // SAFETY: the kernel picks the address, so no other memory is replaced.
        let memory =
            unsafe { libc::mmap(std::ptr::null_mut(), BLOCKS * BLOCK_BYTES, access, libc::MAP_SHARED, descriptor, 0) };
        if memory == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let ring = Ring { socket, memory: memory.cast(), next: 0 };
        let address = libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
            sll_ifindex: interface.map_or(Ok(0), interface_index)?,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        // SAFETY: the address has the length that is given.
        checked(unsafe { libc::bind(descriptor, (&raw const address).cast(), size_of_val(&address) as u32) })?;
        Ok(ring)
    }

    pub fn unread(&self) -> Unread {
        if self.is_ours(self.next) {
            Unread::Block
        } else if self.word(self.next, PACKETS).load(Ordering::Acquire) > 0 {
            Unread::Pending
        } else {
            Unread::Nothing
        }
    }

    pub fn is_half_full(&self) -> bool {
        self.is_ours(self.next + BLOCKS / 2)
    }

    /// Gives the packets of the next block, if the kernel has handed it over.
    pub fn read_block(&mut self, mut take: impl FnMut(Packet)) {
        /// Hands the block back even if a decoder panics, or the same packet would come again.
        struct Lease<'a>(&'a mut Ring);
        impl Drop for Lease<'_> {
            fn drop(&mut self) {
                let ring = &mut *self.0;
                // The kernel clears the count only when it begins the block, and `unread` may ask before that.
                ring.word(ring.next, PACKETS).store(0, Ordering::Relaxed);
                ring.word(ring.next, STATUS).store(libc::TP_STATUS_KERNEL, Ordering::Release);
                ring.next = (ring.next + 1) % BLOCKS;
            }
        }
        if !self.is_ours(self.next) {
            return;
        }
        let lease = Lease(self);
        // SAFETY: the block is in the mapping, and the kernel leaves it alone until the lease ends.
        let block = unsafe { std::slice::from_raw_parts(lease.0.memory.add(lease.0.next * BLOCK_BYTES), BLOCK_BYTES) };
        let word = |at: usize| u32::from_ne_bytes([block[at], block[at + 1], block[at + 2], block[at + 3]]) as usize;
        let mut at = word(FIRST_PACKET);
        for _ in 0..word(PACKETS) {
            let net = at + offset_of!(tpacket3_hdr, tp_net);
            let start = at + usize::from(u16::from_ne_bytes([block[net], block[net + 1]]));
            let seconds = word(at + offset_of!(tpacket3_hdr, tp_sec)) as i64;
            take(Packet {
                time: Time(seconds * 1_000_000_000 + word(at + offset_of!(tpacket3_hdr, tp_nsec)) as i64),
                link_type: RAW_IP,
                bytes: &block[start..start + word(at + offset_of!(tpacket3_hdr, tp_snaplen))],
                length: word(at + offset_of!(tpacket3_hdr, tp_len)),
            });
            at += word(at + offset_of!(tpacket3_hdr, tp_next_offset));
        }
    }

    /// How many packets have found no room since the last call. If the kernel does not say, one is taken to have.
    pub fn take_drops(&self) -> u32 {
        let statistics = self.option::<3>(libc::SOL_PACKET, libc::PACKET_STATISTICS);
        statistics.map_or(1, |[_packets, drops, _freezes]| drops)
    }

    /// Waits for a block.
    pub fn wait(&self, longest: Duration) {
        let mut wanted = libc::pollfd { fd: self.socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one entry.
        unsafe { libc::poll(&raw mut wanted, 1, longest.as_millis() as c_int) };
        // An interface that goes down leaves an error, which ends every wait until it is read.
        if wanted.revents & libc::POLLERR != 0 {
            drop(self.option::<1>(libc::SOL_SOCKET, libc::SO_ERROR));
        }
    }

    fn is_ours(&self, block: usize) -> bool {
        self.word(block, STATUS).load(Ordering::Acquire) & libc::TP_STATUS_USER != 0
    }

    fn word(&self, block: usize, offset: usize) -> &AtomicU32 {
        // SAFETY: the offset is that of an aligned word in a block's header, and the mapping lasts as long as `self`.
        unsafe { AtomicU32::from_ptr(self.memory.add(block % BLOCKS * BLOCK_BYTES + offset).cast()) }
    }

    fn option<const WORDS: usize>(&self, level: c_int, name: c_int) -> io::Result<[u32; WORDS]> {
        let mut value = [0; WORDS];
        let (descriptor, mut length) = (self.socket.as_raw_fd(), size_of_val(&value) as u32);
        // SAFETY: the kernel writes at most `length` bytes.
        checked(unsafe { libc::getsockopt(descriptor, level, name, value.as_mut_ptr().cast(), &raw mut length) })?;
        Ok(value)
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.memory.cast(), BLOCKS * BLOCK_BYTES) };
    }
}

/// Makes these the thread's only capabilities, effective and permitted. See capset(2).
fn keep_capabilities(bits: u32) -> io::Result<()> {
    let mut header = [CAPABILITY_VERSION_3, 0];
    let sets = [[bits, bits, 0], [0; 3]];
    // SAFETY: version 3 takes a header of two words, and two sets of three.
    checked(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) } as c_int).map(drop)
}

fn set_option<T>(socket: &OwnedFd, level: c_int, name: c_int, value: &T) -> io::Result<()> {
    let value: *const T = value;
    // SAFETY: the value has the length that is given.
    checked(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value.cast(), size_of::<T>() as u32) }).map(drop)
}

fn interface_index(name: &str) -> io::Result<c_int> {
    let text = CString::new(name)?;
    // SAFETY: the text ends in a zero.
    match unsafe { libc::if_nametoindex(text.as_ptr()) } {
        0 => Err(io::Error::other(format!("there is no interface `{name}`"))),
        index => Ok(index as c_int),
    }
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
