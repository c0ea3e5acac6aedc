"""Python values as JSON, at a bounded cost. It calls no getter and no `repr`, which may raise, block or write."""

from __future__ import annotations

import base64
import collections
import collections.abc
import datetime
import decimal
import enum
import hashlib
import json
import math
import pathlib
import types
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from . import _fields, _proxy, _secrets

# The sidecar's limit, less room for the other fields.
MAX_BYTES = (1 << 20) - 8192
UNCAPTURED = "telltale.uncaptured"
_MAX_DEPTH = 100
# Text up to this length costs no more than a number.
_SHORT = 40
# What a field is sure to get, however much the fields before it took.
_FIELD_SHARE = 32
# A dict with more keys is a collection, like a list, and is captured whole or not at all.
_MAX_FIELDS = 64
_OBJECT_COST = 10
_SORTING_COST = 12
# Hashing text is this many times cheaper than sending it.
_DIGEST_DISCOUNT = 6
# hashlib lets go of the GIL for more.
_HASH_STEP = 2047
_dumps = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class Limits:
    # In units of what it costs to convert a number.
    room: int
    bytes_for_a_unit: int
    longest_text: int
    # For an object that is no dataclass. Its fields may lead to most of the application's memory.
    object_cost: int
    # A list or dict that holds itself is an error, which leaves a hole. Wrappers report a loss in that way.
    refuses_cycles: bool


# For whatever a wrapped method takes or returns.
CHEAP = Limits(room=700, bytes_for_a_unit=64, longest_text=16 << 10, object_cost=0, refuses_cycles=False)
# For the result of a call whose arguments took more than this has room for, so that the two together stay cheap.
SCANT = replace(CHEAP, room=200)
# For what the application chose to report.
WHOLE = Limits(room=MAX_BYTES // 2, bytes_for_a_unit=2, longest_text=MAX_BYTES, object_cost=500, refuses_cycles=True)


class Encoded(NamedTuple):
    json: bytes
    # All of the value was captured.
    is_whole: bool
    cost: int


class _NotCaptured(Exception):
    """The nearest field that is in no list is left out."""


class _Cycle(Exception):
    """The whole event is dropped."""


def encode(value: object, limits: Limits, max_bytes: int = MAX_BYTES) -> Encoded:
    """It raises only where `limits` refuses a cycle."""
    for attempt in (limits, CHEAP):
        converter = _Converter(attempt)
        data = _dumps(converter.field(value, 0)).encode()
        if len(data) <= max_bytes:
            return Encoded(data, not converter.uncaptured, attempt.room - converter.room)
    return Encoded(uncaptured(type(value)), False, CHEAP.room)


def snapshot(value: object, limits: Limits) -> object:
    """A copy that encodes as the value does now."""
    return _Converter(limits).field(value, 0)


def uncaptured(kind: type) -> bytes:
    return _dumps(_marker(kind)).encode()


def quoted(name: str) -> bytes:
    return _dumps(text(name)).encode()


def text(value: str) -> str:
    """Escapes lone surrogates, which UTF-8 cannot hold."""
    return str.encode(value, errors="backslashreplace").decode()


def is_data(kind: type) -> bool:
    """Whether it is one of the standard kinds of value, and no object with fields."""
    return _method_for(kind) is not _Converter.instance


def _marker(kind: type) -> dict[str, str]:
    return {UNCAPTURED: f"<{text(kind.__qualname__[:100])}>"}


class _Converter:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.room = limits.room
        self.digested_for_a_unit = _DIGEST_DISCOUNT * limits.bytes_for_a_unit
        self.uncaptured = 0
        self.digests = 0
        # Within a list, running out of room costs the whole list, and not each of its items' fields.
        self.lists = 0
        self.objects: set[int] = set()
        self.is_in_private_field = False

    def spend(self, cost: int) -> None:
        """Before the work, so that a huge value costs nothing."""
        if cost > self.room:
            raise _NotCaptured
        self.room -= cost

    def omit(self, kind: type) -> object:
        self.uncaptured += 1
        return _marker(kind)

    def field(self, value: object, depth: int) -> Any:
        try:
            return self.convert(value, depth)
        # The others come from a value that another thread changed, or that cannot be read.
        except (_NotCaptured, ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            self.lists = 0
            return self.omit(type(value))

    def convert(self, value: Any, depth: int) -> Any:
        # Not isinstance, which would wake a lazy object to ask for its class.
        kind = type(value)
        if kind is str:
            return value if len(value) <= _SHORT and value.isascii() else self.string(value, depth)
        # The sidecar would round a longer number, and different ones would compare equal.
        if kind is int and -0x8000_0000_0000_0000 <= value <= 0xFFFF_FFFF_FFFF_FFFF or value is None or kind is bool:
            return value
        if depth > _MAX_DEPTH:
            raise _Cycle if self.limits.refuses_cycles and not self.objects else _NotCaptured
        return _method_for(kind)(self, value, depth)

    def string(self, value: str, depth: int) -> object:
        length = str.__len__(value)
        if length <= self.limits.longest_text:
            if self.lists or length > _SHORT:
                self.spend(2 + self.size(value) // self.limits.bytes_for_a_unit)
            return text(value)
        self.spend(self.size(value) // self.digested_for_a_unit)
        data, digest = memoryview(str.encode(value, errors="backslashreplace")), hashlib.sha256()
        for start in range(0, len(data), _HASH_STEP):
            digest.update(data[start : start + _HASH_STEP])
        self.digests += 1
        return {"telltale.digest": digest.hexdigest()[:32]}

    def size(self, value: str) -> int:
        """What encoding it costs, where that is to be kept low."""
        return str.__len__(value) * (1 if str.isascii(value) or self.limits is WHOLE else 2)

    def binary(self, value: bytes, depth: int) -> object:
        self.spend((3 if self.lists else 0) + memoryview(value).nbytes // (4 * self.digested_for_a_unit))
        data = memoryview(value).tobytes()
        try:
            return self.convert(data.decode(), depth)
        except UnicodeDecodeError:
            self.spend(len(data) // self.digested_for_a_unit)
            return self.convert("base64:" + base64.b64encode(data).decode(), depth)

    def integer(self, value: int, depth: int) -> object:
        number = int.__int__(value)
        self.spend(1 + number.bit_length() // 64)
        return number if -(1 << 63) <= number < 1 << 64 else repr(number)

    def real(self, value: float, depth: int) -> object:
        self.spend(3 if self.lists else 0)
        number = float.__float__(value)
        return number if math.isfinite(number) else _dumps(number)

    def items(self, items: Iterable[object], cost: int, depth: int) -> list[object]:
        self.spend(cost + 4)
        self.lists += 1
        convert = self.convert
        plain = [convert(item, depth + 1) for item in items]
        self.lists -= 1
        return plain

    def sequence(self, value: Any, depth: int) -> object:
        base = _base_of(type(value))
        return self.items(base.__iter__(value), base.__len__(value), depth)

    def unordered(self, value: Any, depth: int) -> object:
        base = _base_of(type(value))
        items = self.exact(base.__iter__(value), base.__len__(value), depth)
        return sorted(items, key=lambda item: _dumps(_canonical(item)))

    def exact(self, items: Iterable[object], count: int, depth: int) -> list[object]:
        """A stand-in among a set's items or a dict's keys would give equal values different orders or keys."""
        before = self.uncaptured + self.digests
        plain = self.items(items, count * _SORTING_COST, depth)
        if self.uncaptured + self.digests != before:
            raise _NotCaptured
        return plain

    def mapping(self, value: Any, depth: int) -> object:
        base = _base_of(type(value))
        count = base.__len__(value)
        self.spend(2 * count + 2)
        plain = {}
        is_collection = count > _MAX_FIELDS
        self.lists += is_collection
        share = 0 if self.lists or not count else min(self.room // 2 // count, _FIELD_SHARE)
        self.room -= share * count
        convert = self.convert if self.lists else self.field
        for key, item in base.items(value):
            if type(key) is not str or len(key) > _SHORT or not key.isascii():
                key = self.key(key, depth)
            self.room += share
            plain[key] = self.member(key, item, convert, depth + 1) if self.objects else convert(item, depth + 1)
        self.lists -= is_collection
        # Two keys have the same text.
        if len(plain) != count:
            raise _NotCaptured
        return plain

    def member(self, name: str, value: object, convert: Callable[[object, int], object], depth: int) -> object:
        """A field of an object, or an item of a dict inside one."""
        if _secrets.is_name(name):
            return self.omit(type(value))
        if self.is_in_private_field or not name.startswith("_"):
            return convert(value, depth)
        self.is_in_private_field = True
        try:
            return convert(value, depth)
        finally:
            self.is_in_private_field = False

    def key(self, key: object, depth: int) -> str:
        if type(key) is int and key.bit_length() < 64:
            return repr(key)
        plain = _canonical(self.exact([key], 1, depth)[0])
        return plain if isinstance(plain, str) else _dumps(plain)

    def named_tuple(self, value: Any, depth: int) -> object:
        self.spend(3)
        return self.mapping(dict(zip(_field_names(type(value)), tuple.__iter__(value))), depth)

    def instance(self, value: object, depth: int) -> object:
        self.spend(_OBJECT_COST)
        layout = _fields.layout_of(type(value))
        if layout is None or id(value) in self.objects or _secrets.is_class(type(value)):
            return self.omit(type(value))
        # An object in a private field is bookkeeping, or leads to a connection and its settings.
        if self.is_in_private_field and not layout.is_standard_value:
            return self.omit(type(value))
        stored = layout.stored(value)
        self.spend(2 * len(stored) + (0 if layout.is_dataclass else self.limits.object_cost))
        fields = layout.fields(stored)
        if fields is None:
            return self.omit(type(value))
        self.objects.add(id(value))
        try:
            return self.mapping(fields, depth)
        finally:
            self.objects.discard(id(value))


_Method = Callable[[_Converter, Any, int], object]


def _by(simplify: Callable[[Any], object]) -> _Method:
    def method(converter: _Converter, value: object, depth: int) -> object:
        converter.spend(_OBJECT_COST)
        return converter.convert(simplify(value), depth + 1)

    return method


def _stored(name: str) -> _Method:
    return _by(lambda value: object.__getattribute__(value, "__dict__")[name])


def _opaque(converter: _Converter, value: object, depth: int) -> object:
    converter.spend(_OBJECT_COST)
    return converter.omit(type(value))


def _moment(value: datetime.datetime) -> str:
    if datetime.datetime.utcoffset(value) is not None:
        value = datetime.datetime.astimezone(value, datetime.timezone.utc)
    return datetime.datetime.isoformat(value)


def _decimal(value: decimal.Decimal) -> str:
    value = decimal.Decimal(value)
    exact = value.normalize(decimal.Context(prec=decimal.MAX_PREC)) if value else decimal.Decimal(0)
    return format(exact, "f" if abs(exact.adjusted()) < 100 else "e")


# The first that a class inherits from counts.
_METHODS: list[tuple[tuple[type, ...], _Method]] = [
    ((_proxy.Proxy,), _by(_proxy.target_of)),
    ((str,), _Converter.string),
    ((int,), _Converter.integer),
    ((float,), _Converter.real),
    ((dict, types.MappingProxyType), _Converter.mapping),
    ((list, tuple, collections.deque), _Converter.sequence),
    ((set, frozenset), _Converter.unordered),
    ((bytes, bytearray, memoryview), _Converter.binary),
    ((enum.Enum,), _stored("_value_")),
    ((datetime.datetime,), _by(_moment)),
    ((datetime.date,), _by(datetime.date.isoformat)),
    ((datetime.time,), _by(datetime.time.isoformat)),
    ((datetime.timedelta,), _by(datetime.timedelta.total_seconds)),
    ((decimal.Decimal,), _by(_decimal)),
    ((uuid.UUID,), _by(uuid.UUID.__str__)),
    ((pathlib.PurePath,), _by(pathlib.PurePath.__str__)),
    ((collections.UserDict, collections.UserList, collections.UserString), _stored("data")),
    # These equal a plain dict or set with the same items, which only their own code can list.
    ((collections.abc.Mapping, collections.abc.Set), _opaque),
]
_CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque, types.MappingProxyType)


@_fields.per_class
def _method_for(kind: type) -> _Method:
    found = (method for bases, method in _METHODS if any(base in kind.__mro__ for base in bases))
    method = _Converter.named_tuple if _field_names(kind) else next(found, _Converter.instance)
    # An enum's values are in the source, and a proxy only has its target's name.
    may_hold_secret = enum.Enum not in kind.__mro__ and _proxy.Proxy not in kind.__mro__
    return _opaque if method is not _Converter.instance and may_hold_secret and _secrets.is_class(kind) else method


@_fields.per_class
def _field_names(kind: type) -> tuple[str, ...]:
    names = _fields.members(kind).get("_fields") if tuple in kind.__mro__ else None
    return names if type(names) is tuple else ()


@_fields.per_class
def _base_of(kind: type) -> Any:
    """The built-in container whose methods to use, in place of any that a subclass has."""
    return next(base for base in kind.__mro__ if base in _CONTAINERS)


def _canonical(plain: object) -> object:
    """Values that are equal get the same JSON."""
    if isinstance(plain, list):
        return [_canonical(item) for item in plain]
    if isinstance(plain, dict):
        return {key: _canonical(plain[key]) for key in sorted(plain)}
    return int(plain) if isinstance(plain, float) and plain.is_integer() else plain
