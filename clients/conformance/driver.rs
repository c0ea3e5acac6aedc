//! Drives the Rust client for the conformance suite, whose conftest.py lists the commands.

use std::collections::HashMap;
use std::{io, thread};

use serde_json::json;
use telltale_client::Client;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Client::from_env().session();
    let mut open = HashMap::new();
    for line in io::stdin().lines() {
        let line = line?;
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["begin", key] => {
                open.insert(key.to_owned(), session.operation("put", json!({"key": key})));
            }
            ["ok", key] => open.remove(key).ok_or("it has not begun")?.ok(json!({"revision": 7})),
            ["emit", count, size] => {
                let args = json!({"fill": "x".repeat(size.parse()?)});
                for _ in 0..count.parse::<u32>()? {
                    session.emit("tick", &args, json!({}));
                }
            }
            ["race", threads, count] => {
                let threads: u32 = threads.parse()?;
                let count: u32 = count.parse()?;
                let work = || {
                    for _ in 0..count {
                        session.operation("put", json!({"key": "raced"})).ok(json!({}));
                    }
                };
                thread::scope(|scope| {
                    for _ in 0..threads {
                        scope.spawn(work);
                    }
                });
            }
            _ => return Err(format!("there is no command {line}").into()),
        }
        println!("done");
    }
    Ok(())
}
