//! Tells passwords and tokens by their names, so that they reach no event.

use telltale_core::value::{Map, OpaqueKind, Value};

const PASSWORDS: [&str; 3] = ["password", "passwd", "passphrase"];
const SECRET_ENDINGS: [&str; 13] = [
    "accesskey",
    "apikey",
    "auth",
    "authorization",
    "cookie",
    "credential",
    "jwt",
    "privatekey",
    "pwd",
    "secret",
    "secretkey",
    "signature",
    "token",
];
/// Tokens that grant nothing, and that checkers have a use for.
const PLAIN_TOKENS: [&str; 7] =
    ["continuationtoken", "fencingtoken", "idempotencytoken", "nexttoken", "pagetoken", "resumetoken", "synctoken"];

pub fn is_secret_header(name: &str, value: &str) -> bool {
    match name {
        // The secrets in a request's own query are hidden one by one.
        ":path" => false,
        // Browsers can set no other header on a WebSocket, so tokens go here.
        "sec-websocket-protocol" => true,
        // gRPC marks binary metadata with a suffix.
        _ => is_secret(name.strip_suffix("-bin").unwrap_or(name)) || text_has_secret(value),
    }
}

/// Whether it is a bearer token, or holds a URL, JSON or a `name=value` that has a secret.
pub fn text_has_secret(text: &str) -> bool {
    const BEARER: &str = "bearer ";
    let has_password = |after_scheme: &str| {
        let authority = after_scheme.split(['/', '?', '#', ' ', '"']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    };
    let mut quoted = text.split('"').zip(text.split('"').skip(1));
    text.get(..BEARER.len()).is_some_and(|start| start.eq_ignore_ascii_case(BEARER))
        || text.split(['?', '#', '&', ';', ',', ' ', '\t', '\n']).any(form_has_secret)
        || text.split("://").skip(1).any(has_password)
        || quoted.any(|(name, after)| after.trim_start().starts_with(':') && is_secret(name))
}

fn form_has_secret(form: &str) -> bool {
    form.contains('=') && form_urlencoded::parse(form.as_bytes()).any(|(name, _)| is_secret(&name))
}

/// Replaces each secret member, and each string that holds a secret, at any depth. A check that needs one is
/// inconclusive, where a missing one could fail it.
pub fn hide(value: Value) -> Value {
    let has_secret = |value: &Value| match value {
        Value::Map(map) => map.iter().any(is_secret_member),
        Value::String(text) => text_has_secret(text),
        _ => false,
    };
    if value.any(has_secret) { rebuild(&value) } else { value }
}

pub fn hidden() -> Value {
    Value::opaque(OpaqueKind::Uncaptured, "<Secret>")
}

fn rebuild(value: &Value) -> Value {
    match value {
        Value::String(text) if text_has_secret(text) => hidden(),
        Value::List(list) => Value::list(list.items.iter().map(rebuild).collect()),
        Value::Map(map) => {
            let shown = |member| if is_secret_member(member) { hidden() } else { rebuild(member.1) };
            map.iter().map(|member| (member.0.clone(), shown(member))).collect::<Map>().into()
        }
        other => other.clone(),
    }
}

fn is_secret_member((name, value): (&Value, &Value)) -> bool {
    let name = name.as_text().unwrap_or_default();
    match value {
        Value::Null | Value::Bool(_) => false,
        // A token that is a number is a count or a fencing token.
        _ if value.is_number() && letters(name).ends_with("token") => false,
        _ => is_secret(name),
    }
}

fn is_secret(name: &str) -> bool {
    let name = letters(name);
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    PASSWORDS.iter().any(|word| name.contains(word)) || ends_with_any(&SECRET_ENDINGS) && !ends_with_any(&PLAIN_TOKENS)
}

/// Makes `X-Api-Key`, `api_keys` and `apiKey2` end alike.
fn letters(name: &str) -> String {
    let mut letters: String = name.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    if letters.ends_with('s') {
        letters.pop();
    }
    letters
}
