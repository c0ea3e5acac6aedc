//! One entry of `spec.events.sources`, compiled.

use telltale_cel::{Access, EvalError, Evaluated, Expr, Frame, Fuel, Names, truth};
use telltale_core::diagnostic::{Diagnostic, Diagnostics};
use telltale_core::event::{Decoded, Rejection};
use telltale_core::spec::{SourceKind, SourceSpec};
use telltale_core::text::{is_dns_label, suggestion};
use telltale_core::value::Value;

use crate::record::Record;

#[derive(Debug)]
pub struct Source {
    pub name: String,
    kind: SourceKind,
    pub path: Option<String>,
    pub complete: bool,
    condition: Option<Expr>,
    mapping: Option<Vec<(&'static str, Expr)>>,
}

impl Source {
    pub fn compile(spec: &SourceSpec, field: &str, names: &mut Names, faults: &mut Diagnostics) -> Source {
        let is_file = spec.kind == SourceKind::File;
        let is_sound = |path: &str| {
            path.rsplit_once('/').is_some_and(|(folder, _)| !folder.contains('*'))
                && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
        };
        let lacks_op = spec.kind != SourceKind::Spans && spec.event.as_ref().is_some_and(|event| event.op.is_none());
        for (name, wrong, message) in [
            ("name", !is_dns_label(&spec.name), "it must be at most 63 lower-case letters, digits and `-`"),
            (
                "path",
                is_file && !spec.path.as_deref().is_some_and(is_sound),
                "a File source needs VOLUME/PATH, such as logs/app.log, with any `*` in its last part",
            ),
            ("path", !is_file && spec.path.is_some(), "only a File source has a path"),
            ("event.op", lacks_op, "only a span has a name to stand for it, so it must be given"),
        ] {
            if wrong {
                faults.push(Diagnostic::new(format!("{field}.{name}"), message));
            }
        }
        names.bind(spec.kind.variable(), false);
        let mut lower = |name: &str, source: &str| {
            let field = format!("{field}.{name}");
            let lowered = names
                .lower(source, Access::Nothing)
                .map_err(|fault| Diagnostic::new(&field, fault.message).at(source, fault.offset));
            let expr = faults.note(lowered)?.expr;
            misspelt(&expr, spec.kind).into_iter().for_each(|message| faults.push(Diagnostic::new(&field, message)));
            Some(expr)
        };
        let condition = spec.condition.as_deref().and_then(|source| lower("if", source));
        let mapping = spec.event.as_ref().map(|event| {
            event.fields().filter_map(|(name, source)| Some((name, lower(&format!("event.{name}"), source)?))).collect()
        });
        names.unbind_all();
        Source {
            name: spec.name.clone(),
            kind: spec.kind,
            path: spec.path.clone(),
            complete: spec.complete == Some(true),
            condition,
            mapping,
        }
    }

    pub fn reads(&self, kind: SourceKind, path: Option<&str>) -> bool {
        self.kind == kind && self.path.as_deref().zip(path).is_none_or(|(pattern, path)| path_matches(pattern, path))
    }

    /// Gives nothing if it does not take the record. If it `is_discreet`, no error has a value in it.
    pub fn map(&self, record: &Record, is_discreet: bool) -> Option<Result<Decoded, Rejection>> {
        if !self.reads(record.kind, record.path.as_deref()) {
            return None;
        }
        let (locals, fuel) = (&mut vec![Ok(record.value.clone())], &mut Fuel::full());
        let mut eval = |expr: &Expr| -> Evaluated { Frame::without_event(&[]).eval(expr, locals, fuel) };
        let failed = |name: &str, cause: EvalError| {
            let cause = match cause.into_error() {
                None => "it needs a value that is redacted".into(),
                Some(cause) if !is_discreet => cause,
                Some(cause) if is_missing(&cause) => "it reads a field that is missing".into(),
                Some(_) => "an error, whose text could hold a redacted value".into(),
            };
            Rejection::Malformed(format!("`{name}`: {cause}"))
        };
        match self.condition.as_ref().map_or(Ok(true), |condition| truth(eval(condition))) {
            Ok(true) => {}
            Ok(false) => return None,
            Err(EvalError::Error(cause)) if is_missing(&cause) => return record.whole().err().map(Err),
            Err(cause) => return Some(Err(failed("if", cause))),
        }
        let Some(mapping) = &self.mapping else { return record.as_event() };
        let (mut fields, mut no_result) = (serde_json::Map::new(), None);
        for (name, expr) in mapping {
            match eval(expr) {
                Ok(Value::Optional(None)) => {}
                Ok(value) => drop(fields.insert((*name).into(), value.to_json())),
                Err(cause) if *name == "result" => no_result = Some(failed("event.result", cause)),
                Err(cause) => return Some(Err(failed(&format!("event.{name}"), cause))),
            }
        }
        let event = record.event_with(fields).map_err(|rejection| match rejection {
            Rejection::Malformed(cause) if is_discreet => {
                Rejection::Malformed(cause.split(", not ").next().unwrap_or_default().into())
            }
            other => other,
        });
        // An operation that did not succeed has no result to find.
        Some(event.and_then(|decoded| {
            no_result.filter(|_| decoded.event.outcome == telltale_core::spec::Outcome::Ok).map_or(Ok(decoded), Err)
        }))
    }
}

fn is_missing(cause: &str) -> bool {
    cause.contains(" has no ")
}

/// A field that no span or log record has would make `if` pass over them all in silence.
fn misspelt(expr: &Expr, kind: SourceKind) -> Option<String> {
    let known = crate::otlp::fields_of(kind)?;
    if let Expr::Entry(entry) = expr
        && let (Expr::Local(0), Expr::Constant(Value::String(name))) = (&entry.container, &entry.key)
        && !known.contains(&&**name)
    {
        return Some(format!("a {} has no field `{name}`{}", kind.variable(), suggestion(name, known.iter().copied())));
    }
    expr.parts().into_iter().find_map(|part| misspelt(part, kind))
}

/// `*` stands for any text with no `/` in it.
pub fn path_matches(pattern: &str, path: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back());
    let Some(last) = last else { return pattern == path };
    let middle =
        path.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)).filter(|middle| !middle.contains('/'));
    middle.and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::path_matches;

    #[test]
    fn a_star_stays_within_a_name() {
        for (pattern, path, matches) in [
            ("logs/a.log", "logs/a.log", true),
            ("logs/a.log", "logs/a.log.1", false),
            ("logs/*.log", "logs/a.log", true),
            ("logs/*.log", "logs/old/a.log", false),
            ("logs/a*-*.log", "logs/app-1.log", true),
            ("logs/a*a", "logs/a", false),
        ] {
            assert_eq!(path_matches(pattern, path), matches, "{pattern} on {path}");
        }
    }
}
