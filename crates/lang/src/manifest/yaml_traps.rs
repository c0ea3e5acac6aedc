//! Finds YAML that a cluster would read differently from the way that it was meant.

use std::collections::{HashMap, HashSet};

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Span, StructureStyle};
use telltale_core::diagnostic::{Diagnostic, Diagnostics};
use telltale_core::text::{printable, shorten};

use super::KIND;
use super::yaml_places::{EXPRESSION_FIELDS, ITEM, Place};
use super::yaml_scalars::{Scalar, ends_in_a_string, is_portable_number, is_unfinished};

/// The most errors, and the most warnings, for one object.
const MAX_DIAGNOSTICS: usize = 50;
/// No place that matters is deeper, and the reader that runs next has its own limit.
const MAX_DEPTH: usize = 64;
const STANDARD_TAGS: [&str; 10] = ["str", "int", "float", "bool", "null", "map", "seq", "binary", "timestamp", "merge"];
const QUOTE: &str = "put the expression in quotes";

/// Gives the warnings for each CheckerBundle in the file. Objects of other kinds are not judged.
pub fn check(text: &str) -> Result<Vec<Vec<Diagnostic>>, Diagnostic> {
    let mut scan = Scan { text, is_json: serde_json::from_str::<IgnoredAny>(text).is_ok(), ..Scan::default() };
    for event in Parser::new_from_str(text) {
        let (event, span) = match event {
            Ok(event) if scan.open.len() <= MAX_DEPTH => event,
            Ok(_) => break,
            Err(error) => {
                scan.report_syntax_error(&error);
                break;
            }
        };
        // YAML takes an unquoted `!` for a tag and drops it, which would turn an assertion into its opposite.
        if event.tag().is_some_and(|tag| {
            !tag.is_yaml_core_schema() || !STANDARD_TAGS.iter().any(|name| tag.to_string().ends_with(name))
        }) {
            let message = format!("YAML drops a `!` that begins a value; {QUOTE}");
            return Err(Diagnostic::new(format!("near line {}", span.start.line()), message));
        }
        scan.take(event, span);
    }
    match scan.errors.as_slice() {
        [] => Ok(scan.warnings),
        [only] => Err(only.clone()),
        _ => Err(Diagnostic::new("", format!("the YAML would be misread:\n{}", Diagnostics(scan.errors)))),
    }
}

/// A list or a map that has begun and not ended.
#[derive(Default)]
struct Collection {
    is_map: bool,
    /// Written in brackets or braces.
    is_flow: bool,
    keys: HashSet<String>,
    /// The key whose value comes next.
    key: Option<String>,
    /// The last value was unquoted text, so what follows a comma may be more of it.
    after_unquoted_text: bool,
}

/// What has been found in one Kubernetes object, whose kind may come last.
#[derive(Default)]
struct Object {
    is_bundle: bool,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

#[derive(Default)]
struct Scan<'a> {
    text: &'a str,
    /// JSON is unambiguous, so most checks are skipped for it.
    is_json: bool,
    open: Vec<Collection>,
    /// The anchored values that are unquoted and are not text.
    anchors: HashMap<usize, String>,
    object: Object,
    errors: Vec<Diagnostic>,
    warnings: Vec<Vec<Diagnostic>>,
}

impl Scan<'_> {
    fn take(&mut self, event: Event, span: Span) {
        let is_key = self.open.last().is_some_and(|open| open.is_map && open.key.is_none());
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_unquoted = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none() && !self.is_json;
                if is_unquoted && anchor_id != 0 && Scalar::of_unquoted(&value) != Scalar::Text {
                    self.anchors.insert(anchor_id, value.to_string());
                }
                if is_key { self.key(&value, is_unquoted, span) } else { self.value(&value, is_unquoted, span) }
            }
            Event::Alias { anchor_id, .. } if is_key => self.key(&format!("*{anchor_id}"), false, span),
            Event::Alias { anchor_id, .. } => match self.anchors.get(&anchor_id).cloned() {
                Some(value) => self.value(&value, true, span),
                None => self.end_value(false),
            },
            Event::SequenceStart { style, .. } => self.begin(false, style, is_key, span),
            Event::MappingStart { style, .. } => self.begin(true, style, is_key, span),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                self.open.pop();
                if self.path().is_empty() {
                    self.end_object();
                }
                self.end_value(false);
            }
            _ => {}
        }
    }

    /// The current path from the top of the object, which may be one of a List's `items`.
    fn path(&self) -> Vec<&str> {
        let steps = self.open.iter().filter_map(|open| if open.is_map { open.key.as_deref() } else { Some(ITEM) });
        let path: Vec<&str> = steps.filter(|step| *step != "<<").collect();
        path.strip_prefix(&["items", ITEM]).unwrap_or(&path).to_vec()
    }

    fn place(&self) -> Place {
        Place::at(&self.path())
    }

    fn reject(&mut self, span: Span, message: String) {
        note(&mut self.object.errors, span, message);
    }

    fn end_object(&mut self) {
        // The top of an object is also where a map ends that was merged into it.
        if self.open.last().is_some_and(|open| open.is_map) {
            return;
        }
        let object = std::mem::take(&mut self.object);
        if object.is_bundle {
            self.errors.extend(object.errors);
            self.warnings.push(object.warnings);
        }
    }

    fn end_value(&mut self, was_unquoted_text: bool) {
        if let Some(open) = self.open.last_mut() {
            // What ends here may have been a key that is a collection.
            open.key = (open.is_map && open.key.is_none()).then(String::new);
            open.after_unquoted_text = was_unquoted_text;
        }
    }

    fn begin(&mut self, is_map: bool, style: StructureStyle, is_key: bool, span: Span) {
        let is_flow = style == StructureStyle::Flow;
        let rest = span.start.byte_offset().and_then(|offset| self.text.get(offset..)).unwrap_or_default();
        if is_key && is_map && is_flow {
            self.reject(span, "`{{ }}` is for Helm; lint what `helm template` gives".into());
        } else if !is_key && self.place() == Place::Expression && !self.is_json && !rest.starts_with("{{") {
            let mistake = if !is_map {
                "YAML reads this as a list of its own"
            } else if rest.starts_with('{') {
                "YAML reads this as a map of its own"
            } else {
                "YAML splits an unquoted expression at `: `"
            };
            self.reject(span, format!("{mistake}; {QUOTE}"));
        }
        self.open.push(Collection { is_map, is_flow, ..Collection::default() });
    }

    fn key(&mut self, key: &str, is_unquoted: bool, span: Span) {
        let Some(open) = self.open.last_mut() else { return };
        open.key = Some(key.into());
        let is_repeated = !open.keys.insert(key.into()) && key != "<<";
        let shown = show(key);
        if is_repeated {
            self.reject(
                span,
                format!("the key `{shown}` is repeated, and Kubernetes may keep only the last; remove one"),
            );
        }
        let read_as = match Scalar::of_unquoted(key) {
            _ if !is_unquoted || self.place() == Place::Elsewhere => return,
            Scalar::Bool(flag) if key != flag.to_string() => flag.to_string(),
            Scalar::Number if !key.parse::<i64>().is_ok_and(|n| n.to_string() == key) => "a number".into(),
            Scalar::Null => "null".into(),
            _ => return,
        };
        self.reject(span, format!("Kubernetes reads the key `{shown}` as {read_as}; write \"{shown}\""));
    }

    fn value(&mut self, value: &str, is_unquoted: bool, span: Span) {
        self.object.is_bundle |= value == KIND && self.path() == ["kind"];
        let place = self.place();
        // Helm reads the file as it is written, so escaped braces are safe.
        if self.written(span).unwrap_or(value).contains("{{") && self.path().first() == Some(&"spec") {
            let message = "Helm would take `{{` for a template; if this file goes in a chart, write `{ {`";
            note(&mut self.object.warnings, span, message.into());
        }
        let scalar = if is_unquoted { Scalar::of_unquoted(value) } else { Scalar::Text };
        let mistake = match scalar {
            _ if !is_unquoted || place == Place::Elsewhere => None,
            Scalar::Text => self.truncation_mistake(value, place, span),
            Scalar::Null => self.null_mistake(place, span),
            Scalar::Bool(_) | Scalar::Number => misread(value, scalar, place),
        };
        if let Some(mistake) = mistake {
            self.reject(span, mistake);
        }
        self.end_value(is_unquoted && scalar == Scalar::Text);
    }

    fn written(&self, span: Span) -> Option<&str> {
        self.text.get(span.start.byte_offset()?..span.end.byte_offset()?)
    }

    fn rest_of_line(&self, span: Span) -> &str {
        span.end
            .byte_offset()
            .and_then(|offset| self.text.get(offset..))
            .unwrap_or_default()
            .trim_start_matches([' ', '\t'])
    }

    fn truncation_mistake(&mut self, value: &str, place: Place, span: Span) -> Option<String> {
        let in_flow = self.open.last().is_some_and(|open| open.is_flow);
        let comment = self.rest_of_line(span).strip_prefix('#');
        let has_comment = comment.is_some();
        let is_like_a_word = comment.is_some_and(|text| text.starts_with(char::is_alphanumeric));
        match place {
            Place::Expression if has_comment && ends_in_a_string(value) => {
                Some(format!("YAML takes ` #` for a comment, and cuts the expression short; {QUOTE}"))
            }
            Place::Expression if in_flow && is_unfinished(value) && self.rest_of_line(span).starts_with(',') => {
                Some(format!("YAML splits an unquoted expression at its commas; {QUOTE}"))
            }
            _ if in_flow && value.contains('?') => {
                Some("Kubernetes cannot read an unquoted `?` inside brackets or braces; put the value in quotes".into())
            }
            Place::Prose if is_like_a_word => {
                let message = "YAML takes ` #` for a comment, and cuts the text short; put the text in quotes";
                note(&mut self.object.warnings, span, message.into());
                None
            }
            _ => None,
        }
    }

    fn null_mistake(&self, place: Place, span: Span) -> Option<String> {
        let open = self.open.last()?;
        let key = open.key.as_deref().map(show);
        match (place, key) {
            (Place::Expression | Place::RequiredText, Some(key)) => {
                Some(format!("`{key}` is null, so Kubernetes drops it; give it a value in quotes, or remove it"))
            }
            (Place::Expression | Place::RequiredText, None) => {
                Some("this item is null; put it in quotes, or remove it".into())
            }
            // The rest of `{message: late, or lost}` is a key with no value.
            (_, Some(key))
                if open.is_flow
                    && open.after_unquoted_text
                    && self.is_left_out(span)
                    && !is_unfinished(&key)
                    && !key.contains(')') =>
            {
                Some(format!("YAML splits unquoted text at its commas, and drops `{key}`; put the text in quotes"))
            }
            _ => None,
        }
    }

    /// Whether a null is one that the parser made up, and not `null` or `~`.
    fn is_left_out(&self, span: Span) -> bool {
        self.written(span).is_none_or(|written| written.is_empty() || Scalar::of_unquoted(written) != Scalar::Null)
    }

    /// The reader that runs next names most syntax errors well, but not those that an unquoted expression makes.
    fn report_syntax_error(&mut self, error: &ScanError) {
        let line = error.marker().line();
        let written = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let has_field = EXPRESSION_FIELDS.iter().any(|field| written.contains(&format!("{field}: ")));
        if has_field || written.contains(" = ") || self.place() == Place::Expression {
            self.errors.append(&mut self.object.errors);
            let message =
                format!("not valid YAML: {}; if an expression here is unquoted, put it in quotes", error.info());
            self.errors.push(Diagnostic::new(format!("line {line}"), message));
        }
    }
}

fn misread(value: &str, scalar: Scalar, place: Place) -> Option<String> {
    let value = show(value);
    match (scalar, place) {
        (Scalar::Bool(flag), Place::Setting) if value.eq_ignore_ascii_case(&flag.to_string()) => None,
        (Scalar::Bool(flag), Place::Setting) => {
            Some(format!("Kubernetes reads `{value}` as {flag}; write {flag} or \"{value}\""))
        }
        (Scalar::Bool(flag), _) => Some(format!("Kubernetes reads `{value}` as the boolean {flag}; write \"{value}\"")),
        (_, Place::Setting) if is_portable_number(&value) => None,
        (_, Place::Setting) => Some(format!(
            "`{value}` may become another number on its way to a cluster; write plain decimal digits up to 2^53, or \"{value}\""
        )),
        _ => Some(format!("Kubernetes reads `{value}` as a number; write \"{value}\"")),
    }
}

fn note(lints: &mut Vec<Diagnostic>, span: Span, message: String) {
    if lints.len() < MAX_DIAGNOSTICS {
        lints.push(Diagnostic::new(format!("line {}", span.start.line()), message));
    }
}

fn show(text: &str) -> String {
    printable(&shorten(text.into(), 60))
}
