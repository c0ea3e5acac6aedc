//! The table of commands. To model another, write its steps, as `strings.rs` does, and give it a row in `COMMANDS`.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::expiry::{Unit, expire, persist, time_left};
use super::resp::Word;
use super::steps::{Arguments, Step, distinct, key_text};
use super::strings::{count, get, getex, lock_script, mget, mset, set, set_expiring, set_with};

/// A command with more is a gap, if it writes.
const MAX_KEYS: usize = 4096;

/// Which arguments are the keys that a command may change.
#[derive(Clone, Copy, PartialEq)]
enum Keys {
    None,
    First,
    FirstTwo,
    Second,
    All,
    AllButLast,
    EveryNth(usize),
    /// Their count is at this index, and they follow it.
    Counted(usize),
    /// As for `EVAL`. A script that names no key may change any.
    Script,
    /// Those after `STORE` or `STOREDIST`.
    Stored,
    /// As for `COPY`, which can reach another database.
    Copied,
    /// Keys that it does not name.
    Any,
}

/// Gives nothing for a form that it does not model. The command is then a `change` of its keys.
type Model = fn(Arguments) -> Option<Vec<Step>>;

const UNMODELLED: Model = |_| None;

/// These neither change a string or a TTL, nor make or remove a key.
const HARMLESS: &str = "\
    ACL ASKING AUTH BGREWRITEAOF BGSAVE BITCOUNT BITFIELD_RO BITPOS CLIENT CLUSTER COMMAND CONFIG DBSIZE DEBUG DIGEST \
    DISCARD DUMP ECHO EVALSHA_RO EVAL_RO EXEC EXPIRETIME FAILOVER FCALL_RO FUNCTION GEODIST GEOHASH GEOPOS \
    GEORADIUSBYMEMBER_RO GEORADIUS_RO GEOSEARCH GETBIT GETRANGE HELLO HEXISTS HEXPIRETIME HGET HGETALL HKEYS HLEN HMGET \
    HPEXPIRETIME HPTTL HRANDFIELD HSCAN HSTRLEN HTTL HVALS INFO KEYS LASTSAVE LATENCY LCS LINDEX LLEN LOLWUT LPOS LRANGE \
    MEMORY MODULE MONITOR MULTI OBJECT PEXPIRETIME PING PSUBSCRIBE PSYNC PUBLISH PUBSUB PUNSUBSCRIBE QUIT RANDOMKEY \
    READONLY READWRITE REPLCONF REPLICAOF RESET ROLE SAVE SCAN SCARD SCRIPT SDIFF SELECT SENTINEL SHUTDOWN SINTER \
    SINTERCARD SISMEMBER SLAVEOF SLOWLOG SMEMBERS SMISMEMBER SORT_RO SPUBLISH SRANDMEMBER SSCAN SSUBSCRIBE STRLEN \
    SUBSCRIBE SUBSTR SUNION SUNSUBSCRIBE SYNC TIME TOUCH TYPE UNSUBSCRIBE UNWATCH WAIT WAITAOF WATCH XACK XAUTOCLAIM \
    XCLAIM XDEL XINFO XLEN XPENDING XRANGE XREAD XREADGROUP XREVRANGE XTRIM ZCARD ZCOUNT ZDIFF ZINTER ZINTERCARD \
    ZLEXCOUNT ZMSCORE ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE \
    ZREVRANK ZSCAN ZSCORE ZUNION";

const CHANGE_FIRST: &str = "\
    APPEND BITFIELD DECR DECRBY DELEX GEOADD GEOSEARCHSTORE HDEL HEXPIRE HEXPIREAT HGETDEL HGETEX HINCRBY HINCRBYFLOAT \
    HMSET HPERSIST HPEXPIRE HPEXPIREAT HSET HSETEX HSETNX INCR INCRBY INCRBYFLOAT LINSERT LPOP LPUSH LPUSHX LREM LSET \
    LTRIM PFADD PFMERGE RESTORE RPOP RPUSH RPUSHX SADD SDIFFSTORE SETBIT SETRANGE SINTERSTORE SPOP SREM SUNIONSTORE XADD \
    ZADD ZDIFFSTORE ZINCRBY ZINTERSTORE ZPOPMAX ZPOPMIN ZRANGESTORE ZREM ZREMRANGEBYLEX ZREMRANGEBYRANK \
    ZREMRANGEBYSCORE ZUNIONSTORE";

const COMMANDS: &[(&str, Keys, Model)] = &[
    ("GET", Keys::None, |it| get(it, "get")),
    ("MGET", Keys::None, mget),
    ("EXISTS", Keys::None, |it| count(it, "exists")),
    ("TTL", Keys::None, |it| time_left(it, Unit::EX)),
    ("PTTL", Keys::None, |it| time_left(it, Unit::PX)),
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
    ("EVALSHA", Keys::Script, lock_script),
    ("EVAL FCALL", Keys::Script, UNMODELLED),
    (HARMLESS, Keys::None, UNMODELLED),
    (CHANGE_FIRST, Keys::First, UNMODELLED),
    ("BLMOVE BRPOPLPUSH LMOVE RENAME RENAMENX RPOPLPUSH SMOVE", Keys::FirstTwo, UNMODELLED),
    ("BLPOP BRPOP BZPOPMAX BZPOPMIN", Keys::AllButLast, UNMODELLED),
    ("BITOP XGROUP", Keys::Second, UNMODELLED),
    ("JSON.MSET", Keys::EveryNth(3), UNMODELLED),
    ("LMPOP ZMPOP", Keys::Counted(0), UNMODELLED),
    ("BLMPOP BZMPOP", Keys::Counted(1), UNMODELLED),
    ("SORT GEORADIUS GEORADIUSBYMEMBER", Keys::Stored, UNMODELLED),
    ("COPY", Keys::Copied, UNMODELLED),
    ("FLUSHALL FLUSHDB FT.DROP FT.DROPINDEX MIGRATE MOVE SWAPDB", Keys::Any, UNMODELLED),
];

static BY_NAME: LazyLock<HashMap<&[u8], (Keys, Model)>> = LazyLock::new(|| {
    let rows = COMMANDS.iter();
    rows.flat_map(|&(names, keys, model)| names.split(' ').map(move |name| (name.as_bytes(), (keys, model)))).collect()
});

/// What a command does to the data.
pub struct Work {
    /// `None` if it may change keys that it does not name.
    pub steps: Option<Vec<Step>>,
    /// It is not in the table, so its steps are a guess. They may hold a mistyped password.
    pub is_unknown: bool,
    /// A replica would refuse it.
    pub needs_primary: bool,
}

/// `name` is in capitals. With `is_clipped`, there were more arguments.
pub fn work(name: &[u8], arguments: Arguments, is_clipped: bool) -> Work {
    let row = BY_NAME.get(name).copied();
    // A module's command takes its key first. Of any other, each argument may be a key, and it may be a renamed flush.
    let guess = || match arguments.words {
        [] => Keys::Any,
        _ if name.contains(&b'.') => Keys::First,
        _ => Keys::All,
    };
    let (keys, model) = row.unwrap_or_else(|| (guess(), UNMODELLED));
    let steps = if is_clipped && !matches!(keys, Keys::None | Keys::First) {
        None
    } else {
        let changes = || Some(distinct(keys.of(arguments.words)?).map(|key| Step::change(key_text(key))).collect());
        Some(arguments).filter(|_| !is_clipped).and_then(model).or_else(changes)
    };
    let steps = match steps {
        Some(steps) if steps.len() > MAX_KEYS => (keys == Keys::None).then(Vec::new),
        steps => steps,
    };
    let writes = steps.as_ref().is_some_and(|steps| steps.iter().any(Step::is_write));
    Work { steps, is_unknown: row.is_none(), needs_primary: writes && row.is_some() && keys != Keys::Script }
}

impl Keys {
    /// Gives nothing if they may be any.
    fn of(self, words: &[Word]) -> Option<Vec<&Word>> {
        let part = |skip, take| Some(words.iter().skip(skip).take(take).collect::<Vec<_>>());
        let counted =
            |at: usize| part(at + 1, words.get(at)?.number()?.try_into().ok()?).filter(|keys| !keys.is_empty());
        match self {
            Keys::None => part(0, 0),
            Keys::First => part(0, 1),
            Keys::Copied if words.iter().skip(2).any(|word| word.is("DB")) => None,
            Keys::FirstTwo | Keys::Copied => part(0, 2),
            Keys::Second => part(1, 1),
            Keys::All => part(0, words.len()),
            Keys::AllButLast => part(0, words.len().saturating_sub(1)),
            Keys::EveryNth(nth) => Some(words.iter().step_by(nth).collect()),
            Keys::Counted(at) => counted(at),
            Keys::Script => counted(1),
            Keys::Stored => {
                let pairs = words.iter().zip(words.iter().skip(1));
                Some(
                    pairs
                        .filter(|(option, _)| option.is("STORE") || option.is("STOREDIST"))
                        .map(|(_, key)| key)
                        .collect(),
                )
            }
            Keys::Any => None,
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
