//! Splits a request's target into its path and its query.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use telltale_core::value::{Map, Value};

use super::secrets;

/// Clients differ in what they escape, so one resource must get one path. `/` and `%` stay escaped, to keep others apart.
pub fn path(target: &str) -> String {
    let mut path = target.split('?').next().unwrap_or_default();
    // A request to a proxy names the host too, and maybe a password.
    if let Some((_, rest)) = path.split_once("://").filter(|_| !path.starts_with('/')) {
        path = rest.find('/').map_or("/", |start| &rest[start..]);
    }
    let unescape = |segment: &str| match percent_decode_str(segment).decode_utf8() {
        Ok(text) => text.replace('%', "%25").replace('/', "%2F"),
        Err(_) => segment.to_owned(),
    };
    path.split('/').map(unescape).collect::<Vec<_>>().join("/")
}

/// The values of a parameter that is repeated are joined by commas.
pub fn query(target: &str) -> Value {
    let mut parameters = BTreeMap::<_, String>::new();
    for (name, value) in form_urlencoded::parse(target.split_once('?').unwrap_or_default().1.as_bytes()) {
        parameters.entry(name).and_modify(|all| all.extend([",", &value])).or_insert_with(|| value.into_owned());
    }
    let members = parameters.iter().map(|(name, value)| (name.as_ref().into(), value.as_str().into()));
    secrets::hide(members.collect::<Map>().into())
}
