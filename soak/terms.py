"""What each leader took as evidence, and how much of that it had time to store."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ledger import Ledger

# Counts are written once a minute, and a leader with no API server goes on taking them for 10 s.
UNSTORED_FOR = 75


@dataclass(frozen=True)
class Term:
    """The passes of one bundle, from when a leader's counter starts until it stops."""

    taken: int
    owed: int


def terms(ledger: Ledger, bundle: str) -> Iterator[Term]:
    rises: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for reading in ledger.readings:
        value, so_far = reading.values.get(f"evidence {bundle}", 0), rises[reading.process]
        if so_far and value < so_far[-1][1]:
            yield term_of(so_far)
            so_far.clear()
        if value > (so_far[-1][1] if so_far else 0):
            so_far.append((reading.time, value))
    yield from map(term_of, filter(None, rises.values()))


def term_of(rises: list[tuple[float, float]]) -> Term:
    end, taken = rises[-1]
    return Term(int(taken), int(max((value for time, value in rises if time <= end - UNSTORED_FOR), default=0)))
