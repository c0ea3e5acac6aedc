//! The commands on strings and on whole keys. Each gives nothing for a form that is not modelled.

use hashlink::LinkedHashMap;
use telltale_core::value::Value;

use super::expiry::Unit;
use super::resp::{Item, Word};
use super::steps::{Arguments, Step, TRUE, distinct, found, is_done, value};
use crate::reporter::Fields;

/// The SHA-1 of each script of redis-py's `Lock`.
const RELEASE_SCRIPT: &str = "c3f8721cbb97f72bc19e972846bd7aaf91901658";
const EXTEND_SCRIPT: &str = "f335028e570b0f7f958d558097d9857b8dd9b09b";
const REACQUIRE_SCRIPT: &str = "86adac77e1e4eac7090cbbe12386ad98a2b4124c";

/// `GET` and `GETDEL`.
pub fn get(arguments: Arguments, op: &'static str) -> Option<Vec<Step>> {
    let [key] = arguments.words else { return None };
    Some(vec![Step::new(op, key, Fields::new(), |reply| Some((true, value(reply)?)))])
}

pub fn mget(arguments: Arguments) -> Option<Vec<Step>> {
    let step = |(index, key)| {
        Step::new("get", key, Fields::new(), move |reply| {
            let own: &Item = reply.items().get(index)?;
            Some((true, value(own)?.with_some("orNoString", (*own == Item::Null).then_some(TRUE))))
        })
    };
    Some(arguments.words.iter().enumerate().map(step).collect())
}

pub fn getex(arguments: Arguments) -> Option<Vec<Step>> {
    let (key, args) = match arguments.words {
        [key, option] if option.is("PERSIST") => (key, Fields::new()),
        [key, unit, amount] => (key, Unit::named(unit)?.add_to(Fields::new(), amount, arguments.now)?),
        _ => return get(arguments, "get"),
    };
    Some(vec![Step::new("expire", key, args, |reply| Some((*reply != Item::Null, value(reply)?)))])
}

/// `EXISTS`, `DEL` and `UNLINK`. Their count tells of each key only if it is none or all.
pub fn count(arguments: Arguments, op: &'static str) -> Option<Vec<Step>> {
    let all = arguments.words.len() as i64;
    let read = move |reply: &Item| match *reply {
        Item::Int(count) if count == 0 || count == all => Some((true, found(count > 0))),
        Item::Int(_) => Some((true, Fields::new())),
        _ => None,
    };
    Some(distinct(arguments.words).map(|key| Step::new(op, key, Fields::new(), read)).collect())
}

/// `TYPE`, of which only `none` is told apart.
pub fn type_of(arguments: Arguments) -> Option<Vec<Step>> {
    let [key] = arguments.words else { return None };
    Some(vec![Step::new("exists", key, Fields::new(), |reply| Some((true, found(!reply.word()?.is("none")))))])
}

pub fn set(Arguments { words, now }: Arguments) -> Option<Vec<Step>> {
    let [key, new, options @ ..] = words else { return None };
    let mut args = Fields::new().with("value", new.digest());
    let [mut nx, mut xx, mut gets, mut keeps_ttl] = [false; 4];
    let mut options = options.iter();
    while let Some(option) = options.next() {
        let flags = [("NX", &mut nx), ("XX", &mut xx), ("GET", &mut gets), ("KEEPTTL", &mut keeps_ttl)];
        match flags.into_iter().find(|(name, _)| option.is(name)) {
            Some((_, flag)) => *flag = true,
            None => args = Unit::named(option)?.add_to(args, options.next()?, now)?,
        }
    }
    for (name, is_set) in [("ifMissing", nx), ("keepTtl", keeps_ttl), ("reveals", nx || xx || gets)] {
        args = args.with_some(name, is_set.then_some(TRUE));
    }
    let read = move |reply: &Item| {
        if gets {
            return Some((if *reply == Item::Null { !xx } else { !nx }, value(reply)?));
        }
        let is_done = is_done(reply)?;
        Some((is_done, if nx || xx { found(is_done == xx) } else { Fields::new() }))
    };
    Some(vec![Step::new("set", key, args, read)])
}

/// `SETNX` and `GETSET`, which are `SET` with an option.
pub fn set_with(arguments: Arguments, option: &str) -> Option<Vec<Step>> {
    let [key, new] = arguments.words else { return None };
    set(Arguments { words: &[key.clone(), new.clone(), Word::new(option.as_bytes())], ..arguments })
}

/// `SETEX` and `PSETEX`.
pub fn set_expiring(arguments: Arguments, unit: &str) -> Option<Vec<Step>> {
    let [key, amount, new] = arguments.words else { return None };
    set(Arguments { words: &[key.clone(), new.clone(), Word::new(unit.as_bytes()), amount.clone()], ..arguments })
}

pub fn mset(arguments: Arguments) -> Option<Vec<Step>> {
    // The last value for a key wins.
    let mut values = LinkedHashMap::new();
    for [key, new] in arguments.words.as_chunks().0 {
        values.replace(key, new);
    }
    let step = |(key, new): (&Word, &Word)| {
        Step::new("set", key, Fields::new().with("value", new.digest()), |reply| Some((is_done(reply)?, Fields::new())))
    };
    Some(values.into_iter().map(step).collect())
}

pub fn lock_script(Arguments { words, now }: Arguments) -> Option<Vec<Step>> {
    let [script, count, key, token, rest @ ..] = words else { return None };
    // Versions of the scripts differ on a TTL of zero.
    let ttl = |amount| Unit::PX.ttl(amount, now).filter(|ttl| *ttl > 0).map(Value::Int);
    let args = Fields::new().with("value", token.digest());
    let (op, args) = match rest {
        _ if !count.is("1") => return None,
        [] if script.is(RELEASE_SCRIPT) => ("release", args),
        [amount, replaces] if script.is(EXTEND_SCRIPT) => {
            ("extend", args.with(if replaces.is("0") { "add" } else { "ttl" }, ttl(amount)?))
        }
        [amount] if script.is(REACQUIRE_SCRIPT) => ("extend", args.with("ttl", ttl(amount)?)),
        _ => return None,
    };
    let read = |reply: &Item| {
        Some(if is_done(reply)? { (true, found(true)) } else { (false, Fields::new().with("refused", TRUE)) })
    };
    Some(vec![Step::new(op, key, args, read)])
}
