"""The tutorial's service: a price list behind a cache. POST a JSON list of arguments to /OPERATION."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

import telltale


class Prices:
    def __init__(self) -> None:
        self._table: dict[str, int] = {}
        self._cache: dict[str, int | None] = {}

    def get(self, item: str) -> int | None:
        if item not in self._cache:
            self._cache[item] = self._table.get(item)
        return self._cache[item]

    def put(self, item: str, cents: int) -> None:
        self._table[item] = cents
        self._cache.pop(item, None)

    def discount(self, item: str, cents: int) -> None:
        self._table[item] -= cents
        self._cache.pop(item, None)

    def delete(self, item: str) -> None:
        # The tutorial's bug: the cache keeps the item.
        del self._table[item]


prices = telltale.wrap(Prices(), fail=KeyError)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        operation = self.path.removeprefix("/")
        if operation not in ("get", "put", "discount", "delete"):
            return self.send_error(404)
        try:
            arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            result = getattr(prices, operation)(*arguments)
        except KeyError:
            self.send_error(404)
        except (TypeError, ValueError):
            self.send_error(400)
        else:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(result).encode())

    def log_message(self, format: str, *args: object) -> None:
        """A line for each request would flood the log."""


if __name__ == "__main__":
    HTTPServer(("", 8080), Handler).serve_forever()
