//! `bundle.yaml` by hand. It reads no times, so it has no order, no gaps and no evidence.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value as Json, json};

#[derive(Deserialize)]
struct Event<'a> {
    op: &'a str,
    #[serde(borrow)]
    args: Args<'a>,
    #[serde(borrow)]
    result: Reply<'a>,
}

#[derive(Deserialize)]
struct Args<'a> {
    key: &'a str,
    value: Option<&'a str>,
}

#[derive(Deserialize)]
struct Reply<'a> {
    value: Option<&'a str>,
    revision: i64,
}

pub fn check(events: &Path) -> Result<Json> {
    let mut lines = BufReader::with_capacity(64 * 1024, File::open(events)?);
    let (mut line, mut violations) = (String::new(), 0_u64);
    let mut store = HashMap::<String, (String, i64)>::new();
    while lines.read_line(&mut line)? > 0 {
        let Event { op, args, result } = serde_json::from_str(&line)?;
        match (op, args.value, store.get_mut(args.key)) {
            ("put", Some(new), Some((value, revision))) => {
                new.clone_into(value);
                *revision = result.revision;
            }
            ("put", Some(new), None) => _ = store.insert(args.key.into(), (new.into(), result.revision)),
            ("get", _, Some((value, revision))) => {
                violations += u64::from(result.value != Some(value) || result.revision < *revision);
            }
            _ => {}
        }
        line.clear();
    }
    Ok(json!({"violations": violations}))
}
