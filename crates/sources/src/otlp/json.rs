//! OTLP's JSON encoding. Some writers keep protobuf's own spelling of names, so both are read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiter::{Jiter, JiterError, JiterErrorType, Peek};
use smol_str::{SmolStr, StrExt};
use telltale_core::event::{MAX_EVENT_BYTES, Malformed, Rejection};
use telltale_core::value::{JsonError, Map, Value, ValueBudget};

use super::item::{Attributes, Item, Origin, SPAN_KINDS, STATUS_CODES, Visit};

/// The members of OTLP's messages that are read.
#[derive(Clone, Copy, PartialEq)]
enum Name {
    /// A `resource` or a `scope`.
    Header,
    /// The list under a request, a resource or a scope.
    Children,
    Attributes,
    Body,
    Code,
    DroppedAttributes,
    End,
    Events,
    Key,
    Kind,
    Message,
    Title,
    ObservedTime,
    ParentSpanId,
    Severity,
    SeverityNumber,
    SpanId,
    Start,
    Status,
    Time,
    TraceId,
    Value,
    Values,
    Version,
    ArrayValue,
    BytesValue,
    DoubleValue,
    IntValue,
    KvlistValue,
    PlainValue,
    Other,
}

fn name_of(text: &str) -> Name {
    match text {
        "resource" | "scope" => Name::Header,
        "resourceSpans" | "resource_spans" | "scopeSpans" | "scope_spans" | "spans" => Name::Children,
        "resourceLogs" | "resource_logs" | "scopeLogs" | "scope_logs" | "logRecords" | "log_records" => Name::Children,
        "attributes" => Name::Attributes,
        "body" => Name::Body,
        "code" => Name::Code,
        "droppedAttributesCount" | "dropped_attributes_count" => Name::DroppedAttributes,
        "endTimeUnixNano" | "end_time_unix_nano" => Name::End,
        "events" => Name::Events,
        "key" => Name::Key,
        "kind" => Name::Kind,
        "message" => Name::Message,
        "name" | "eventName" | "event_name" => Name::Title,
        "observedTimeUnixNano" | "observed_time_unix_nano" => Name::ObservedTime,
        "parentSpanId" | "parent_span_id" => Name::ParentSpanId,
        "severityText" | "severity_text" => Name::Severity,
        "severityNumber" | "severity_number" => Name::SeverityNumber,
        "spanId" | "span_id" => Name::SpanId,
        "startTimeUnixNano" | "start_time_unix_nano" => Name::Start,
        "status" => Name::Status,
        "timeUnixNano" | "time_unix_nano" => Name::Time,
        "traceId" | "trace_id" => Name::TraceId,
        "value" => Name::Value,
        "values" => Name::Values,
        "version" => Name::Version,
        "arrayValue" | "array_value" => Name::ArrayValue,
        "bytesValue" | "bytes_value" => Name::BytesValue,
        "doubleValue" | "double_value" => Name::DoubleValue,
        "intValue" | "int_value" => Name::IntValue,
        "kvlistValue" | "kvlist_value" => Name::KvlistValue,
        "stringValue" | "string_value" | "boolValue" | "bool_value" => Name::PlainValue,
        _ => Name::Other,
    }
}

type Read<T> = Result<T, JsonError>;

pub fn read(request: &[u8], visit: &mut Visit) -> Result<(), Rejection> {
    let mut reader = Reader { json: Jiter::new(request), budget: ValueBudget::default() };
    let mut read_resource = |reader: &mut Reader| {
        reader.level(Item::into_resource, |reader, resource| {
            reader.level(|scope| Origin::new(resource, &scope), |reader, origin| reader.record(origin, visit))
        })
    };
    let read = reader.members(|reader, name| match name {
        Name::Children => reader.list(&mut read_resource),
        _ => reader.skip(),
    });
    read.and_then(|()| Ok(reader.json.finish()?)).map_err(rejection)
}

fn rejection(error: JsonError) -> Rejection {
    match &error {
        JsonError::Syntax(cause)
            if matches!(**cause, JiterError { error_type: JiterErrorType::WrongType { .. }, .. }) =>
        {
            Malformed::NotOtlpJson.into()
        }
        _ => error.into(),
    }
}

struct Reader<'a> {
    json: Jiter<'a>,
    /// For the record that is being read.
    budget: ValueBudget,
}

impl Reader<'_> {
    /// Reads a resource's or a scope's header, and then each of its children, in whichever order they are written.
    fn level<T>(&mut self, header: impl Fn(Item) -> T, mut child: impl FnMut(&mut Self, &T) -> Read<()>) -> Read<()> {
        let mut known = None;
        let mut postponed = None;
        self.members(|reader, name| match (name, &known) {
            (Name::Header, _) => {
                reader.budget = ValueBudget::default();
                known = Some(header(reader.item(0)?));
                Ok(())
            }
            (Name::Children, Some(known)) => reader.list(|reader| child(reader, known)),
            (Name::Children, None) => {
                postponed = Some(reader.json.clone());
                reader.skip()
            }
            _ => reader.skip(),
        })?;
        let Some(json) = postponed else { return Ok(()) };
        let known = known.unwrap_or_else(|| header(Item::default()));
        Reader { json, budget: ValueBudget::default() }.list(|reader| child(reader, &known))
    }

    /// A record that cannot be read costs only itself, as long as it is JSON.
    fn record(&mut self, origin: &Origin, visit: &mut Visit) -> Read<()> {
        let before = self.json.clone();
        let start = before.current_index();
        self.budget = ValueBudget::default();
        let item = self.item(0);
        if item.is_err() {
            self.json = before;
            self.skip()?;
        }
        let is_small = self.json.current_index() - start <= MAX_EVENT_BYTES;
        visit(origin, if is_small { item.map_err(rejection) } else { Err(Rejection::TooLarge) });
        Ok(())
    }

    fn item(&mut self, depth: usize) -> Read<Item> {
        self.budget.add_container(depth)?;
        let mut item = Item::default();
        self.members(|reader, name| {
            match name {
                Name::Title => item.name = reader.text()?,
                Name::Version => item.version = reader.text()?,
                Name::TraceId => item.trace_id = reader.id()?,
                Name::SpanId => item.span_id = reader.id()?,
                Name::ParentSpanId => item.parent_span_id = reader.id()?,
                Name::Kind => item.kind = reader.enum_number(&SPAN_KINDS)?,
                Name::Start => item.start = reader.integer()?,
                Name::End => item.end = reader.integer()?,
                Name::Time => item.time = reader.integer()?,
                Name::ObservedTime => item.observed_time = reader.integer()?,
                Name::Severity => item.severity = reader.text()?,
                Name::SeverityNumber => item.severity_number = reader.integer()?,
                Name::DroppedAttributes => item.dropped_attributes = reader.integer()?,
                Name::Body => item.body = Some(reader.any_value(depth + 1)?),
                Name::Attributes => item.attributes = reader.attributes(depth + 1)?,
                Name::Status => reader.status(&mut item)?,
                Name::Events => reader.list(|reader| {
                    item.events.push(reader.item(depth + 1)?.into_span_event());
                    Ok(())
                })?,
                _ => reader.skip()?,
            }
            Ok(())
        })?;
        Ok(item)
    }

    fn status(&mut self, item: &mut Item) -> Read<()> {
        self.members(|reader, name| {
            match name {
                Name::Code => item.status_code = reader.enum_number(&STATUS_CODES)?,
                Name::Message => item.status_message = reader.text()?,
                _ => reader.skip()?,
            }
            Ok(())
        })
    }

    fn attributes(&mut self, depth: usize) -> Read<Attributes> {
        self.budget.add_container(depth)?;
        let mut attributes = Attributes::new();
        self.list(|reader| {
            reader.budget.add_values(2)?;
            let mut key = SmolStr::default();
            let mut value = Value::Null;
            reader.members(|reader, name| {
                match name {
                    Name::Key => key = reader.text()?,
                    Name::Value => value = reader.any_value(depth + 1)?,
                    _ => reader.skip()?,
                }
                Ok(())
            })?;
            attributes.push((Value::String(key), value));
            Ok(())
        })?;
        Ok(attributes)
    }

    fn any_value(&mut self, depth: usize) -> Read<Value> {
        let mut value = Value::Null;
        self.members(|reader, name| {
            match name {
                Name::PlainValue => value = reader.value()?,
                Name::IntValue => value = whole(&reader.value()?).map_or(Value::Null, Value::Int),
                Name::DoubleValue => value = reader.value()?.to_text().parse().map_or(Value::Null, Value::Double),
                Name::BytesValue => {
                    value =
                        BASE64_STANDARD.decode(&*reader.text()?).map_or(Value::Null, |bytes| Value::Bytes(bytes.into()))
                }
                Name::ArrayValue => value = Value::list(reader.values(|reader| reader.array(depth))?),
                Name::KvlistValue => value = Map::from_iter(reader.values(|reader| reader.attributes(depth))?).into(),
                _ => reader.skip()?,
            }
            Ok(())
        })?;
        Ok(value)
    }

    /// Reads the one member of an `ArrayValue` or a `KeyValueList`.
    fn values<T>(&mut self, mut read: impl FnMut(&mut Self) -> Read<Vec<T>>) -> Read<Vec<T>> {
        self.budget.add_container(0)?;
        let mut values = Vec::new();
        self.members(|reader, name| match name {
            Name::Values => read(reader).map(|read| values = read),
            _ => reader.skip(),
        })?;
        Ok(values)
    }

    fn array(&mut self, depth: usize) -> Read<Vec<Value>> {
        self.budget.add_container(depth)?;
        let mut items = Vec::new();
        self.list(|reader| {
            reader.budget.add_values(1)?;
            items.push(reader.any_value(depth + 1)?);
            Ok(())
        })?;
        Ok(items)
    }

    /// `read` must consume the member's value. As for all of OTLP's fields, null stands for an empty one.
    fn members(&mut self, mut read: impl FnMut(&mut Self, Name) -> Read<()>) -> Read<()> {
        if self.json.peek()? == Peek::Null {
            return self.skip();
        }
        let mut next = self.json.next_object()?.map(name_of);
        while let Some(name) = next {
            read(self, name)?;
            next = self.json.next_key()?.map(name_of);
        }
        Ok(())
    }

    fn list(&mut self, mut read: impl FnMut(&mut Self) -> Read<()>) -> Read<()> {
        if self.json.peek()? == Peek::Null {
            return self.skip();
        }
        let mut next = self.json.next_array()?;
        while next.is_some() {
            read(self)?;
            next = self.json.array_step()?;
        }
        Ok(())
    }

    fn skip(&mut self) -> Read<()> {
        Ok(self.json.next_skip()?)
    }

    fn value(&mut self) -> Read<Value> {
        Value::read(&mut self.json, &mut self.budget)
    }

    fn text(&mut self) -> Read<SmolStr> {
        if self.json.peek()? == Peek::String {
            Ok(self.json.known_str()?.into())
        } else {
            self.skip().map(|()| "".into())
        }
    }

    fn id(&mut self) -> Read<SmolStr> {
        let id = self.text()?;
        Ok(if id.bytes().any(|byte| byte.is_ascii_uppercase()) { id.to_ascii_lowercase_smolstr() } else { id })
    }

    fn integer(&mut self) -> Read<i64> {
        Ok(whole(&self.value()?).unwrap_or(0))
    }

    /// An enum is written as its number, or by a name like `SPAN_KIND_CLIENT`.
    fn enum_number(&mut self, names: &[&str]) -> Read<i64> {
        let value = self.value()?;
        let by_name = || {
            let written = value.as_text()?.to_ascii_lowercase();
            (0..).zip(names).find(|(_, name)| written.ends_with(*name)).map(|(number, _)| number)
        };
        Ok(whole(&value).or_else(by_name).unwrap_or(0))
    }
}

/// A 64-bit number is usually written as a string.
fn whole(value: &Value) -> Option<i64> {
    if let Value::String(digits) = value { digits.parse().ok() } else { value.as_whole()?.try_into().ok() }
}
