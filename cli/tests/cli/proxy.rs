//! The cluster commands, with a proxy. Every server and proxy here is a stand-in on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value as Json, json};

/// Only `localhost` itself is exempt from a proxy, so this name goes through one.
const SERVER: &str = "http://cluster.localhost:6443";

fn read_head(socket: &TcpStream) -> String {
    let lines = BufReader::new(socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

/// Takes each connection through `handshake`, and then answers as an API server with no objects. It gives what the
/// handshake and the request said.
fn serve(handshake: fn(&mut TcpStream) -> String) -> (SocketAddr, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (tell, told) = channel();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map(Result::unwrap) {
            let opening = handshake(&mut socket);
            drop(tell.send(format!("{opening}\n{}", read_head(&socket))));
            write!(socket, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}", json!({"items": []})).unwrap();
        }
    });
    (address, told)
}

fn connect(socket: &mut TcpStream) -> String {
    let head = read_head(socket);
    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    head
}

/// RFC 1928, with no authentication and a host's name.
fn socks5(socket: &mut TcpStream) -> String {
    let read = |mut socket: &TcpStream, bytes: u8| {
        let mut buffer = vec![0; bytes.into()];
        socket.read_exact(&mut buffer).unwrap();
        buffer
    };
    read(socket, read(socket, 2)[1]);
    socket.write_all(&[5, 0]).unwrap();
    let host = read(socket, read(socket, 5)[4]);
    read(socket, 2);
    socket.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    format!("SOCKS {}", String::from_utf8(host).unwrap())
}

/// The error, if `status` fails.
fn status(cluster: Json, variables: &[(&str, &str)]) -> Result<(), String> {
    let config = json!({
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "me", "user": {"token": "mine"}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "me"}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-telltale"));
    command.env_clear().env("KUBECONFIG", file.path()).envs(variables.iter().copied());
    let output = command.args(["status", "--as=other"]).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[test]
fn a_proxy_that_does_not_apply_is_left_alone() {
    let (server, _) = serve(|_| String::new());
    let (proxy, proxied) = serve(connect);
    for url in [&format!("http://{proxy}"), "not a URL"] {
        let variables = [("HTTPS_PROXY", url), ("HTTP_PROXY", url), ("NO_PROXY", ".example,")];
        assert_eq!(status(json!({"server": format!("http://{server}")}), &variables), Ok(()));
    }
    assert!(proxied.try_recv().is_err());
}

#[test]
fn requests_go_through_the_environments_proxy_with_all_their_credentials() {
    let (proxy, proxied) = serve(connect);
    assert_eq!(status(json!({"server": SERVER}), &[("http_proxy", &format!("u:p%40@{proxy}"))]), Ok(()));
    let seen = proxied.recv().unwrap();
    for said in ["CONNECT cluster.localhost:6443 ", "Basic dTpwQA==", "GET /apis/", "Bearer mine", "user: other"] {
        assert!(seen.contains(said), "{said} is not in {seen}");
    }
}

#[test]
fn the_kubeconfigs_proxy_is_used_whatever_no_proxy_says() {
    let (proxy, proxied) = serve(socks5);
    let cluster = json!({"server": SERVER, "proxy-url": format!("socks5://{proxy}")});
    assert_eq!(status(cluster, &[("NO_PROXY", "*")]), Ok(()));
    assert!(proxied.recv().unwrap().starts_with("SOCKS cluster.localhost\nGET /apis/"));
}

#[test]
fn a_bad_proxy_is_named_without_its_password() {
    let error = status(json!({"server": SERVER}), &[("HTTP_PROXY", "ftp://me:secret@localhost")]).unwrap_err();
    assert!(error.contains("HTTP_PROXY must be") && !error.contains("secret"), "{error}");
}
