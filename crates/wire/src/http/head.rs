//! The heads of requests and responses, as both versions of HTTP have them.

use std::collections::BTreeMap;

use smol_str::{SmolStr, StrExt};
use telltale_core::value::{Map, Value};

use super::secrets;

pub const MAX_HEAD_BYTES: usize = 64 << 10;
pub const MAX_HEADERS: usize = 256;

pub struct RequestHead {
    pub method: SmolStr,
    /// The path and the query, as they were sent.
    pub target: SmolStr,
    pub headers: Headers,
}

pub struct ResponseHead {
    pub status: u16,
    pub headers: Headers,
}

/// By their names in lower case. Of a credential it holds only the name, since a check may ask whether there is one.
#[derive(Default)]
pub struct Headers(BTreeMap<SmolStr, Option<String>>);

impl Headers {
    /// The values of a header that is repeated are joined by commas.
    pub fn add(&mut self, name: &[u8], value: &[u8]) {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase_smolstr();
        let value = String::from_utf8_lossy(value.trim_ascii());
        if secrets::is_secret_header(&name, &value) {
            self.0.insert(name, None);
        } else {
            let join = |all: &mut Option<String>| all.iter_mut().for_each(|all| all.extend([", ", &value]));
            self.0.entry(name).and_modify(join).or_insert_with(|| Some(value.into_owned()));
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)?
    }

    /// The items of a header that is a list.
    pub fn items(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// The content type in lower case, without its parameters.
    pub fn media_type(&self) -> SmolStr {
        let content_type = self.get("content-type").unwrap_or_default();
        content_type.split([';', ',']).next().unwrap_or_default().trim().to_ascii_lowercase_smolstr()
    }

    pub fn text_bytes(&self) -> usize {
        self.0.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, String::len)).sum()
    }

    pub fn to_value(&self) -> Value {
        let shown = |value: &Option<String>| value.as_deref().map_or_else(secrets::hidden, Value::from);
        self.0.iter().map(|(name, value)| (name.as_str().into(), shown(value))).collect::<Map>().into()
    }
}
