"""The traffic of a web shop: each call of a `Shopper` is one request. As a program, it takes Redis's port."""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from redis_workload import connect, unique

PRODUCTS = 20
TAKE_STOCK = """
local left = tonumber(redis.call('get', KEYS[1]) or '0')
if left < 1 then redis.call('set', KEYS[1], 100) end
redis.call('incr', 'sold')
return redis.call('decr', KEYS[1])"""
THROTTLE = """
local key = KEYS[1]
local calls = redis.call('incr', key)
if calls == 1 then redis.call('pexpire', key, ARGV[1]) end
return calls"""
QUEUE_DEPTH = "return redis.call('llen', 'mail')"


class Shopper:
    def __init__(self, client):
        self.client = client
        self.take_stock, self.throttle = client.register_script(TAKE_STOCK), client.register_script(THROTTLE)
        self.user = None

    def __call__(self, choices):
        if not self.user:
            self.log_in()
        client, window = self.client, int(time.time())
        client.pipeline().incr(f"rate:{window}").expire(f"rate:{window}", 2).execute()
        client.pipeline(transaction=False).hgetall(f"session:{self.user}").expire(
            f"session:{self.user}", 1800
        ).execute()
        pages = (self.view, self.add_to_cart, self.search, self.check_out, self.work, self.log_out)
        choices.choices(pages, weights=(10, 4, 2, 2, 2, 1))[0](choices.randrange(PRODUCTS))

    def log_in(self):
        self.user = unique()
        self.throttle([f"logins:{self.user[0]}"], [1000])
        session = f"session:{self.user}"
        self.client.pipeline().hset(session, mapping={"csrf": unique(), "theme": "dark"}).expire(
            session, 1800
        ).execute()
        self.client.sadd("online", self.user)

    def view(self, product):
        client = self.client
        if client.get(f"page:{product}") is None:
            client.setex(f"page:{product}", 1, json.dumps({"product": product, "version": unique()}))
        with client.pipeline(transaction=False) as batch:
            batch.incr(f"views:{product}").zincrby("popular", 1, product).hincrby("stats", "views")
            batch.lpush(f"recent:{self.user}", product).ltrim(f"recent:{self.user}", 0, 2).execute()
        client.lrange(f"recent:{self.user}", 0, -1)

    def add_to_cart(self, product):
        cart = f"cart:{self.user}"
        self.client.hincrby(cart, product)
        self.client.expire(cart, 3600)
        self.client.hlen(cart)
        self.client.get(f"stock:{product}")

    def search(self, product):
        now, calls = time.time(), f"searches:{self.user}"
        with self.client.pipeline() as batch:
            batch.zremrangebyscore(calls, 0, now - 1).zadd(calls, {unique(): now}).zcard(calls).expire(
                calls, 2
            ).execute()
        self.client.zrevrange("popular", 0, 4, withscores=True)
        self.client.sismember("online", self.user)

    def check_out(self, product):
        client, cart = self.client, f"cart:{self.user}"
        self.add_to_cart(product)
        with client.lock(f"checkout:{self.user}", timeout=60):
            items = client.hgetall(cart)
            for item in items:
                self.take_stock([b"stock:" + item])
            order = client.incr("orders")
            with client.pipeline() as batch:
                batch.hset(f"order:{order}", mapping=items).delete(cart).rpush("mail", order)
                batch.xadd("audit", {"order": order}, maxlen=100).execute()
        client.hgetall(f"order:{order}")

    def work(self, product):
        self.client.eval(QUEUE_DEPTH, 0)
        if order := self.client.lpop("mail"):
            self.client.hset(b"order:" + order, "mailed", 1)
            self.client.xlen("audit")

    def log_out(self, product):
        self.client.pipeline().delete(f"session:{self.user}").srem("online", self.user).execute()
        self.user = None


def run_shop(port, requests=120):
    def shop(seed):
        with connect(port) as client:
            shopper, choices = Shopper(client), random.Random(seed)
            for _ in range(requests):
                shopper(choices)

    with connect(port) as client:
        client.mset({f"stock:{product}": 100 for product in range(PRODUCTS)})
    with ThreadPoolExecutor() as pool:
        list(pool.map(shop, range(4)))


if __name__ == "__main__":
    run_shop(int(sys.argv[1]))
