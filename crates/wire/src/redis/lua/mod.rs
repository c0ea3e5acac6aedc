//! What a Lua script can write, from its text. Whatever is not understood may write anything.
//!
//! `bundles/redis/telltale_redis_lua.py` does the same, and both are held to `bundles/tests/redis_scripts.txt`.

mod tokens;
mod variables;

use foldhash::HashSet;

use self::tokens::{Token, Tokens};
use self::variables::{ANY_KEY, Variables};
pub use self::variables::{Key, Part};
use super::commands::{Keys, keys_of};

/// A script with more may write any key.
const MAX_KEYS: usize = 16;
/// With these a script can call Redis, or change what an operator does, out of sight.
const REFLECTION: &str = "_G getfenv setfenv load loadstring getmetatable setmetatable newproxy debug";

/// The keys that a script can write in its database. Gives nothing if it may write in any database.
pub fn written_keys(script: &[u8]) -> Option<Vec<Key>> {
    let (first_line, body) = match script.starts_with(b"#!") {
        true => script.split_at(script.iter().position(|byte| *byte == b'\n')?),
        false => script.split_at(0),
    };
    if first_line.split(|byte| b" =,".contains(byte)).any(|flag| flag == b"no-writes") {
        return Some(Vec::new());
    }
    let tokens = Tokens::of(body)?;
    let variables = Variables::of(&tokens);
    let mut written = Vec::new();
    for opener in calls(&tokens)? {
        for key in keys_of_call(&tokens, &variables, opener)? {
            if !written.contains(&key) && written.len() <= MAX_KEYS {
                written.push(key);
            }
        }
    }
    Some(if written.len() > MAX_KEYS || written.contains(&ANY_KEY) { vec![ANY_KEY] } else { written })
}

/// The opening bracket of each call to Redis. Gives nothing if there may be others.
fn calls(tokens: &Tokens) -> Option<Vec<usize>> {
    let mut openers = Vec::new();
    let mut aliases = HashSet::default();
    for at in 0..tokens.all.len() {
        let Some(name) = tokens.variable(at) else { continue };
        let is_api = tokens.is(at, "redis server");
        if tokens.is(at, REFLECTION) || is_api && !tokens.is(at + 1, ".") {
            return None;
        }
        let after = match is_api {
            true if tokens.is(at + 2, "call pcall") => at + 3,
            false if aliases.contains(name) => at + 1,
            _ => continue,
        };
        if tokens.is(after, "(") {
            openers.push(after);
        } else if tokens.follows(at, "=")
            && tokens.follows(at.checked_sub(2)?, "local")
            && tokens.end_of_expressions(at) == after
        {
            aliases.insert(tokens.variable(at - 2)?);
        } else {
            return None;
        }
    }
    Some(openers)
}

fn keys_of_call(tokens: &Tokens, variables: &Variables, opener: usize) -> Option<Vec<Key>> {
    let words = tokens.split(opener + 1..tokens.partner(opener), ",");
    let (name, arguments) = words.split_first()?;
    let [Token::Text(Some(name))] = tokens.all.get(name.clone())? else { return None };
    let name = name.to_ascii_uppercase();
    let (first, step, end) = match keys_of(&name).filter(|_| name != b"SELECT")? {
        Keys::None | Keys::Read => return Some(Vec::new()),
        Keys::First => (0, 1, 1),
        Keys::FirstTwo => (0, 1, 2),
        Keys::Second => (1, 1, 2),
        Keys::All | Keys::AllButLast => (0, 1, usize::MAX),
        Keys::EveryNth(nth) => (0, nth, usize::MAX),
        Keys::Counted(_) | Keys::CountedPairs | Keys::Stored | Keys::Database => return Some(vec![ANY_KEY]),
        _ => return None,
    };
    // A call at the end may give several values.
    let expands = |index: usize| index + 1 == arguments.len() && tokens.follows(tokens.partner(opener), ") ...");
    let keys = arguments.iter().enumerate().take(end);
    let keys = keys.filter(|(index, _)| *index >= first && index.is_multiple_of(step) || expands(*index));
    Some(keys.map(|(_, argument)| variables.key(argument.clone())).collect())
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn cases() -> impl Iterator<Item = (&'static str, String)> {
        let lines = include_str!("../../../../../bundles/tests/redis_scripts.txt").lines();
        lines.filter_map(|line| line.split_once(" <- ")).map(|(keys, script)| (keys, script.replace('¶', "\n")))
    }

    fn shown(key: &Key) -> String {
        let part = |part: &Part| match part {
            Part::Literal(text) => String::from_utf8_lossy(text).into_owned(),
            Part::Key(index) => format!("{{K{}}}", index + 1),
            Part::Argument(index) => format!("{{A{}}}", index + 1),
        };
        match key {
            Key::Declared => "KEYS".into(),
            Key::Whole(parts) => parts.iter().map(part).collect(),
            Key::Prefix(parts) => parts.iter().map(part).collect::<String>() + "*",
        }
    }

    #[test]
    fn a_script_writes_what_its_text_shows() {
        for (expected, script) in cases() {
            let found = match written_keys(script.as_bytes()).as_deref() {
                None => "anywhere".into(),
                Some([]) => "nothing".into(),
                Some(keys) => keys.iter().map(shown).collect::<Vec<_>>().join(" | "),
            };
            assert_eq!(found, expected, "{script}");
        }
    }

    #[test]
    fn any_text_gives_a_bounded_answer() {
        let scripts: Vec<String> = cases().map(|(_, script)| script).collect();
        let rng = &mut StdRng::seed_from_u64(1);
        for _ in 0..3000 {
            let mut text = Vec::new();
            for _ in 0..3 {
                let script = scripts.choose(rng).unwrap().as_bytes();
                let cut = rng.random_range(0..=script.len());
                text.extend([&script[..cut], &script[cut..], script].choose(rng).unwrap().iter().chain(b" "));
            }
            assert!(written_keys(&text).is_none_or(|keys| keys.len() <= MAX_KEYS));
        }
        let many: String = (0..=MAX_KEYS).map(|key| format!("redis.call('del', '{key}') ")).collect();
        assert_eq!(written_keys(many.as_bytes()), Some(vec![ANY_KEY]));
    }
}
