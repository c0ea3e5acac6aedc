//! Keeps each reply under the hash of its request, so that a run that is repeated asks only what is new.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use telltale_infer::model::{Message, Reply};

const HEADER: &str = "Replies to telltale derive --model, version 1\n";
const MAX_BYTES: u64 = 512 << 20;

pub struct Journal {
    file: File,
    replies: HashMap<String, Reply>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    request: String,
    reply: Reply,
}

impl Journal {
    pub fn open(path: &Path) -> Result<Journal> {
        let cannot = || format!("cannot keep replies in {}", path.display());
        let mut file = File::options().read(true).append(true).create(true).open(path).with_context(cannot)?;
        let mut bytes = Vec::new();
        (&file).take(MAX_BYTES).read_to_end(&mut bytes).with_context(cannot)?;
        ensure!(bytes.is_empty() || bytes.starts_with(HEADER.as_bytes()), "{}: it is some other file", cannot());
        ensure!((bytes.len() as u64) < MAX_BYTES, "{}: it is too large; remove it", cannot());
        // An interruption may have cut the last line short.
        let missing = match bytes.last() {
            None => HEADER,
            Some(b'\n') => "",
            Some(_) => "\n",
        };
        file.write_all(missing.as_bytes()).with_context(cannot)?;
        let entries = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Entry>(line).ok());
        Ok(Journal { file, replies: entries.map(|entry| (entry.request, entry.reply)).collect() })
    }

    pub fn request_hash(model: &str, reply_tokens: u32, messages: &[Message]) -> String {
        hex::encode(Sha256::digest(json!([model, reply_tokens, messages]).to_string()))
    }

    pub fn find(&self, request: &str) -> Option<&Reply> {
        self.replies.get(request)
    }

    pub fn add(&mut self, request: String, reply: &Reply) -> Result<()> {
        let line = serde_json::to_string(&Entry { request, reply: reply.clone() })?;
        self.file.write_all(format!("{line}\n").as_bytes()).context("cannot keep a reply")
    }
}
