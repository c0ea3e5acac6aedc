//! Clients in several pods that share keys, and talk to every member of a cluster.

use std::time::Duration;

use anyhow::{Context, Result};
use telltale_client::Client;

use crate::etcd::Etcd;

/// Few, so that the pods race on them.
const KEYS: u64 = 4;
const PAUSE: Duration = Duration::from_millis(32);
const RETRY: Duration = Duration::from_millis(500);

/// One session for each member. A session's name must be that of no other pod's.
pub fn connect(telltale: &Client, urls: &[String], client: &str) -> Vec<Etcd> {
    let sessions = urls.iter().enumerate().map(|(member, url)| {
        let session = telltale.named_session(&format!("{client}-{}-m{member}", std::process::id()));
        Etcd::new(url, session.with_node(&format!("m{member}")))
    });
    sessions.collect()
}

pub fn share(mut members: Vec<Etcd>, client: &str) -> ! {
    let mut turn = client.bytes().map(u64::from).sum::<u64>();
    loop {
        turn += 1;
        let (roll, count) = (scramble(turn), members.len());
        let (etcd, key) = (&mut members[turn as usize % count], format!("shared/{}", roll % KEYS));
        let done =
            if roll / KEYS % 10 < 4 { etcd.put(&key, &format!("{client}-{turn}")).map(drop) } else { etcd.get(&key) };
        std::thread::sleep(done.inspect_err(|error| eprintln!("{error:#}")).map_or(RETRY, |()| PAUSE));
    }
}

/// So that the keys and the operations do not move in step.
fn scramble(turn: u64) -> u64 {
    turn.wrapping_mul(turn).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32
}

/// With `compacted`, etcd refuses the transaction, and the members that were not asked apply its put all the same.
pub fn transact(mut members: Vec<Etcd>, compacted: bool) -> Result<()> {
    let etcd = members.first_mut().context("there is no member")?;
    let (old, live) = (etcd.put("x", "old")?, etcd.put("x", "before")?);
    etcd.compact(live)?;
    match etcd.put_and_read("x", "from-the-txn", if compacted { old } else { live }) {
        Ok(revision) => println!("txn      revision {revision}"),
        Err(refusal) => println!("txn      refused: {refusal:#}"),
    }
    members.iter_mut().try_for_each(|member| member.get("x"))
}
