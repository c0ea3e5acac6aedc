//! The JSON encoding.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;
use telltale_core::event::{MAX_EVENT_BYTES, Rejection};
use telltale_core::value::Value;

use super::shape::{Origin, Visit};

/// Any of the three levels above a record. Each has some of these fields.
#[derive(Deserialize)]
struct Level<'a> {
    #[serde(borrow, alias = "resource", alias = "scope")]
    about: Option<&'a RawValue>,
    #[serde(
        borrow,
        alias = "resourceSpans",
        alias = "scopeSpans",
        alias = "spans",
        alias = "resourceLogs",
        alias = "scopeLogs",
        alias = "logRecords"
    )]
    #[serde(
        alias = "resource_spans",
        alias = "scope_spans",
        alias = "resource_logs",
        alias = "scope_logs",
        alias = "log_records"
    )]
    members: Option<&'a RawValue>,
}

pub fn read(request: &[u8], visit: &mut Visit) -> Result<(), Rejection> {
    let walk = |visit: &mut Visit| {
        each(serde_json::from_slice::<Level>(request)?.members, |resource: Level| {
            let origin = Origin::of_resource(&value(resource.about)?);
            each(resource.members, |scope: Level| {
                let origin = origin.within(&value(scope.about)?);
                each(scope.members, |item: &RawValue| {
                    let is_small = item.get().len() <= MAX_EVENT_BYTES;
                    visit(
                        &origin,
                        if is_small {
                            value(Some(item)).map_err(|error| Rejection::not_json(&error))
                        } else {
                            Err(Rejection::TooLarge)
                        },
                    );
                    Ok(())
                })
            })
        })
    };
    // The parser's own words could quote a value.
    walk(visit).map_err(|error| match error.is_data() {
        true => Rejection::Malformed("this JSON does not have the shape of an OTLP request".into()),
        false => Rejection::not_json(&error),
    })
}

fn value(raw: Option<&RawValue>) -> serde_json::Result<Value> {
    raw.map_or(Ok(Value::Null), |raw| serde_json::from_str(raw.get()))
}

/// Without collecting the list.
fn each<'a, T: Deserialize<'a>>(
    list: Option<&'a RawValue>,
    visit: impl FnMut(T) -> serde_json::Result<()>,
) -> serde_json::Result<()> {
    list.map_or(Ok(()), |list| Each(visit, PhantomData).deserialize(list))
}

struct Each<F, T>(F, PhantomData<T>);

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> serde_json::Result<()>> DeserializeSeed<'de> for Each<F, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> serde_json::Result<()>> Visitor<'de> for Each<F, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element()? {
            self.0(item).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
