"""An object that stands in for another."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

_NOT_FORWARDED = {
    f"__{name}__"
    for name in "class class_getitem del getattr getattribute init init_subclass new set_name subclasshook".split()
}


class Proxy:
    __slots__ = ("__weakref__", "state")

    def __getattribute__(self, name: str) -> Any:
        # `__class__` comes this way too, which is what satisfies isinstance.
        target, intercept = _state(self)
        return intercept(name, getattr(target, name))


def proxy(target: object, intercept: Callable[[str, Any], Any]) -> Any:
    """`intercept` is given each attribute that is read, special methods included, and returns what to use."""
    kind: Any = type(target)
    stand_in = _class_for(kind)()
    object.__setattr__(stand_in, "state", (target, intercept))
    return stand_in


def target_of(stand_in: object) -> object:
    return _state(stand_in)[0]


def _state(stand_in: object) -> Any:
    return object.__getattribute__(stand_in, "state")


@functools.lru_cache(maxsize=256)
def _class_for(kind: type) -> type:
    """Python looks special methods up on the class, which must have just those of the target's."""
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        for name, member in vars(base).items():
            if name.startswith("__") and name.endswith("__") and name not in _NOT_FORWARDED:
                if callable(member) or hasattr(member, "__get__") and not hasattr(member, "__set__"):
                    members[name] = _forward(name)
                elif member is None:
                    members[name] = None
    return type(kind.__name__, (Proxy,), {**members, "__slots__": ()})


def _forward(name: str) -> Callable[..., Any]:
    keeps_proxy = name == "__enter__" or name.startswith("__i")

    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        target, intercept = _state(self)
        if name != "__setattr__":
            args = tuple(_state(arg)[0] if issubclass(type(arg), Proxy) else arg for arg in args)
        result = intercept(name, getattr(target, name))(*args, **kwargs)
        # After `with client as c`, calls on `c` must still be seen.
        return self if keeps_proxy and result is target else result

    async def enter(self: object) -> Any:
        result = await method(self)
        return self if result is _state(self)[0] else result

    return enter if name == "__aenter__" else method
