//! Wire sources: which ports are decoded, and how an HTTP or gRPC exchange becomes an event.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use telltale_cel::{Access, EvalError, Expr, Fuel, Names, truth};
use telltale_core::diagnostic::{Diagnostic, Diagnostics};
use telltale_core::event::{Decoded, Event, EventBuilder, EventField, Malformed, MappingExpression, Rejection};
use telltale_core::spec::{Outcome, SourceKind, SourceSpec, WireProtocol};
use telltale_core::text::{is_dns_label, suggestion};
use telltale_core::value::Value;

use crate::mapping::Mapper;

/// What expressions read, in the order of their slots.
pub const VARIABLES: [&str; 2] = ["request", "response"];
const HTTP_FIELDS: [&[&str]; 2] = [&["method", "path", "query", "headers", "body"], &["status", "headers", "body"]];
const GRPC_FIELDS: [&[&str]; 2] =
    [&["path", "service", "method", "headers", "body"], &["status", "message", "headers", "body"]];
/// The fields of an event that the tap itself knows.
const OWN_FIELDS: [&str; 4] = ["start", "end", "id", "seq"];

#[derive(Debug)]
pub struct WireSource {
    pub name: String,
    /// Its place in `spec.events.sources`.
    pub index: usize,
    pub protocol: WireProtocol,
    pub port: u16,
    /// A protobuf `FileDescriptorSet`, for gRPC.
    pub descriptors: Vec<u8>,
    condition: Option<Expr>,
    fields: Vec<(EventField, Expr)>,
}

impl WireSource {
    /// Gives nothing for a source of another type, or for one with faults.
    pub(crate) fn compile(
        index: usize,
        all: &[SourceSpec],
        names: &mut Names,
        faults: &mut Diagnostics,
    ) -> Option<WireSource> {
        let spec = all.get(index)?;
        let field = |name: &str| format!("spec.events.sources[{index}].{name}");
        for (name, message) in mistakes(spec, &all[..index]) {
            faults.push(Diagnostic::new(field(&name), message));
        }
        let protocol = spec.protocol.filter(|_| spec.kind == SourceKind::Wire)?;
        VARIABLES.iter().for_each(|name| names.bind(name, false));
        let mut lower = |name: &str, source: &str| {
            let lowered = names.lower(source, Access::Nothing);
            let lowered = lowered.map_err(|fault| Diagnostic::new(field(name), fault.message).at(source, fault.offset));
            let expr = faults.note(lowered)?.expr;
            if let Some(message) = misspelt(&expr, protocol) {
                faults.push(Diagnostic::new(field(name), message));
            }
            Some(expr)
        };
        let condition = spec.condition.as_deref().and_then(|source| lower("if", source));
        let fields = spec.event.iter().flat_map(|event| event.fields());
        let fields = fields
            .filter_map(|(name, source)| Some((EventField::named(name)?, lower(&format!("event.{name}"), source)?)))
            .collect();
        names.unbind_all();
        let base64: String = spec.descriptors.iter().flat_map(|text| text.split_whitespace()).collect();
        let not_base64 = |_| Diagnostic::new(field("descriptors"), "it is not base64");
        let descriptors = faults.note(BASE64_STANDARD.decode(base64).map_err(not_base64))?;
        Some(WireSource { name: spec.name.clone(), index, protocol, port: port(spec)?, descriptors, condition, fields })
    }

    /// Whether each of its operations can be told from the request alone, and so is announced.
    pub fn announces(&self) -> bool {
        let fields = self.fields.iter().filter(|(field, _)| !is_of_completion(*field));
        !fields.map(|(_, expr)| expr).chain(&self.condition).any(reads_response)
    }
}

/// Maps what a decoder has reported. `exchange` has the `request` and the `response`. Gives nothing if no source takes it.
pub fn map<'a>(
    sources: impl Iterator<Item = &'a WireSource> + Clone,
    event: &Event,
    exchange: &Value,
    hides_values: bool,
    cost: &mut u64,
) -> Option<Result<Decoded, Rejection>> {
    let [request, response] = VARIABLES.map(|name| exchange.member(name).cloned().ok_or(EvalError::Unknown));
    let mut mapper = Mapper { locals: vec![request, Err(EvalError::Unknown)], fuel: Fuel::full(), cost, hides_values };
    // The completion is given the same arguments as the announcement, so both are mapped with no response.
    let announced = mapper.begin(sources.clone())?;
    let is_announced = announced.is_ok();
    if event.outcome == Outcome::Ok {
        mapper.locals[1] = response;
    }
    let begun = match announced {
        // Verdicts wait for `maxDuration` where a source reads the response. Otherwise nothing waits for this operation.
        Err(_) if event.outcome == Outcome::Started && !sources.clone().all(WireSource::announces) => return None,
        Err(_) => mapper.begin(sources)?,
        announced => announced,
    };
    let mapped = begun.and_then(|(source, mut mapped)| {
        (mapped.start, mapped.end, mapped.outcome) = (Some(event.start), Some(event.end), Some(event.outcome));
        mapped.id = is_announced.then(|| event.id.clone());
        mapped.session.get_or_insert_with(|| event.session.clone());
        if event.outcome == Outcome::Ok {
            mapper.complete(source, &mut mapped)?;
        }
        mapped.build()
    });
    Some(if hides_values { mapped.map_err(Rejection::without_values) } else { mapped })
}

impl Mapper<'_> {
    /// Finds the source that takes the exchange, and sets the fields that an announcement has.
    fn begin<'a>(
        &mut self,
        sources: impl Iterator<Item = &'a WireSource>,
    ) -> Option<Result<(&'a WireSource, EventBuilder), Rejection>> {
        for source in sources {
            match source.condition.as_ref().map_or(Ok(true), |condition| truth(self.eval(condition))) {
                Ok(true) => {}
                Err(cause) if !cause.is_missing() => {
                    return Some(Err(self.rejection(MappingExpression::Condition, &cause)));
                }
                _ => continue,
            }
            let mut event = EventBuilder::default();
            let mut fields = source.fields.iter().filter(|(field, _)| !is_of_completion(*field));
            return Some(
                fields.try_for_each(|(field, expr)| self.set(&mut event, *field, expr)).map(|()| (source, event)),
            );
        }
        None
    }

    fn complete(&mut self, source: &WireSource, event: &mut EventBuilder) -> Result<(), Rejection> {
        let status = self.locals[1].as_ref().ok().and_then(|response| response.member("status")?.as_whole());
        event.outcome = Some(match (source.protocol, status) {
            (WireProtocol::Grpc, Some(0)) | (WireProtocol::Http, Some(200..300)) => Outcome::Ok,
            // An error does not say that nothing was done.
            _ => Outcome::Unknown,
        });
        for (field, expr) in source.fields.iter().filter(|(field, _)| is_of_completion(*field)) {
            let set = self.set(event, *field, expr);
            // An operation that did not succeed has no result to find.
            if *field == EventField::Outcome || event.outcome == Some(Outcome::Ok) {
                set?;
            }
        }
        match event.outcome {
            Some(Outcome::Started) => {
                Err(Malformed::WrongValue { field: "outcome", wanted: "ok, fail or unknown", found: None }.into())
            }
            _ => Ok(()),
        }
    }

    fn set(&mut self, event: &mut EventBuilder, field: EventField, expr: &Expr) -> Result<(), Rejection> {
        match self.eval(expr) {
            Ok(Value::Optional(None)) => Ok(()),
            Ok(Value::Optional(Some(value))) => event.set(field, Arc::unwrap_or_clone(value)),
            Ok(value) => event.set(field, value),
            Err(cause) => Err(self.rejection(MappingExpression::Field(field), &cause)),
        }
    }
}

fn is_of_completion(field: EventField) -> bool {
    matches!(field, EventField::Outcome | EventField::Result)
}

fn reads_response(expr: &Expr) -> bool {
    matches!(expr, Expr::Local(1)) || expr.parts().into_iter().any(reads_response)
}

/// A field that no exchange has would make `if` pass over them all in silence.
fn misspelt(expr: &Expr, protocol: WireProtocol) -> Option<String> {
    let fields = if protocol == WireProtocol::Grpc { GRPC_FIELDS } else { HTTP_FIELDS };
    if let Expr::Entry(entry) = expr
        && let (Expr::Local(slot @ (0 | 1)), Expr::Constant(Value::String(name))) = (&entry.container, &entry.key)
        && !fields[*slot].contains(&&**name)
    {
        let hint = suggestion(name, fields[*slot].iter().copied());
        return Some(format!("a {} has no field `{name}`{hint}", VARIABLES[*slot]));
    }
    expr.parts().into_iter().find_map(|part| misspelt(part, protocol))
}

fn port(spec: &SourceSpec) -> Option<u16> {
    match spec.port {
        Some(port) => u16::try_from(port).ok().filter(|port| *port > 0),
        None => spec.protocol?.usual_port(),
    }
}

/// Each wrong field, with what is wrong.
fn mistakes(spec: &SourceSpec, earlier: &[SourceSpec]) -> Vec<(String, &'static str)> {
    const ONLY_WIRE: &str = "only a Wire source has this";
    const NOT_WIRE: &str = "a Wire source does not have this";
    const ONLY_MAPPED: &str = "only HTTP and GRPC are mapped; this protocol gives the events of its ready-made bundle";
    const MIXED: &str = "a Wire source and one of another type would each report an operation to the same checkers; \
        give each a bundle of its own";
    let is_wire = spec.kind == SourceKind::Wire;
    let is_grpc = spec.protocol == Some(WireProtocol::Grpc);
    let is_mapped = spec.protocol.map(WireProtocol::is_mapped);
    let mut on_its_port = earlier.iter().filter(|other| port(spec).is_some() && port(other) == port(spec));
    let mut rules = vec![("type", earlier.iter().any(|other| (other.kind == SourceKind::Wire) != is_wire), MIXED)];
    rules.extend(if is_wire {
        vec![
            ("name", !is_dns_label(&spec.name), "it must be at most 63 lower-case letters, digits and `-`"),
            (
                "protocol",
                spec.protocol.is_none(),
                "a Wire source needs one: Redis, Etcd, ZooKeeper, NATS, HTTP or GRPC",
            ),
            ("port", spec.protocol.is_some() && port(spec).is_none(), "it must be the server's port, from 1 to 65535"),
            (
                "port",
                on_its_port.clone().any(|other| other.protocol != spec.protocol || is_mapped == Some(false)),
                "another source reads this port, and only those of one protocol that is mapped can share it",
            ),
            ("path", spec.path.is_some(), NOT_WIRE),
            ("timeZone", spec.time_zone.is_some(), NOT_WIRE),
            ("complete", spec.complete == Some(false), "a Wire source is complete, since what it misses is a gap"),
            ("if", is_mapped == Some(false) && spec.condition.is_some(), ONLY_MAPPED),
            ("event", is_mapped == Some(false) && spec.event.is_some(), ONLY_MAPPED),
            (
                "event.op",
                is_mapped == Some(true) && spec.event.as_ref().is_none_or(|event| event.op.is_none()),
                "it must be given, such as \"request.method\"",
            ),
            ("descriptors", !is_grpc && spec.descriptors.is_some(), "only GRPC has them"),
            (
                "descriptors",
                is_grpc
                    && spec.descriptors.as_ref().is_none_or(|text| text.trim().is_empty())
                    && on_its_port.clone().next().is_none(),
                "GRPC needs them: the output of `protoc --include_imports --descriptor_set_out`, in base64",
            ),
            (
                "descriptors",
                is_grpc && spec.descriptors.is_some() && on_its_port.next().is_some(),
                "only the first source on a port gives them",
            ),
        ]
    } else {
        vec![
            ("protocol", spec.protocol.is_some(), ONLY_WIRE),
            ("port", spec.port.is_some(), ONLY_WIRE),
            ("descriptors", spec.descriptors.is_some(), ONLY_WIRE),
        ]
    });
    let own =
        spec.event.iter().flat_map(|event| event.fields()).filter(|(name, _)| is_wire && OWN_FIELDS.contains(name));
    let own = own.map(|(name, _)| (format!("event.{name}"), "a Wire source sets this itself"));
    rules.into_iter().filter(|(_, is_wrong, _)| *is_wrong).map(|(name, _, why)| (name.into(), why)).chain(own).collect()
}
