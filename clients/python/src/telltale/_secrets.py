"""Knows a secret by the name of its field or its class."""

from __future__ import annotations

import functools
import re

from . import _fields

_MAX_NAME = 100
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ANYWHERE = re.compile(
    "secret(?!ar)|passw|passphrase|passcode|token(?!i[sz])|credential|authorization|cookie|bearer|connectionstring"
    "|(?:private|priv|api|access|signing|encryption|master|session|ssh|tls|ssl)key"
)
# These are also parts of harmless words, such as "author".
_WHOLE_WORDS = frozenset(("auth", "cred", "creds", "dsn", "jwt", "otp", "pass", "pw", "pwd"))


def is_name(name: str) -> bool:
    return _is_short_name(name[-_MAX_NAME:])


@_fields.per_class
def is_class(kind: type) -> bool:
    return any(is_name(base.__name__) for base in kind.__mro__)


@functools.lru_cache(maxsize=4096)
def _is_short_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    return bool(_ANYWHERE.search("".join(words))) or not _WHOLE_WORDS.isdisjoint(words)
