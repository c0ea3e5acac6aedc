"""An OTLP backend that can be made to hang."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from cluster import NODE_IP
from ledger import Ledger
from stage import OTLP_PORT


def serve(ledger: Ledger) -> threading.Event:
    """It answers only while the event that it gives is set."""
    answering = threading.Event()
    answering.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            answering.wait()
            ledger.span_requests += 1
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def handle_error(self, request: Any, client_address: Any) -> None:
            """A sender that has given up is no news."""

    threading.Thread(target=Server((NODE_IP, OTLP_PORT), Handler).serve_forever, daemon=True).start()
    return answering
