//! The classic BPF program that keeps all but TCP on the given ports out of the ring. It reads from the IP header on.

use std::collections::BTreeSet;

use libc::{
    BPF_ABS, BPF_B, BPF_H, BPF_IMM, BPF_IND, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET, BPF_W,
    sock_filter,
};

const IPV6_HEADER: u32 = 40;
const FRAGMENT_OFFSET: u32 = 0x1FFF;

#[derive(Clone, Copy)]
enum To {
    Next,
    Over(usize),
    Refuse,
    Accept,
}

/// There are at most `MAX_PORTS`, so that each jump fits a byte.
pub fn program(ports: &BTreeSet<u16>) -> Vec<sock_filter> {
    use To::{Accept, Next, Over, Refuse};
    let plain = |code, operand| (code, operand, Next, Next);
    let metadata = |field: i32| plain(BPF_LD | BPF_W | BPF_ABS, (libc::SKF_AD_OFF + field) as u32);
    let equals = |value: u32, then, otherwise| (BPF_JMP | BPF_JEQ, value, then, otherwise);
    let mut steps = vec![
        // A switch may flood another host's packets, and loopback shows each packet as it leaves and as it arrives.
        metadata(libc::SKF_AD_PKTTYPE),
        equals(libc::PACKET_OTHERHOST.into(), Refuse, Next),
        equals(libc::PACKET_OUTGOING.into(), Next, Over(2)),
        metadata(libc::SKF_AD_HATYPE),
        equals(libc::ARPHRD_LOOPBACK.into(), Refuse, Next),
        // Each version of IP leaves the length of its header in X.
        metadata(libc::SKF_AD_PROTOCOL),
        equals(libc::ETH_P_IPV6 as u32, Next, Over(3)),
        plain(BPF_LDX | BPF_IMM, IPV6_HEADER),
        plain(BPF_LD | BPF_B | BPF_ABS, 6),
        equals(libc::IPPROTO_TCP as u32, Over(6), Refuse),
        equals(libc::ETH_P_IP as u32, Next, Refuse),
        plain(BPF_LD | BPF_B | BPF_ABS, 9),
        equals(libc::IPPROTO_TCP as u32, Next, Refuse),
        plain(BPF_LD | BPF_H | BPF_ABS, 6),
        (BPF_JMP | BPF_JSET, FRAGMENT_OFFSET, Refuse, Next),
        plain(BPF_LDX | BPF_B | BPF_MSH, 0),
    ];
    for source_or_destination in [0, 2] {
        steps.push(plain(BPF_LD | BPF_H | BPF_IND, source_or_destination));
        steps.extend(ports.iter().map(|port| equals((*port).into(), Accept, Next)));
    }
    let refusal = steps.len();
    steps.extend([plain(BPF_RET, 0), plain(BPF_RET, u32::MAX)]);
    let assemble = |(index, (code, k, then, otherwise)): (usize, (u32, u32, To, To))| {
        let [jt, jf] = [then, otherwise].map(|to| match to {
            Next => 0,
            Over(count) => count as u8,
            Refuse => (refusal - index - 1) as u8,
            Accept => (refusal - index) as u8,
        });
        sock_filter { code: code as u16, jt, jf, k }
    };
    steps.into_iter().enumerate().map(assemble).collect()
}
