"""The benchmark's events. They are the same every time, and 10 µs apart."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

FIRST_SECOND = 1_700_000_000
PER_SECOND = 100_000
SESSIONS = 16
DEADLINE_SECONDS = 3
# The default batch of OpenTelemetry's SDKs.
SPANS_PER_REQUEST = 512

# An event's line, and whether it is a planted violation.
Lines = Iterator[tuple[str, bool]]
Kind = Callable[[int, int], Lines]


@dataclass(frozen=True)
class Trace:
    path: Path
    events: int
    planted: int


def _line(number: int, body: str, lasts: int = 5) -> str:
    start = FIRST_SECOND * 1_000_000 + 10 * number
    return f'{{{body},"session":"s{number % SESSIONS}","start":{start},"end":{start + lasts}}}\n'


def store(count: int, keys: int, lasts: int = 5) -> Lines:
    """Puts and gets that last so many µs. One get in a thousand has a value that nobody put."""
    rng, revision = random.Random(1), 0
    stored: dict[str, tuple[str, int]] = {}
    # A violation leaves a Linearizable checker in doubt about its key, until a put that begins after it has ended.
    overlap = lasts // 10 and 2 * SESSIONS
    wrong_at: dict[str, int] = {}
    known_from: dict[str, int] = {}
    for number in range(count):
        key = f"k{rng.randrange(keys)}"
        if key not in stored or rng.random() < 0.5:
            revision += 1
            stored[key] = (f"v{number}", revision)
            if number >= wrong_at.get(key, -overlap) + overlap:
                known_from.setdefault(key, number + overlap)
            body = f'"op":"put","args":{{"key":"{key}","value":"v{number}"}},"result":{{"revision":{revision}}}'
            yield _line(number, body, lasts), False
            continue
        value, written = stored[key]
        is_wrong = rng.random() < 0.001 and (not overlap or known_from.get(key, count) <= number)
        if is_wrong:
            wrong_at[key] = number
            known_from.pop(key, None)
        result = f'{{"value":"{"lost" if is_wrong else value}","revision":{written}}}'
        yield _line(number, f'"op":"get","args":{{"key":"{key}"}},"result":{result}', lasts), is_wrong


def overlapping(count: int, keys: int) -> Lines:
    """Each session begins its next operation as the last one ends."""
    return store(count, keys, lasts=10 * SESSIONS - 5)


def numbered(count: int, keys: int) -> Lines:
    """With `seq`, as the clients send them."""
    for number, (line, is_planted) in enumerate(store(count, keys)):
        yield f'{line[:-2]},"seq":{1 + number // SESSIONS}}}\n', is_planted


def nested(count: int, keys: int) -> Lines:
    """With a list among the arguments, which no rule reads."""
    return ((line.replace('"args":{', '"args":{"tags":[1],'), is_planted) for line, is_planted in store(count, keys))


def unknown_field(count: int, keys: int) -> Lines:
    """With a field that events do not have."""
    return ((f'{{"level":"info",{line[1:]}', is_planted) for line, is_planted in store(count, keys))


def escaped(count: int, keys: int) -> Lines:
    """With an escape in each value, which the rules read."""
    return ((line.replace('"value":"', '"value":"\\"'), is_planted) for line, is_planted in store(count, keys))


def spans(count: int, keys: int) -> Lines:
    """The same operations as OTLP/JSON, one request to a line. Each piece that it yields holds one span."""
    resource = {"attributes": [_attribute("service.name", "bench")]}
    opening = f'{{"resourceSpans":[{{"resource":{_json(resource)},"scopeSpans":[{{"scope":{{"name":"bench"}},"spans":['
    for number, (line, is_planted) in enumerate(store(count, keys), 1):
        event = json.loads(line)
        fields = {f"{part}.{name}": value for part in ("args", "result") for name, value in event[part].items()}
        fields["session"] = event["session"]
        span = {
            "traceId": f"{number:032x}",
            "spanId": f"{number:016x}",
            "name": event["op"],
            "kind": 3,
            "startTimeUnixNano": f"{event['start']}000",
            "endTimeUnixNano": f"{event['end']}000",
            "attributes": [_attribute(f"telltale.{name}", value) for name, value in fields.items()],
            "status": {},
        }
        before = opening if number % SPANS_PER_REQUEST == 1 else ","
        after = "]}]}]}\n" if number % SPANS_PER_REQUEST == 0 or number == count else ""
        yield before + _json(span) + after, is_planted


def _attribute(name: str, value: str | int) -> dict[str, object]:
    return {"key": name, "value": {"stringValue" if isinstance(value, str) else "intValue": str(value)}}


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def requests(count: int, unanswered: int) -> Lines:
    """Requests and replies by turns, with so many waiting. One request in 10,000 gets no reply."""
    for number in range(count):
        request = number // 2 - (unanswered if number % 2 else 0)
        is_lost = request % 10_000 == 5_000
        is_due = number + DEADLINE_SECONDS * PER_SECOND < count - 1
        op = "request" if number % 2 == 0 else "other" if is_lost or request < 0 else "reply"
        yield _line(number, f'"op":"{op}","args":{{"id":{request}}}'), op == "request" and is_lost and is_due


def trace(folder: Path, kind: Kind, count: int, size: int) -> Trace:
    """Writes it, unless it has been written since this file last changed."""
    path = folder / f"{kind.__name__}-{count}-{size}.ndjson"
    note = path.with_suffix(".planted")
    if not note.exists() or note.stat().st_mtime < Path(__file__).stat().st_mtime:
        planted = 0
        with path.open("w") as file:
            for line, is_planted in kind(count, size):
                file.write(line)
                planted += is_planted
        note.write_text(str(planted))
    return Trace(path, count, int(note.read_text()))
