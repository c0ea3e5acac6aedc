"""What a Lua script can write, from its text. Whatever is not understood may write anything.

`crates/wire/src/redis/lua/` does the same, and both are held to `bundles/tests/redis_scripts.txt`.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import NamedTuple, Union

import telltale_redis_keys
from telltale_redis_tokens import Tokens

# A literal, or an entry of KEYS or ARGV, counted from 0.
Part = Union[bytes, tuple[str, int]]


class Key(NamedTuple):
    """Its parts, joined; or, unless it `is_whole`, any key that begins with them."""

    parts: tuple[Part, ...]
    is_whole: bool


# Any one of KEYS.
DECLARED = Key((), True)
ANY_KEY = Key((), False)

# A script with more may write any key.
_MAX_KEYS = 16
_MAX_PARTS = 4
_MAX_LITERAL_BYTES = 128
# With these a script can call Redis, or change what an operator does, out of sight.
_REFLECTION = "_G getfenv setfenv load loadstring getmetatable setmetatable newproxy debug"
_WRITE_ANY_KEY = {*telltale_redis_keys.COUNTED, *telltale_redis_keys.STORING, "MSETEX", "FLUSHDB"}


def written_keys(script: bytes) -> list[Key] | None:
    """The keys that a script can write in its database. Gives None if it may write in any database."""
    if script.startswith(b"#!"):
        first_line, _, script = script.partition(b"\n")
        if b"no-writes" in first_line.replace(b"=", b" ").replace(b",", b" ").split(b" "):
            return []
    try:
        tokens = Tokens(script)
        variables = _Variables(tokens)
        written = dict.fromkeys(key for opener in _calls(tokens) for key in _keys_of_call(tokens, variables, opener))
    except ValueError:
        return None
    return [ANY_KEY] if len(written) > _MAX_KEYS or ANY_KEY in written else list(written)


def _calls(tokens: Tokens) -> Iterator[int]:
    """The opening bracket of each call to Redis."""
    aliases = set()
    for at in filter(tokens.variable, range(len(tokens))):
        is_api = tokens.has(at, "redis server")
        if tokens.has(at, _REFLECTION) or is_api and not tokens.has(at + 1, "."):
            raise ValueError("there may be other calls")
        if not (tokens.has(at + 2, "call pcall") if is_api else tokens.variable(at) in aliases):
            continue
        after = at + (3 if is_api else 1)
        if tokens.has(after, "("):
            yield after
        elif tokens.has(at - 1, "=") and tokens.has(at - 3, "local") and tokens.end_of_expressions(at) == after:
            aliases.add(tokens.variable(at - 2))
        else:
            raise ValueError("there may be other calls")


def _keys_of_call(tokens: Tokens, variables: _Variables, opener: int) -> list[Key]:
    closer = tokens.partner(opener)
    first, *arguments = tokens.split(range(opener + 1, closer), ",")
    name = (len(first) == 1 and tokens.literal(first.start) or b"").upper().decode("latin-1")
    if name != "SELECT" and (name in telltale_redis_keys.HARMLESS or name in telltale_redis_keys.READS):
        return []
    if name in _WRITE_ANY_KEY:
        return [ANY_KEY]
    places = telltale_redis_keys.places(name)
    if not places:
        raise ValueError("the command may write in any database")
    end = None if places.stop == -1 else places.stop
    keys = arguments[places.start : end : places.step]
    # A call at the end may give several values.
    if tokens.has(closer - 1, ") ...") and (end is None or len(arguments) <= end):
        keys += arguments[-1:]
    return [variables.key(expression) for expression in keys]


class _Variables:
    """Which key an expression names. Scopes are not followed, so a variable counts only if all of its name agree."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._keys: dict[str, Key] = {}
        bindings = [(tokens.variable(at), value) for at, value in _bindings(tokens) if tokens.variable(at)]
        counts = collections.Counter(name for name, _ in bindings)
        # The tables that the script leaves as they were given.
        self._intact = {
            table
            for table in ("KEYS", "ARGV")
            if not any(counts[name] for name in (table, "unpack", "ipairs", "pairs"))
            and all(_only_reads(tokens, at) for at in range(len(tokens)) if tokens.variable(at) == table)
        }
        # Only a variable that is bound once can be a part of another.
        repeated: dict[str, Key] = {}
        for name, value in bindings:
            key = self.key(value) if isinstance(value, range) else value if "KEYS" in self._intact else ANY_KEY
            known = self._keys if counts[name] == 1 else repeated
            if known.setdefault(name, key) != key:
                known[name] = ANY_KEY
        self._keys.update(repeated)

    def key(self, expression: range) -> Key:
        if any(self._tokens.has(at, "and or") for at in self._tokens.outermost(expression)):
            return ANY_KEY
        operands = [self._operand(operand) for operand in self._tokens.split(expression, "..")]
        if len(operands) == 1:
            return operands[0]
        parts: tuple[Part, ...] = ()
        for operand in operands:
            parts += operand.parts
            if not operand.is_whole or operand == DECLARED or len(parts) > _MAX_PARTS:
                return Key(parts[:_MAX_PARTS], False)
        return Key(parts, True)

    def _operand(self, operand: range) -> Key:
        tokens, at = self._tokens, operand.start
        name, literal = tokens.variable(at), tokens.literal(at)
        if len(operand) == 1:
            is_short = literal is not None and len(literal) <= _MAX_LITERAL_BYTES
            return Key((literal or b"",), True) if is_short else self._keys.get(name, ANY_KEY)
        if not operand or tokens.partner(at + 1) != operand[-1]:
            return ANY_KEY
        if name in self._intact and tokens.has(at + 1, "["):
            if len(operand) == 4 and (index := tokens.number(at + 2)) is not None:
                return Key(((name, index - 1),), True) if index else ANY_KEY
            return DECLARED if name == "KEYS" else ANY_KEY
        unpacks_keys = name == "unpack" and tokens.has(at + 1, "(") and tokens.has(at + 2, "KEYS")
        return DECLARED if unpacks_keys and tokens.has(at + 3, ") ,") and "KEYS" in self._intact else ANY_KEY


def _only_reads(tokens: Tokens, at: int) -> bool:
    """Whether this use of a table cannot hand it to code that changes it."""
    function = tokens.variable(at - 2) if tokens.has(at - 1, "(") else ""
    is_looped_over = function in ("ipairs", "pairs") and tokens.has(at - 3, "in")
    return tokens.has(at + 1, "[") or tokens.has(at - 1, "#") or function == "unpack" or is_looped_over


def _bindings(tokens: Tokens) -> Iterator[tuple[int, range | Key]]:
    """Each place where a variable, or an entry of it, is given a value; with a local's expression, or else its key."""
    parameters_end = 0
    for at in range(len(tokens)):
        if tokens.has(at, "function") and at >= parameters_end:
            # Its name, if it has one, and its parameters.
            parameters_end = next((end for end in range(at, len(tokens)) if tokens.has(end, ")")), len(tokens))
            yield from ((name, ANY_KEY) for name in range(at, parameters_end))
        elif tokens.has(at, "= in") and tokens.is_in_block(at):
            targets, end = _targets_before(tokens, at), tokens.end_of_expressions(at + 1)
            values = tokens.split(range(at + 1, end), ",") if targets and tokens.has(targets[0] - 1, "local") else []
            is_loop = tokens.has(at, "in") and end == at + 5 and tokens.has(at + 1, "ipairs pairs")
            for place, target in enumerate(targets):
                is_each_key = is_loop and place == 1 and tokens.has(at + 3, "KEYS")
                yield target, values[place] if place < len(values) else DECLARED if is_each_key else ANY_KEY


def _targets_before(tokens: Tokens, at: int) -> list[int]:
    """The variable that each target of an assignment begins with."""
    targets = []
    while at:
        at = min(tokens.partner(at - 1), at - 1)
        if tokens.variable(at):
            targets.append(at)
            if not tokens.has(at - 1, ","):
                break
        elif tokens.is_mark(at) and not tokens.has(at, "( [ { . : ,"):
            break
    return targets[::-1]
