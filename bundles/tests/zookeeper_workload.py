"""What healthy clients do to ZooKeeper, and the faults that they meet."""

import contextlib
import time

import zookeeper_calls as calls
from harness.process import PATIENCE
from kazoo.exceptions import ConnectionLoss, KazooException, NodeExistsError, SessionExpiredError
from telltale_zookeeper_watch import add_watch


def _path(choices):
    return f"/app/{choices.choice('ab')}/{choices.randrange(4)}"


def _value(choices):
    return choices.choice([b"on", b"", str(choices.random()).encode()])


def _ignore(event):
    pass


class Worker:
    def __init__(self, client):
        self.client = client
        self.last_expiring = "/app/box/none"
        self.actions = 3 * [self.create, self.set, self.get, self.exists]
        self.actions += [self.delete, self.list, self.enqueue, self.dequeue, self.multi, self.pipeline, self.rarely]
        self.actions += [self.count, self.unwatch, self.expiring, self.compare_and_set]

    def __call__(self, choices):
        try:
            choices.choice(self.actions)(choices)
        except (ConnectionLoss, SessionExpiredError):
            time.sleep(0.02)
        except KazooException:
            pass

    def create(self, choices):
        options = {"ephemeral": choices.random() < 0.5, "include_data": choices.random() < 0.5, "makepath": True}
        self.client.create(_path(choices), _value(choices), **options)

    def set(self, choices):
        self.client.set(_path(choices), _value(choices), version=choices.choice([-1, -1, -1, 0]))

    def get(self, choices):
        self.client.get(_path(choices), watch=choices.choice([None, _ignore]))

    def exists(self, choices):
        self.client.exists(_path(choices), watch=choices.choice([None, _ignore]))

    def delete(self, choices):
        self.client.delete(_path(choices))

    def list(self, choices):
        parent = choices.choice(["/app/a", "/app/b", "/app/queue"])
        self.client.get_children(parent, watch=choices.choice([None, _ignore]), include_data=choices.random() < 0.5)

    def enqueue(self, choices):
        self.client.create("/app/queue/n", sequence=True, ephemeral=choices.random() < 0.5, makepath=True)

    def dequeue(self, choices):
        for name in sorted(self.client.get_children("/app/queue"))[:-3]:
            self.client.delete(f"/app/queue/{name}")

    def multi(self, choices):
        path, steps = _path(choices), self.client.transaction()
        steps.set_data(path, _value(choices))
        steps.delete(path)
        steps.create(path, _value(choices))
        steps.set_data(path, _value(choices))
        for _ in range(choices.randrange(3)):
            steps.create("/app/queue/m", sequence=True)
        steps.check(_path(choices), -1)
        steps.commit()

    def pipeline(self, choices):
        path = _path(choices)
        calls = [self.client.set_async(path, _value(choices)), self.client.get_async(path, watch=_ignore)]
        calls += [self.client.set_async(path, _value(choices)), self.client.sync_async(path)]
        for call in calls:
            call.get()

    def count(self, choices):
        parent = choices.choice(["/app/a", "/app/queue", "/app/box"])
        calls.multi_read(self.client, data_of=_path(choices), children_of=parent)
        calls.get_ephemerals(self.client, choices.choice(["/", parent]))
        calls.count_descendants(self.client, "/app")
        self.client.get_acls(parent)

    def unwatch(self, choices):
        path = _path(choices)
        calls.check_watches(self.client, path, calls.DATA)
        calls.remove_watches(self.client, path, calls.DATA)

    def expiring(self, choices):
        """The server deletes these itself. No name is used twice, since it might delete the later node early."""
        self.client.exists(self.last_expiring)
        self.last_expiring = f"/app/box/{choices.getrandbits(64)}"
        with contextlib.suppress(NodeExistsError):
            calls.create_container(self.client, "/app/box")
        calls.create_with_ttl(self.client, self.last_expiring, choices.choice([50, 500]))

    def compare_and_set(self, choices):
        path = _path(choices)
        version = self.client.get(path)[1].version
        self.client.set(path, _value(choices), version)
        self.client.delete(path, version + choices.randrange(2))

    def rarely(self, choices):
        roll = choices.random()
        if roll < 0.1:
            self.client.delete(choices.choice(["/app/queue", "/app/b"]), recursive=True)
        elif roll < 0.15:
            self.client.stop()
            self.client.start(PATIENCE)


class Watcher:
    """Keeps persistent watches, and is mostly idle. It sets no one-shot watch, which would meet a real bug."""

    def __init__(self, client, watches):
        self.client = client
        self.watches = watches
        self.ended = set(watches)

    def __call__(self, choices):
        with contextlib.suppress(KazooException):
            for path in sorted(self.ended):
                self.ended.remove(path)
                try:
                    add_watch(self.client, path, self.callback(path), recursive=self.watches[path])
                except KazooException:
                    self.ended.add(path)
                    raise
            self.client.exists(_path(choices))
        time.sleep(choices.choice([0.01, 0.01, 0.1, 0.5]))

    def callback(self, path):
        return lambda event: event.type == "NONE" and self.ended.add(path)


def faults(ensemble, longest):
    """Each lasts up to `longest` seconds."""

    def for_a_while(choices):
        time.sleep(choices.uniform(0.2, 1) * longest)

    def crash(choices):
        choices.choice(ensemble.servers).restart(wait=False)
        ensemble.wait_until_healthy()

    def links_of_a_server(choices):
        server = choices.randrange(len(ensemble.servers))
        return [proxy for ends, proxy in ensemble.links.items() if server in ends]

    def partition(choose, **directions):
        def inject(choices):
            proxies = choose(choices)
            for proxy in proxies:
                proxy.partition(**directions)
            for_a_while(choices)
            loses_what_was_held = choices.random() < 0.5
            for proxy in proxies:
                if loses_what_was_held:
                    proxy.cut()
                proxy.heal()

        return inject

    def delay(choices):
        proxies = choices.choice([links_of_a_server(choices), ensemble.client_proxies[:1]])
        for proxy in proxies:
            proxy.delay = 0.05
        for_a_while(choices)
        for proxy in proxies:
            proxy.heal()

    return {
        "crash": crash,
        "server partition": partition(links_of_a_server),
        "client partition": partition(lambda choices: ensemble.client_proxies),
        "lost replies": partition(lambda choices: [choices.choice(ensemble.client_proxies)], requests=False),
        "delay": delay,
    }
