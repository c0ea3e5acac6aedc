"""The application. It reports the operations that each request lists, with the release's client."""

import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import telltale

# For the Service to stop sending it requests.
DRAIN = 5
session = telltale.Session()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        for op, args, result in json.loads(self.rfile.read(int(self.headers["Content-Length"]))):
            session.emit(op, args, result)
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    server = HTTPServer(("", 8000), Handler)
    signal.signal(signal.SIGTERM, lambda *_: threading.Timer(DRAIN, server.shutdown).start())
    server.serve_forever()
