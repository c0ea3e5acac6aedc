"""An etcd cluster whose members and clients talk through proxies."""

import queue

import grpc
import pyetcd
import telltale_etcd
from harness import free_port, program, until
from harness.process import PATIENCE
from pyetcd import etcdrpc

# The bundle's maxDelay, and its longest deadline on a healthy cluster.
HORIZON = 2
ERRORS = (grpc.RpcError, pyetcd.exceptions.Etcd3Exception)
_RECONNECT_SOON = [(f"grpc.{which}_reconnect_backoff_ms", 200) for which in ("initial", "min", "max")]


class Cluster:
    def __init__(self, size, start_server, start_proxy, cleanup):
        self._cleanup = cleanup
        ports = [free_port() for _ in range(size)]
        self.peer_proxies = [start_proxy(free_port()) for _ in range(size)]
        self.client_proxies = [start_proxy(port) for port in ports]
        peers = ",".join(f"m{index}={_url(proxy.port)}" for index, proxy in enumerate(self.peer_proxies))
        self.members = []
        for index, (port, peer) in enumerate(zip(ports, self.peer_proxies)):
            command = [program("etcd"), "--name", f"m{index}", "--initial-cluster", peers, "--logger", "zap"]
            command += ["--listen-client-urls", _url(port), "--advertise-client-urls", _url(port)]
            command += ["--listen-peer-urls", _url(peer.target), "--initial-advertise-peer-urls", _url(peer.port)]
            command += ["--heartbeat-interval", 50, "--election-timeout", 500]
            command += ["--experimental-watch-progress-notify-interval", "200ms"]
            self.members.append(start_server(command, port, wait=False))
        self.wait_until_healthy()

    def connect(self, member, timeout=60, wrap=True):
        client = self._cleanup.enter_context(_client(self.client_proxies[member].port, timeout))
        return telltale_etcd.wrap(client) if wrap else client

    def wait_until_healthy(self):
        for member in self.members:
            with _client(member.port, timeout=2) as client:
                until(lambda client=client: client.get("health"), "etcd to serve", ignoring=ERRORS)


def watch(client, key, **options):
    """Gives a function that waits for the event at a revision."""
    responses = queue.Queue()
    client.add_watch_callback(key, responses.put, **options)

    def wait_for(revision):
        while all(event.mod_revision != revision for event in responses.get(timeout=PATIENCE).events):
            pass

    return wait_for


class WatchStream:
    """One watch on a stream of its own, for what pyetcd's watcher cannot ask."""

    def __init__(self, client, **create):
        self._requests = queue.Queue()
        self._requests.put(etcdrpc.WatchRequest(create_request=etcdrpc.WatchCreateRequest(**create)))
        self.responses = etcdrpc.WatchStub(client.channel).Watch(iter(self._requests.get, None), timeout=PATIENCE)

    def ask_for_progress(self):
        self._requests.put(etcdrpc.WatchRequest(progress_request=etcdrpc.WatchProgressRequest()))

    def wait_for(self, condition):
        return next(response for response in self.responses if condition(response))

    def close(self):
        self._requests.put(None)
        self.responses.cancel()


def _client(port, timeout):
    client = pyetcd.client("127.0.0.1", port, timeout=timeout, grpc_options=_RECONNECT_SOON)
    # By default it shuns a member for five minutes after one error.
    client.endpoint_in_use.time_retry = 0
    return client


def _url(port):
    return f"http://127.0.0.1:{port}"
