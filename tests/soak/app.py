"""The application under test. It is correct, except where a request asks it to plant a violation."""

import base64
import http.client
import itertools
import json
import os
import signal
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import telltale

NAMESPACE, POD = os.environ["NAMESPACE"], socket.gethostname()
session = telltale.Session()
etcd = http.client.HTTPConnection("etcd.default", 2379, timeout=2.5)


def call(method: str, **fields: str) -> Any:
    body = {name: base64.b64encode(text.encode()).decode() for name, text in fields.items()}
    try:
        etcd.request("POST", f"/v3/kv/{method}", json.dumps(body))
        return json.load(etcd.getresponse())
    except (OSError, http.client.HTTPException):
        etcd.close()
        raise


def write(op: str, key: str, value: str, linger: float = 0) -> None:
    with session.operation(op, {"key": key, "value": value}):
        call("put", key=key, value=value)
        time.sleep(linger)


def trace_of(request: int) -> str:
    """A log holds no values, so a violation names its request by its trace id."""
    return f"00-f{request:031}-{1:016}-01"


def read(op: str, key: str, request: int, lies: bool) -> None:
    with session.operation(op, {"key": key, "id": request}, traceparent=trace_of(request)) as operation:
        found = [base64.b64decode(entry["value"]).decode() for entry in call("range", key=key).get("kvs", [])]
        operation.ok({"value": "planted" if lies else "".join(found)})


def work(request: int, plant: str, linger: float) -> None:
    """One check for each checker. While it lingers, a write has taken effect and has not been reported."""
    session.emit("request", {"id": request}, traceparent=trace_of(request))
    own, shared = f"{NAMESPACE}/{POD}/{request % 7}", f"{NAMESPACE}/{request % 5}"
    write("put", own, str(request))
    read("get", own, request, plant == "register")
    if request % 2 or linger or plant == "shared":
        write("write", shared, str(request), linger)
    read("read", shared, request, plant == "shared")
    if plant != "reply":
        session.emit("reply", {"id": request})


def flood(until: float) -> None:
    """As fast as the socket takes them, and each with a new key."""
    lines = b"".join(b'{"op":"noise","args":{"key":"@-%d"}}\n' % number for number in range(4000))
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["TELLTALE_SOCKET"])
        while time.time() < until:
            connection.sendall(lines.replace(b"@", b"%x" % time.time_ns()))


def costly(until: float) -> None:
    burden = telltale.Session()
    while time.time() < until:
        burden.emit("costly", {"text": "x" * 10_000})
        time.sleep(0.002)


def grow(until: float) -> None:
    burden = telltale.Session()
    for key in itertools.takewhile(lambda _: time.time() < until, itertools.count()):
        burden.emit("grow", {"key": key, "text": f"{key:2000}"})
        time.sleep(0.005)


BURDENS = {"flood": flood, "costly": costly, "grow": grow}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if burden := BURDENS.get(url.path[1:]):
            threading.Thread(target=burden, args=[time.time() + float(query["seconds"])], daemon=True).start()
        else:
            work(int(query["id"]), query.get("plant", ""), float(query.get("linger", 0)))
        self.send_response(204)
        self.send_header("Pod", f"{NAMESPACE}/{POD}")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(HTTPServer):
    """It takes one request at a time, so its own keys have one writer."""

    request_queue_size = 128


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    Server(("", 8000), Handler).serve_forever()
