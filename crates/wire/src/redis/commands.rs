//! The table of commands. To model another, write its steps, as `strings.rs` does, and give it a row in `COMMANDS`.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::collections::{length, remove_some};
use super::counters;
use super::expiry::{Unit, expire, persist, time_left};
use super::flush::{Databases, Flush};
use super::members::{self, Shows};
use super::resp::Word;
use super::scripts::{Given, Scripts};
use super::sequences::{self, End};
use super::steps::{Arguments, Step, distinct, key_text};
use super::strings::{count, get, getex, lock_script, mget, mset, set, set_expiring, set_with, type_of};

/// A command with more is a gap, if it writes.
const MAX_KEYS: usize = 4096;

/// Which arguments are the keys that a command may change.
#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    None,
    /// None, but it reads some.
    Read,
    First,
    FirstTwo,
    Second,
    All,
    AllButLast,
    EveryNth(usize),
    /// Their count is at this index, and they follow it.
    Counted(usize),
    /// Their count is first, and each is followed by its value.
    CountedPairs,
    /// Those that its script writes.
    Script(Given),
    /// None, but it may show a script's text.
    LoadsScript,
    /// Those after `STORE` or `STOREDIST`.
    Stored,
    /// As for `COPY`, which can reach another database.
    Copied,
    /// The first, in this database and in another.
    Moved,
    /// All those of this database, of every database, and of the two that it names.
    Database,
    Server,
    Swapped,
    /// Keys that it does not name.
    Any,
}

/// Gives nothing for a form that it does not model. The command is then a `change` of its keys.
type Model = fn(Arguments) -> Option<Vec<Step>>;

const UNMODELLED: Model = |_| None;

/// These touch no key.
const HARMLESS: &str = "\
    ACL ASKING AUTH BGREWRITEAOF BGSAVE CLIENT CLUSTER COMMAND COMMANDLOG CONFIG DEBUG DISCARD ECHO EXEC FAILOVER \
    FUNCTION HELLO HOTKEYS INFO LASTSAVE LATENCY LOLWUT MEMORY MODULE MONITOR MULTI PING PSUBSCRIBE PSYNC PUBLISH \
    PUBSUB PUNSUBSCRIBE QUIT READONLY READWRITE REPLCONF REPLICAOF RESET ROLE SAVE SELECT SENTINEL SHUTDOWN SLAVEOF \
    SLOWLOG SPUBLISH SSUBSCRIBE SUBSCRIBE SUNSUBSCRIBE SYNC TIME UNSUBSCRIBE UNWATCH WAIT WAITAOF WATCH";

/// These change no value, element or TTL.
const OTHER_READS: &str = "\
    BITCOUNT BITFIELD_RO BITPOS DBSIZE DIGEST DUMP EVALSHA_RO EXPIRETIME FCALL_RO GEODIST GEOHASH GEOPOS \
    GEORADIUSBYMEMBER_RO GEORADIUS_RO GEOSEARCH GETBIT GETRANGE HEXPIRETIME HPEXPIRETIME HPTTL HRANDFIELD HSCAN \
    HSTRLEN HTTL HVALS KEYS LCS LPOS OBJECT PEXPIRETIME RANDOMKEY SCAN SDIFF SINTER SINTERCARD SORT_RO SRANDMEMBER \
    SSCAN STRLEN SUBSTR SUNION TOUCH XACK XAUTOCLAIM XCLAIM XPENDING XREAD XREADGROUP XSETID ZCOUNT ZDIFF ZINTER \
    ZINTERCARD ZLEXCOUNT ZRANDMEMBER ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGEBYLEX ZREVRANGEBYSCORE ZREVRANK ZSCAN \
    ZUNION";

const CHANGE_FIRST: &str = "\
    APPEND BITFIELD DELEX DELIFEQ GEOADD GEOSEARCHSTORE HEXPIRE HEXPIREAT HGETDEL HGETEX HPERSIST HPEXPIRE HPEXPIREAT \
    HSETEX INCREX LINSERT LSET PFADD PFMERGE RESTORE RESTORE-ASKING SDIFFSTORE SETBIT SETRANGE SINTERSTORE \
    SUNIONSTORE XACKDEL XDELEX ZDIFFSTORE ZINTERSTORE ZRANGESTORE ZUNIONSTORE";

/// In `CONFIG`, `ACL`, `HELLO`, `MIGRATE` and `SENTINEL`, a password may follow one of these.
const BEFORE_PASSWORDS: &str = "\
    AUTH AUTH2 SETUSER auth-pass masterauth primaryauth requirepass sentinel-pass tls-client-key-file-pass \
    tls-key-file-pass";

const COMMANDS: &[(&str, Keys, Model)] = &[
    ("GET", Keys::Read, |it| get(it, "get")),
    ("MGET", Keys::Read, mget),
    ("EXISTS", Keys::Read, |it| count(it, "exists")),
    ("TTL", Keys::Read, |it| time_left(it, Unit::EX)),
    ("PTTL", Keys::Read, |it| time_left(it, Unit::PX)),
    ("SET", Keys::First, set),
    ("SETNX", Keys::First, |it| set_with(it, "NX")),
    ("GETSET", Keys::First, |it| set_with(it, "GET")),
    ("SETEX", Keys::First, |it| set_expiring(it, "EX")),
    ("PSETEX", Keys::First, |it| set_expiring(it, "PX")),
    ("MSET MSETNX", Keys::EveryNth(2), mset),
    ("DEL UNLINK", Keys::All, |it| count(it, "del")),
    ("GETDEL", Keys::First, |it| get(it, "del")),
    ("GETEX", Keys::First, getex),
    ("EXPIRE", Keys::First, |it| expire(it, Unit::EX)),
    ("PEXPIRE", Keys::First, |it| expire(it, Unit::PX)),
    ("EXPIREAT", Keys::First, |it| expire(it, Unit::EXAT)),
    ("PEXPIREAT", Keys::First, |it| expire(it, Unit::PXAT)),
    ("PERSIST", Keys::First, persist),
    ("TYPE", Keys::Read, type_of),
    ("INCR", Keys::First, |it| counters::step(it, 1)),
    ("DECR", Keys::First, |it| counters::step(it, -1)),
    ("INCRBY", Keys::First, |it| counters::step_by(it, 1)),
    ("DECRBY", Keys::First, |it| counters::step_by(it, -1)),
    ("INCRBYFLOAT", Keys::First, counters::step_by_float),
    ("HSET HMSET", Keys::First, members::hset),
    ("HSETNX", Keys::First, members::hsetnx),
    ("HINCRBY", Keys::First, members::hincrby),
    ("HINCRBYFLOAT", Keys::First, |it| members::add_float(it, "hash", Shows::Value)),
    ("HDEL", Keys::First, |it| members::remove(it, "hash")),
    ("HGET HMGET", Keys::Read, |it| members::look_up(it, "hash", Shows::Value)),
    ("HEXISTS", Keys::Read, |it| members::look_up(it, "hash", Shows::Presence)),
    ("HGETALL", Keys::Read, |it| members::list_all(it, "hash", Shows::Value)),
    ("HKEYS", Keys::Read, |it| members::list_all(it, "hash", Shows::Presence)),
    ("HLEN", Keys::Read, |it| length(it, "hash")),
    ("SADD", Keys::First, members::sadd),
    ("SREM", Keys::First, |it| members::remove(it, "set")),
    ("SPOP", Keys::First, |it| members::pop(it, "set", Shows::Presence)),
    ("SISMEMBER SMISMEMBER", Keys::Read, |it| members::look_up(it, "set", Shows::Presence)),
    ("SMEMBERS", Keys::Read, |it| members::list_all(it, "set", Shows::Presence)),
    ("SCARD", Keys::Read, |it| length(it, "set")),
    ("ZADD", Keys::First, members::zadd),
    ("ZINCRBY", Keys::First, |it| members::add_float(it, "zset", Shows::Score)),
    ("ZREM", Keys::First, |it| members::remove(it, "zset")),
    ("ZPOPMAX ZPOPMIN", Keys::First, |it| members::pop(it, "zset", Shows::Score)),
    ("ZREMRANGEBYLEX ZREMRANGEBYRANK ZREMRANGEBYSCORE", Keys::First, |it| remove_some(it, "zset")),
    ("ZSCORE ZMSCORE", Keys::Read, |it| members::look_up(it, "zset", Shows::Score)),
    ("ZRANGE ZREVRANGE", Keys::Read, members::zrange),
    ("ZCARD", Keys::Read, |it| length(it, "zset")),
    ("LPUSH LPUSHX", Keys::First, |it| sequences::push(it, End::First)),
    ("RPUSH RPUSHX", Keys::First, |it| sequences::push(it, End::Last)),
    ("LPOP", Keys::First, |it| sequences::pop(it, End::First)),
    ("RPOP", Keys::First, |it| sequences::pop(it, End::Last)),
    ("BLPOP", Keys::AllButLast, |it| sequences::blocking_pop(it, End::First)),
    ("BRPOP", Keys::AllButLast, |it| sequences::blocking_pop(it, End::Last)),
    ("LMOVE BLMOVE", Keys::FirstTwo, sequences::lmove),
    ("RPOPLPUSH BRPOPLPUSH", Keys::FirstTwo, |it| sequences::transfer(it, End::Last, End::First)),
    ("LTRIM", Keys::First, sequences::ltrim),
    ("LREM", Keys::First, |it| remove_some(it, "list")),
    ("LRANGE", Keys::Read, sequences::lrange),
    ("LINDEX", Keys::Read, sequences::lindex),
    ("LLEN", Keys::Read, |it| length(it, "list")),
    ("XADD", Keys::First, sequences::xadd),
    ("XDEL XTRIM", Keys::First, |it| remove_some(it, "stream")),
    ("XRANGE", Keys::Read, |it| sequences::xrange(it, End::First)),
    ("XREVRANGE", Keys::Read, |it| sequences::xrange(it, End::Last)),
    ("XINFO", Keys::Read, sequences::xinfo),
    ("XLEN", Keys::Read, |it| length(it, "stream")),
    ("EVAL", Keys::Script(Given::Text), UNMODELLED),
    ("EVALSHA", Keys::Script(Given::Sha), lock_script),
    ("FCALL", Keys::Script(Given::Name), UNMODELLED),
    ("SCRIPT EVAL_RO", Keys::LoadsScript, UNMODELLED),
    (HARMLESS, Keys::None, UNMODELLED),
    (OTHER_READS, Keys::Read, UNMODELLED),
    (CHANGE_FIRST, Keys::First, UNMODELLED),
    ("RENAME RENAMENX SMOVE", Keys::FirstTwo, UNMODELLED),
    ("BZPOPMAX BZPOPMIN", Keys::AllButLast, UNMODELLED),
    ("PFCOUNT", Keys::All, UNMODELLED),
    ("BITOP XGROUP", Keys::Second, UNMODELLED),
    ("JSON.MSET", Keys::EveryNth(3), UNMODELLED),
    ("LMPOP ZMPOP", Keys::Counted(0), UNMODELLED),
    ("BLMPOP BZMPOP", Keys::Counted(1), UNMODELLED),
    ("MSETEX", Keys::CountedPairs, UNMODELLED),
    ("SORT GEORADIUS GEORADIUSBYMEMBER", Keys::Stored, UNMODELLED),
    ("COPY", Keys::Copied, UNMODELLED),
    ("MOVE", Keys::Moved, UNMODELLED),
    ("FLUSHDB", Keys::Database, UNMODELLED),
    ("FLUSHALL", Keys::Server, UNMODELLED),
    ("SWAPDB", Keys::Swapped, UNMODELLED),
    ("FT.DROP FT.DROPINDEX MIGRATE SFLUSH", Keys::Any, UNMODELLED),
];

static BY_NAME: LazyLock<HashMap<&[u8], (Keys, Model)>> = LazyLock::new(|| {
    let rows = COMMANDS.iter();
    rows.flat_map(|&(names, keys, model)| names.split(' ').map(move |name| (name.as_bytes(), (keys, model)))).collect()
});

/// What a command does to the data. The default is that it may change any key.
#[derive(Default)]
pub struct Work {
    /// `None` if it may change any key of any server.
    pub steps: Option<Vec<Step>>,
    pub flushes: Vec<Flush>,
    /// The server may not know it either. A command's steps are then a guess, and may hold a mistyped password.
    pub is_unknown: bool,
    /// A replica would refuse it.
    pub needs_primary: bool,
    /// What it is counted as, if it is not modelled.
    pub left_out: Option<&'static str>,
}

impl Work {
    /// Writes that are not modelled.
    pub fn changes<'a>(keys: impl IntoIterator<Item = &'a Word>) -> Work {
        let steps: Vec<Step> = distinct(keys).take(MAX_KEYS + 1).map(|key| Step::change(key_text(key))).collect();
        Work { steps: Some(steps).filter(|steps| steps.len() <= MAX_KEYS), ..Work::default() }
    }

    fn nothing(left_out: Option<&'static str>) -> Work {
        Work { left_out, ..Work::changes([]) }
    }
}

/// `name` is in capitals. With `is_clipped`, there were more arguments.
pub fn work(name: &[u8], arguments: Arguments, is_clipped: bool, scripts: &mut Scripts) -> Work {
    let Some(&(keys, model)) = BY_NAME.get(name) else {
        return Work {
            is_unknown: true,
            ..unmodelled(Keys::guess(name, arguments.words), arguments.words, is_clipped, scripts)
        };
    };
    let work = match Some(arguments).filter(|_| !is_clipped).and_then(model).filter(|steps| steps.len() <= MAX_KEYS) {
        None => unmodelled(keys, arguments.words, is_clipped, scripts),
        steps => Work { steps, ..Work::default() },
    };
    let writes = work.steps.iter().flatten().any(Step::is_write) || !work.flushes.is_empty();
    Work { needs_primary: writes && !matches!(keys, Keys::Script(_)), ..work }
}

/// Which arguments a script's call of this command may change. Gives nothing if it is not known.
pub fn keys_of(name: &[u8]) -> Option<Keys> {
    BY_NAME.get(name).map(|(keys, _)| *keys).or(name.contains(&b'.').then_some(Keys::First))
}

fn unmodelled(keys: Keys, words: &[Word], is_clipped: bool, scripts: &mut Scripts) -> Work {
    let flush = |flushes| Work { flushes, ..Work::changes([]) };
    let numbered = |database: &Word| database.number().map(Databases::Numbered);
    let work = match (keys, words) {
        (Keys::None, _) => Some(Work::nothing(None)),
        (Keys::Read, _) => Some(Work::nothing(Some("reads that are not modelled"))),
        (Keys::LoadsScript, _) => {
            match words {
                [action, script] if action.is("LOAD") => _ = scripts.learn(script),
                [script, count, ..] if count.number().is_some() => _ = scripts.learn(script),
                _ => {}
            }
            Some(Work::nothing(None))
        }
        _ if is_clipped && keys != Keys::First => None,
        (Keys::Script(given), _) => scripts.run(given, words),
        (Keys::Database, _) => Some(flush(vec![Flush::deleting(Databases::Own)])),
        (Keys::Server, _) => Some(flush(vec![Flush::deleting(Databases::All)])),
        (Keys::Swapped, [_, _]) => {
            words.iter().map(|it| numbered(it).map(Flush::changing)).collect::<Option<_>>().map(flush)
        }
        (Keys::Moved, [key, database]) => numbered(database)
            .map(|to| Work { flushes: vec![Flush::of_prefix(to, key.head())], ..Work::changes([key]) }),
        (Keys::Copied, [_, target, options @ ..]) if options.iter().any(|option| option.is("DB")) => {
            Some(flush(vec![Flush::of_prefix(Databases::All, target.head())]))
        }
        _ => keys
            .of(words)
            .map(|keys| Work { left_out: Some("the effects of writes that are not modelled"), ..Work::changes(keys) }),
    };
    work.unwrap_or_default()
}

impl Keys {
    /// For a command that is not in the table. It may be a module's, a new one, or one that the server has renamed.
    fn guess(name: &[u8], words: &[Word]) -> Keys {
        match words {
            // These are the forms of a flush.
            [] => Keys::Any,
            [mode] if mode.is("ASYNC") || mode.is("SYNC") => Keys::Any,
            _ if name.contains(&b'.') => Keys::First,
            // Its arguments must not be shown as keys.
            _ if words.iter().any(|word| BEFORE_PASSWORDS.split(' ').any(|option| word.is(option))) => Keys::Any,
            _ => Keys::All,
        }
    }

    /// Gives nothing if they may be any.
    fn of(self, words: &[Word]) -> Option<Vec<&Word>> {
        let part = |skip, take| Some(words.iter().skip(skip).take(take).collect::<Vec<_>>());
        let counted =
            |at: usize| part(at + 1, words.get(at)?.number()?.try_into().ok()?).filter(|keys| !keys.is_empty());
        match self {
            Keys::First => part(0, 1),
            Keys::FirstTwo | Keys::Copied => part(0, 2),
            Keys::Second => part(1, 1),
            Keys::All => part(0, words.len()),
            Keys::AllButLast => part(0, words.len().saturating_sub(1)),
            Keys::EveryNth(nth) => Some(words.iter().step_by(nth).collect()),
            Keys::Counted(at) => counted(at),
            Keys::CountedPairs => {
                let count = words.first()?.number()?.try_into().ok()?;
                Some(words.iter().skip(1).step_by(2).take(count).collect())
            }
            Keys::Stored => {
                let pairs = words.iter().zip(words.iter().skip(1));
                Some(
                    pairs
                        .filter(|(option, _)| option.is("STORE") || option.is("STOREDIST"))
                        .map(|(_, key)| key)
                        .collect(),
                )
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_command_has_two_rows() {
        assert_eq!(BY_NAME.len(), COMMANDS.iter().map(|(names, ..)| names.split(' ').count()).sum::<usize>());
    }
}
