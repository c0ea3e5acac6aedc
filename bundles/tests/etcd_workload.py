"""What healthy clients do to etcd, and the faults that they meet."""

import contextlib
import time

import pyetcd
from etcd_cluster import ERRORS
from pyetcd import etcdrpc


def _key(choices):
    return f"/app/{choices.choice('abc')}/{choices.randrange(4)}"


def _value(choices):
    """Some repeat, so that no checker can count on unique values."""
    return choices.choice(["on", "off", str(choices.random())])


class Worker:
    def __init__(self, client):
        self.client = client
        self.leases = []
        self.actions = 4 * [self.put, self.get] + 2 * [self.swap, self.use_lease]
        self.actions += [self.delete, self.scan, self.read_the_past, self.move, self.be_refused, self.tidy]
        self.actions += [self.compare, self.inspect]

    def __call__(self, choices):
        try:
            choices.choice(self.actions)(choices)
        except ERRORS:
            time.sleep(0.02)

    def put(self, choices):
        self.client.put(_key(choices), _value(choices), prev_kv=choices.random() < 0.3)

    def get(self, choices):
        self.client.get(_key(choices), serializable=choices.random() < 0.2)

    def delete(self, choices):
        self.client.delete(_key(choices), prev_kv=choices.random() < 0.3)

    def scan(self, choices):
        options = choices.choice(
            [{}, {"keys_only": True}, {"limit": 2}, {"count_only": True}, {"min_mod_revision": 99}]
        )
        self.client.get_prefix_response(_key(choices)[:-1], **options)

    def read_the_past(self, choices):
        now = self.client.get_response("/app").header.revision
        self.client.get(_key(choices), revision=max(1, now - choices.randrange(30)))

    def swap(self, choices):
        key, steps = _key(choices), self.client.transactions
        _, seen = self.client.get(key)
        unchanged = steps.mod(key) == (seen.mod_revision if seen else 0)
        self.client.transaction([unchanged], [steps.put(key, _value(choices))], [steps.get(key)])

    def compare(self, choices):
        key, steps = _key(choices), self.client.transactions
        conditions = [
            steps.value(key) == "on",
            steps.value(key) != "off",
            steps.version(key) > 2,
            steps.create(key) < 99,
        ]
        self.client.transaction([choices.choice(conditions)], [steps.get(key)], [steps.get(key)])

    def inspect(self, choices):
        now = self.client.maintenancestub.Status(etcdrpc.StatusRequest(), timeout=1).header.revision
        if choices.random() < 0.1:
            self.client.maintenancestub.HashKV(etcdrpc.HashKVRequest(), timeout=1)
        elif choices.random() < 0.2:
            self.client.get(_key(choices), revision=now + 5)

    def move(self, choices):
        source, target, steps = _key(choices), _key(choices), self.client.transactions
        inner = steps.txn([], [steps.put(target, _value(choices)), steps.get(target)], [])
        self.client.transaction([], [steps.get(source), steps.delete(source), steps.get(source), inner], [])

    def be_refused(self, choices):
        self.client.put(_key(choices), _value(choices), lease=1)

    def use_lease(self, choices):
        if len(self.leases) < 2:
            self.leases.append(self.client.lease(choices.choice([2, 5, 30])))
        lease, roll = choices.choice(self.leases), choices.random()
        if roll < 0.4:
            self.client.put(_key(choices), _value(choices), lease=lease)
        elif roll < 0.7:
            lease.refresh()
        elif roll < 0.85:
            self.client.get_lease_info(lease.id)
        else:
            self.leases.remove(lease)
            if roll < 0.95:
                lease.revoke()
            if choices.random() < 0.3:
                self.client.get_lease_info(lease.id)
                self.client.put(_key(choices), _value(choices), lease=lease)

    def tidy(self, choices):
        if choices.random() < 0.2:
            self.client.delete_prefix(_key(choices)[:-1])
        elif choices.random() < 0.1:
            # Far behind every watch: one that resumes at a compacted delete meets a real bug in this version.
            self.client.compact(max(1, self.client.get_response("/app").header.revision - 5000))


class Watcher:
    """Keeps a few watches open, and replaces the oldest with one that starts now or a little earlier."""

    def __init__(self, client):
        self.client = client
        self.cancels = []

    def __call__(self, choices):
        with contextlib.suppress(*ERRORS):
            now = self.client.get_response("/app").header.revision
            options = {"start_revision": choices.choice([None, max(1, now - choices.randrange(40))])}
            options["filters"] = choices.choice([None, None, [0], [1]])
            options.update(prev_kv=choices.random() < 0.5, progress_notify=choices.random() < 0.5)
            key, watcher = _key(choices), self.client.watcher
            if choices.random() < 0.6:
                key = key[: choices.choice([5, 7])]
                options["range_end"] = pyetcd.utils.prefix_range_end(key.encode())
            self.cancels.append((watcher, watcher.add_callback(key, lambda response: None, **options)))
            if len(self.cancels) > 2:
                watcher, watch = self.cancels.pop(0)
                if watch is not None:
                    watcher.cancel(watch)
        time.sleep(choices.uniform(0.05, 0.3))


def faults(cluster, longest):
    """Each lasts up to `longest` seconds."""

    def for_a_while(choices):
        time.sleep(choices.uniform(0.2, 1) * longest)

    def crash(choices):
        choices.choice(cluster.members).restart(wait=False)
        cluster.wait_until_healthy()

    def crash_all(choices):
        for member in cluster.members:
            member.kill()
        for member in cluster.members:
            member.start(wait=False)
        cluster.wait_until_healthy()

    def partition(proxies, **directions):
        def inject(choices):
            proxy = choices.choice(proxies)
            proxy.partition(**directions)
            for_a_while(choices)
            if choices.random() < 0.5:
                proxy.cut()
            proxy.heal()

        return inject

    def delay(choices):
        proxy = choices.choice(cluster.client_proxies + cluster.peer_proxies)
        proxy.delay = 0.05
        for_a_while(choices)
        proxy.heal()

    return {
        "crash": crash,
        "crash of all": crash_all,
        "member partition": partition(cluster.peer_proxies),
        "client partition": partition(cluster.client_proxies),
        "lost replies": partition(cluster.client_proxies, requests=False),
        "delay": delay,
    }
