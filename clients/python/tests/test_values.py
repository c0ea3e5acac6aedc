import collections
import collections.abc
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import hashlib
import json
import threading
import types

import pytest

import telltale
from telltale import _values

ZONE = datetime.timezone(datetime.timedelta(hours=1))
LONG = "é" * 20_000


def sent(value, limits=_values.CHEAP):
    return json.loads(_values.encode(value, limits).json)


def uncaptured(name):
    return {"telltale.uncaptured": f"<{name}>"}


def digest(text):
    return {"telltale.digest": hashlib.sha256(text.encode()).hexdigest()[:32]}


def forbidden(*_):
    pytest.fail("the application's code ran")


class Order:
    """Each way of looking at it, but for its stored fields, fails the test."""

    __slots__ = ("__dict__", "id", "never_set")
    __repr__ = __str__ = __getattribute__ = __getattr__ = __iter__ = __len__ = __bool__ = forbidden
    total = property(forbidden)

    def __init__(self, id, items):
        self.id = id
        self._items = items


class Rows(list):
    __iter__ = __len__ = forbidden


class Row(dict):
    items = __iter__ = __len__ = forbidden


class Price:
    def __init__(self, cents, fetched=0):
        self._cents = cents
        self._hash = fetched
        if fetched:
            self.fetched = fetched

    @property
    def cents(self):
        return self._cents

    def __eq__(self, other):
        return self.cents == other.cents


class Node:
    def __init__(self, **fields):
        vars(self).update(fields)

    @functools.cached_property
    def size(self):
        return 1


class View(collections.abc.Mapping):
    __getitem__ = __iter__ = __len__ = forbidden


@pytest.mark.parametrize("limits", [_values.CHEAP, _values.WHOLE])
def test_values_are_converted(limits):
    cases = [
        (b"text", "text"),
        (bytearray(b"\xff"), "base64:/w=="),
        ("\ud800\n", "\\ud800\n"),
        ([float("nan"), float("-inf")], ["NaN", "-Infinity"]),
        ([2**64 - 1, 2**64], [2**64 - 1, str(2**64)]),
        ({"b", "a"}, ["a", "b"]),
        ({1.0: 1, (1, 2): 2}, {"1": 1, "[1,2]": 2}),
        (collections.namedtuple("Stat", "version")(3), {"version": 3}),
        (dataclasses.make_dataclass("Point", ["x", ("y", int, dataclasses.field(compare=False))])(1, 2), {"x": 1}),
        (enum.Enum("Color", {"RED": "red"}).RED, "red"),
        ([decimal.Decimal("1.50"), decimal.Decimal("1E+2")], ["1.5", "100"]),
        (datetime.datetime(2020, 1, 1, 1, tzinfo=ZONE), "2020-01-01T00:00:00+00:00"),
        (Order(1, Rows([Row(sku="a")])), {"id": 1, "_items": [{"sku": "a"}]}),
        (types.SimpleNamespace(a=1), {"a": 1}),
        (Price(5, fetched=9), {"_cents": 5, "fetched": uncaptured("object")}),
        (Node(_state=threading.Event(), a=1), {"_state": uncaptured("Event"), "a": 1}),
        ([object(), forbidden, View()], [uncaptured("object"), uncaptured("function"), uncaptured("View")]),
        (OSError(1), uncaptured("OSError")),
        ({1: 1, "1": 2}, uncaptured("dict")),
        (1 << 10_000_000, uncaptured("int")),
    ]
    assert [sent(value, limits) for value, _ in cases] == [plain for _, plain in cases]


def test_equal_values_are_sent_alike():
    cached, stale = Node(a=1), Price(5)
    assert cached.size == 1
    stale._hash = 7
    for one, other in [
        (cached, Node(a=1)),
        (stale, Price(5)),
        (collections.UserDict(a=1), {"a": 1}),
        ({(1.0, 2): 0}, {(1, 2.0): 0}),
        ({1e16, 19}, {10**16, 19.0}),
        ({Node(a=1, b=2), Node(a=2, b=1)}, {Node(b=2, a=1), Node(b=1, a=2)}),
        (LONG.encode(), LONG),
    ]:
        assert sent(one) == sent(other) and "uncaptured" not in str(sent(one))


def test_a_dataclass_is_sent_as_its_own_eq_compares_it():
    @dataclasses.dataclass
    class User:
        id: int
        loaded_at: float
        _cache: int = 0
        region: str = dataclasses.field(default="eu", compare=False)
        hits: int = dataclasses.field(default=0, compare=False)

        def __eq__(self, other):
            return (self.id, self.region) == (other.id, other.region)

    expected = {"id": 1, "loaded_at": uncaptured("object"), "region": "eu"}
    assert sent(User(1, 1.0)) == sent(User(1, 2.0, 3, hits=4)) == expected


@pytest.mark.parametrize("limits", [_values.CHEAP, _values.WHOLE])
def test_secrets_in_objects_are_not_sent(limits):
    names = "_secret_value password dbPasswd access_token credentials private_key APIKey _auth PWD".split()
    for value in [
        *(Node(**{name: "hunter2"}) for name in names),
        dataclasses.make_dataclass("Login", ["token"])("hunter2"),
        type("SecretStr", (Node,), {})(value="hunter2"),
        type("Password", (str,), {})("hunter2"),
        Node(headers=[{"Authorization": "hunter2"}]),
        Node(_db=Node(url="hunter2")),
        Node(_pool={"idle": [types.SimpleNamespace(url="hunter2")]}),
    ]:
        text = str(sent(value, limits))
        assert "hunter2" not in text and "uncaptured" in text
    harmless = Node(_db=Node(a=1), key=1, author=2, passed=3, _share=fractions.Fraction(1, 2), owner=Node(a=1))
    assert sent(harmless, limits) == {
        **vars(harmless),
        "_db": uncaptured("Node"),
        "_share": {"_numerator": 1, "_denominator": 2},
        "owner": {"a": 1},
    }
    assert sent({"token": 7}, limits) == {"token": 7}


def test_long_text_is_a_digest_but_never_one_that_orders_a_set():
    assert sent(LONG) == digest(LONG)
    assert (sent({LONG, "a"}), sent({LONG: 1})) == (uncaptured("set"), uncaptured("dict"))
    assert sent(LONG, _values.WHOLE) == LONG


def test_an_object_that_holds_itself_is_cut_there():
    node = Node(a=1)
    node.parent = Node(child=node)
    assert sent(node, _values.WHOLE) == {"a": 1, "parent": {"child": uncaptured("Node")}}


def nested(width, depth):
    return functools.reduce(lambda inner, _: {str(n): inner for n in range(width)}, range(depth), 0)


LARGE = {
    "text": "x" * (4 << 20),
    "bytes": b"\xff" * (4 << 20),
    "rows": [{"id": n, "name": "a"} for n in range(10_000)],
    "fewer rows": [{"id": n, "name": "a"} for n in range(600)],
    "objects": [Node(a=1)] * 600,
    "a tree": nested(10, 9),
    "a chain": nested(1, 500),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_value_makes_no_hole_and_its_key_arrives(wire, name):
    class Store:
        def put(self, value, key):
            return value

    telltale.wrap(Store()).put(LARGE[name], ("tenant", 7))
    [event] = wire.read(1)
    assert (event["args"]["key"], event["outcome"], event["seq"]) == (["tenant", 7], "ok", 2)
    assert all("telltale.uncaptured" in str(part) for part in (event["args"]["value"], event["result"]))
    assert len(json.dumps(event)) < 50_000
    assert (telltale.stats().dropped, telltale.stats().uncaptured) == (0, 2)


def test_a_result_has_less_room_after_large_arguments(wire):
    rows = LARGE["rows"][:50]

    class Store:
        def get(self, keys):
            return rows

    store = telltale.wrap(Store())
    store.get([1])
    store.get(list(range(600)))
    assert wire.read(2, "result") == [[rows], [uncaptured("list")]]


def test_what_the_application_chose_to_report_is_whole_until_it_does_not_fit(wire):
    session = telltale.Session()
    session.emit("a", {"key": "k", "rows": LARGE["rows"]})
    session.emit("a", {"key": "k", "value": LARGE["text"]}, "é" * 600_000)
    assert wire.read(2, "args", "result") == [
        [{"key": "k", "rows": LARGE["rows"]}, {}],
        [{"key": "k", "value": digest(LARGE["text"])}, uncaptured("str")],
    ]
