//! The TCP sockets of this network namespace, as `/proc` lists them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};

const ESTABLISHED: u8 = 1;
const CLOSE_WAIT: u8 = 8;
const LISTEN: u8 = 10;

#[derive(Debug, PartialEq, Eq)]
struct Socket {
    own_port: u16,
    peer_port: u16,
    state: u8,
}

pub fn listening_ports() -> BTreeSet<u16> {
    // The kernel lists listeners first.
    let listeners = tables().flat_map(|table| table.take_while(|socket| socket.state == LISTEN));
    listeners.map(|socket| socket.own_port).collect()
}

/// Whether it is known that no server and no client has a socket on these ports.
pub fn are_unused(ports: &BTreeSet<u16>) -> bool {
    let is_in_use = |socket: Socket| {
        matches!(socket.state, ESTABLISHED | CLOSE_WAIT | LISTEN)
            && (ports.contains(&socket.own_port) || ports.contains(&socket.peer_port))
    };
    tables().next().is_some() && !tables().flatten().any(is_in_use)
}

fn tables() -> impl Iterator<Item = impl Iterator<Item = Socket>> {
    let files = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|path| File::open(path).ok());
    files.map(|file| BufReader::new(file).lines().map_while(Result::ok).filter_map(|line| parse(&line)))
}

fn parse(line: &str) -> Option<Socket> {
    let mut fields = line.split_whitespace().skip(1);
    let mut port = || u16::from_str_radix(fields.next()?.split_once(':')?.1, 16).ok();
    Some(Socket { own_port: port()?, peer_port: port()?, state: u8::from_str_radix(fields.next()?, 16).ok()? })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_port_is_in_use_while_it_has_a_listener_or_a_connection() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let ports = BTreeSet::from([address.port()]);
        let connection = (TcpStream::connect(address).unwrap(), listener.accept().unwrap());
        assert!(listening_ports().contains(&address.port()));
        drop(listener);
        assert!(!listening_ports().contains(&address.port()) && !are_unused(&ports));
        drop(connection);
        assert!(are_unused(&ports));
    }
}
