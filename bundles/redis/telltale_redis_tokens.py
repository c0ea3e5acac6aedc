"""Cuts Lua 5.1 into tokens, and pairs its brackets and blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator

_KEYWORDS = "and break do else elseif end for function if in local not or repeat return then until while".split()
_TOKEN = re.compile(
    r"""(?P<space> \s+ | --\[(?P<a>=*)\[.*?\](?P=a)\] | --(?!\[=*\[)[^\r\n]* )
    | (?P<text> \[(?P<b>=*)\[.*?\](?P=b)\] | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<number> \d[\w.]* )
    | (?P<name> \w+ )
    | (?P<mark> \.\.\.? | [=~<>]= | (?!\[=*\[|--|["'])[!-~] )""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)


class Tokens:
    """Text that is not Lua raises ValueError. Before the first token and after the last there are empty marks."""

    def __init__(self, script: bytes) -> None:
        self._tokens: list[tuple[str, str]] = []
        self._partners: dict[int, int] = {}
        self._in_brackets = set()
        text, position = script.decode("latin-1"), 0
        unclosed: list[int] = []
        while position < len(text):
            found = _TOKEN.match(text, position)
            if not found:
                raise ValueError("it is not Lua")
            position, at = found.end(), len(self._tokens)
            if found.lastgroup == "space":
                continue
            self._tokens.append(("mark" if found[0] in _KEYWORDS else str(found.lastgroup), found[0]))
            if unclosed and self.has(unclosed[-1], "( [ {"):
                self._in_brackets.add(at)
            if self.has(at, "( [ { function do if repeat"):
                unclosed.append(at)
            elif self.has(at, ") ] } end until"):
                if not unclosed:
                    raise ValueError("it is not Lua")
                self._partners.update({at: unclosed[-1], unclosed.pop(): at})
        if unclosed:
            raise ValueError("it is not Lua")

    def __len__(self) -> int:
        return len(self._tokens)

    def _token(self, at: int) -> tuple[str, str]:
        return self._tokens[at] if 0 <= at < len(self._tokens) else ("mark", "")

    def has(self, at: int, any_of: str) -> bool:
        """Whether the token is one of these names or marks, which spaces part."""
        return self._token(at)[1] in any_of.split()

    def is_mark(self, at: int) -> bool:
        """Whether it is a keyword, an operator or punctuation."""
        return self._token(at)[0] == "mark"

    def variable(self, at: int) -> str:
        """The name there, unless it is that of a field."""
        kind, text = self._token(at)
        return text if kind == "name" and not self.has(at - 1, ". :") else ""

    def literal(self, at: int) -> bytes | None:
        """The bytes of a string that is in quotes and has no escape."""
        kind, text = self._token(at)
        return text[1:-1].encode("latin-1") if kind == "text" and text[0] != "[" and "\\" not in text else None

    def number(self, at: int) -> int | None:
        """A number that is not plain digits gives 0."""
        kind, text = self._token(at)
        return None if kind != "number" else int(text) if text.isdigit() else 0

    def partner(self, at: int) -> int:
        """The other end of a bracket or a block."""
        return self._partners.get(at, at)

    def is_in_block(self, at: int) -> bool:
        """Whether it is directly in a block, where statements are, and not in brackets."""
        return at not in self._in_brackets

    def outermost(self, among: range) -> Iterator[int]:
        """The tokens in a range, with each bracket or block as its first token."""
        at = among.start
        while at < among.stop:
            yield at
            at = max(self.partner(at), at) + 1

    def split(self, among: range, mark: str) -> list[range]:
        marks = [at for at in self.outermost(among) if self.has(at, mark)]
        return [range(start + 1, end) for start, end in zip([among.start - 1, *marks], [*marks, among.stop])]

    def end_of_expressions(self, start: int) -> int:
        """Where the list of expressions that begins at `start` ends."""
        for at in self.outermost(range(start, len(self))):
            is_after_operand = at > start and (self.has(at - 1, ") ] } ... end") or not self.is_mark(at - 1))
            if self.has(at, "; = break do else elseif end for if in local repeat return then until while"):
                return at
            if is_after_operand and (self.variable(at) or self.has(at, "function")):
                return at
        return len(self)
