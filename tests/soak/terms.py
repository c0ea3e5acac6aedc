"""What each leader took as evidence, and how much of that it had time to store."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ledger import Ledger

# Counts are written once a minute. A freeze can hold back the news of the last ones for 22 s more.
UNSTORED_FOR = 90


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
            yield term_of(so_far, ledger.end)
            so_far.clear()
        if value > (so_far[-1][1] if so_far else 0):
            so_far.append((reading.time, value))
    yield from (term_of(last, ledger.end) for last in rises.values() if last)


def term_of(rises: list[tuple[float, float]], end_of_run: float) -> Term:
    end, taken = rises[-1]
    # The run ends with an edit, which has everything written.
    if end >= end_of_run:
        return Term(int(taken), int(taken))
    return Term(int(taken), int(max((value for time, value in rises if time <= end - UNSTORED_FOR), default=0)))
