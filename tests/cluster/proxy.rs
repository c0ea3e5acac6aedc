//! The command, through an HTTP proxy to the real API server, with TLS and a client certificate.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::channel;

use serde_json::Value as Json;

use crate::harness::*;

fn pipe(from: &TcpStream, to: &TcpStream) {
    let [mut from, mut to] = [from, to].map(|socket| socket.try_clone().unwrap());
    std::thread::spawn(move || drop(std::io::copy(&mut from, &mut to)));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn the_command_reaches_the_api_server_through_a_proxy() {
    let _operator = shared();
    let flat = kubectl(&["config", "view", "--minify", "--flatten", "--output=json"], "").unwrap();
    let mut config: Json = serde_json::from_str(&flat).unwrap();
    let cluster = &mut config["clusters"][0]["cluster"];
    let server = cluster["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    cluster["proxy-url"] = format!("http://{}", proxy.local_addr().unwrap()).into();
    let expected = format!("CONNECT {server} HTTP/1.1");
    let (tell, told) = channel();
    std::thread::spawn(move || {
        for mut client in proxy.incoming().map(Result::unwrap) {
            let head = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            drop(tell.send(head.collect::<Vec<_>>().remove(0)));
            let upstream = TcpStream::connect(&server).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            pipe(&client, &upstream);
            pipe(&upstream, &client);
        }
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let program = binaries().join("telltale");
    run(program.to_str().unwrap(), &["status", "--kubeconfig", file.path().to_str().unwrap()], "").unwrap();
    assert_eq!(told.try_recv(), Ok(expected));
}
