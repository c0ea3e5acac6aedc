"""Each modelled command on counters and collections, in each of its forms, with random arguments."""

KINDS = ("counter", "hash", "set", "zset", "list", "stream")
_FORMS = {
    "counter": """INCR K; INCRBY K N; DECR K; DECRBY K N; GET K; SET K N; SET K 0 NX PX T; SET K N KEEPTTL""",
    "hash": """HSET K M N; HSET K M N M N; HMSET K M N; HSETNX K M N; HINCRBY K M N; HINCRBYFLOAT K f 0.5; HDEL K M;
        HDEL K M M f; HGET K M; HMGET K M M; HEXISTS K M; HGETALL K; HKEYS K; HLEN K""",
    "set": """SADD K M; SADD K M M; SREM K M; SREM K M M; SPOP K; SPOP K 2; SISMEMBER K M; SMISMEMBER K M M;
        SMEMBERS K; SCARD K; SMOVE K O M""",
    "zset": """ZADD K N M; ZADD K 0.1 M -0 M; ZADD K GT N M; ZADD K XX N M; ZADD K CH N M; ZINCRBY K 0.1 M; ZREM K M;
        ZPOPMIN K; ZPOPMAX K 2; ZREMRANGEBYSCORE K 0 N; ZSCORE K M; ZMSCORE K M M; ZRANGE K 0 -1 WITHSCORES;
        ZREVRANGE K 0 1; ZRANGE K -2 -1 REV; ZRANGE K 1 1 WITHSCORES; ZCARD K""",
    "list": """RPUSH K M; RPUSH K M M; LPUSH K M M; LPUSHX K M; LPOP K; RPOP K 2; BLPOP K O 0.001; LMOVE K O LEFT RIGHT;
        RPOPLPUSH K O; RPOPLPUSH K K; LTRIM K 0 2; LTRIM K -3 -1; LTRIM K 1 -1; LREM K 1 M; LRANGE K 0 -1;
        LRANGE K 0 1; LRANGE K -2 -1; LINDEX K 0; LINDEX K -1; LLEN K""",
    "stream": """XADD K * f M; XADD K * f M; XADD K MAXLEN 3 * f M; XADD K MAXLEN ~ 1 LIMIT 9 * f M; XTRIM K MAXLEN N;
        XADD K NOMKSTREAM * f M; XDEL K 1-1; XLEN K; XRANGE K - +; XRANGE K - + COUNT 2; XREVRANGE K + - COUNT 1;
        XINFO STREAM K""",
    "any": """EXISTS K; TYPE K; PTTL K; PEXPIRE K T; PEXPIRE K T; PERSIST K; DEL K""",
    "fields": """HPEXPIRE K T FIELDS 1 M; HPEXPIRE K 1 FIELDS 2 M M""",
}


def forms(kind):
    return [form.split() for form in _FORMS[kind].split(";")]


def fill(form, key, other, choices):
    """K is the key and O another of its kind; M is a member, N a small number, and T a TTL."""
    pools = {"K": [key], "O": [other], "M": "abcdef", "N": range(4), "T": (5, 50, 3000, 60_000)}
    return [choices.choice(pools[word]) if word in pools else word for word in form]


def pick(kind, key, other, choices, *, field_ttls=False):
    chance = choices.random()
    among = "any" if chance < 0.15 else "fields" if chance < 0.2 and kind == "hash" and field_ttls else kind
    return fill(choices.choice(forms(among)), key, other, choices)


def send(client, command):
    """The client's callbacks expect options that only its own methods give. It has none for a name in bytes."""
    return client.execute_command(command[0].encode(), *command[1:])
