//! Reads the labels of `--selector`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use telltale_core::text::is_dns_label;

pub fn labels(text: &str) -> Result<BTreeMap<String, String>> {
    let is_name = |name: &str| {
        let is_edge = |each: char| each.is_ascii_alphanumeric();
        name.len() <= 63
            && name.starts_with(is_edge)
            && name.ends_with(is_edge)
            && name.chars().all(|each| is_edge(each) || "-_.".contains(each))
    };
    let pairs = text.split(',').map(|pair| {
        let (key, value) = pair.trim().split_once('=').with_context(|| format!("{pair:?} is not KEY=VALUE"))?;
        let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
        let is_key = is_name(name) && prefix.is_none_or(|prefix| prefix.split('.').all(is_dns_label));
        ensure!(is_key && (value.is_empty() || is_name(value)), "{pair:?} is not a Kubernetes label, as KEY=VALUE");
        Ok((key.into(), value.into()))
    });
    pairs.collect()
}
