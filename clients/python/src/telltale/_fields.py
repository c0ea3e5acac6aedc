"""An object's stored fields, read without running any code of its class."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_MAX_CLASSES = 1024
_HEAP_TYPE = 1 << 9
# An `__eq__` that uses one of these may compare any field.
_READ_ANY_FIELD = frozenset(("__dict__", "__slots__", "attrgetter", "getattr", "vars"))
_DICT_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)
# Stands for a field in which equal objects may differ.
DOUBTFUL = object()


def per_class(function: Callable[[type], T]) -> Callable[[type], T]:
    """Caches by `id`, since a class may have no hash. It keeps the class, so that the `id` is not used again."""
    known: dict[int, tuple[T, type]] = {}

    def cached(kind: type) -> T:
        found = known.get(id(kind))
        if found is None:
            if len(known) >= _MAX_CLASSES:
                known.clear()
            found = known[id(kind)] = function(kind), kind
        return found[0]

    return cached


def members(kind: type) -> dict[str, Any]:
    """A class's attributes, with those that it inherits."""
    return {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}


class Layout:
    """Where one class's objects keep their fields, and which of those make up their value."""

    def __init__(self, kind: type) -> None:
        self._members = members(kind)
        self.is_standard_value = str(kind.__module__) in ("fractions", "ipaddress")
        descriptor = self._members.get("__dict__")
        self._dict = descriptor if type(descriptor) in _DICT_DESCRIPTORS else None
        self._slots = {name: slot for name, slot in self._members.items() if type(slot) is types.MemberDescriptorType}
        self._slots.pop("__dict__", None)
        self.is_dataclass = "__dataclass_fields__" in self._members
        self._compared = _names_read_by_eq(self._members)
        declared = dataclasses.fields(kind) if self.is_dataclass else ()
        self._declared = [each.name for each in declared if each.compare or each.name in self._compared]

    def stored(self, value: object) -> dict[str, Any]:
        stored: dict[str, Any] = self._dict.__get__(value) if self._dict else {}
        if self._slots:
            stored = dict(stored)
            for name, slot in self._slots.items():
                try:
                    stored[name] = slot.__get__(value)
                except AttributeError:
                    continue
        return stored

    def fields(self, stored: dict[str, Any]) -> dict[str, Any] | None:
        """None if the object stores nothing that tells it from another."""
        if self.is_dataclass:
            declared = {name: stored[name] if name in stored else self._default(name) for name in self._declared}
            # An `__eq__` of the class's own may read more than the declared fields, or fewer.
            stored = declared | {name: value for name, value in stored.items() if name in self._compared}
        compared = None if self._compared.isdisjoint(stored) else self._compared
        fields = {}
        for name, value in stored.items():
            if type(name) is not str or name.startswith("__") or self._is_cache(name):
                continue
            if compared is not None and name not in compared:
                if not name.startswith("_"):
                    fields[name] = DOUBTFUL
            else:
                fields[name] = value
        return fields if fields or self.is_dataclass else None

    def _default(self, name: str) -> object:
        default = self._members.get(name, DOUBTFUL)
        return DOUBTFUL if "__get__" in members(type(default)) else default

    def _is_cache(self, name: str) -> bool:
        return name in self._members and "cached" in type(self._members[name]).__name__.lower()


@per_class
def layout_of(kind: type) -> Layout | None:
    """None for a class that keeps some of its state where only C code can read it."""
    for base in kind.__mro__:
        is_native = not base.__flags__ & _HEAP_TYPE or type(vars(base).get("__new__")) is types.BuiltinFunctionType
        if is_native and base.__basicsize__ > object.__basicsize__ and base is not types.SimpleNamespace:
            return None
    return Layout(kind)


def _names_read_by_eq(members: dict[str, Any]) -> frozenset[str]:
    """The attributes that `__eq__` names, itself or through methods and properties. Empty if that tells nothing."""
    names: set[str] = set()
    waiting = ["__eq__"]
    while waiting:
        member = members.get(waiting.pop())
        if type(member) is property:
            member = member.fget
        elif type(member) is functools.cached_property:
            member = member.func
        if type(member) is types.FunctionType:
            found = set(member.__code__.co_names) - names
            names |= found
            waiting += found
    return frozenset(() if names & _READ_ANY_FIELD else names)
