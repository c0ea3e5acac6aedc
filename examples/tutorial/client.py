"""Calls prices.py once for each argument, such as 'put tea 300'. With none, it plays the customers for ever."""

import json
import random
import sys
import time
from urllib.request import urlopen


def call(operation: str, item: str, *cents: int) -> str:
    with urlopen(f"http://127.0.0.1:8080/{operation}", json.dumps([item, *cents]).encode(), timeout=5) as reply:
        body: bytes = reply.read()
    return body.decode()


def browse() -> None:
    while True:
        item = f"item-{random.randrange(20)}"
        try:
            call("put", item, random.randrange(100, 1000))
            if random.random() < 0.1:
                call("delete", item)
            for _ in range(9):
                call("get", item)
        except OSError as error:
            print(error, file=sys.stderr)
        time.sleep(0.1)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        browse()
    for request in sys.argv[1:]:
        operation, item, *cents = request.split()
        print(request, "->", call(operation, item, *map(int, cents)))
