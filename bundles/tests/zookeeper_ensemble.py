"""A ZooKeeper ensemble whose servers and clients talk through proxies."""

import socket

import telltale_zookeeper
from harness import free_port, program, until
from harness.process import PATIENCE
from kazoo.client import KazooClient

JAVA_OPTIONS = [
    "-Xmx192m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
# Nodes may have a TTL, and they and empty containers go soon.
JAVA_OPTIONS += ["-Dzookeeper.extendedTypesEnabled=true", "-Dznode.container.checkIntervalMs=200"]
# Tests kill processes and not the machine, so nothing needs to reach the disk.
_SETTINGS = """
tickTime=200
initLimit=50
syncLimit=10
maxSessionTimeout=60000
forceSync=no
preAllocSize=1024
snapCount=5000
maxClientCnxns=0
admin.enableServer=false
4lw.commands.whitelist=srvr
clientPortAddress=127.0.0.1
"""


class Ensemble:
    def __init__(self, size, folder, start_server, start_proxy, cleanup):
        self._cleanup = cleanup
        ports, quorum, election = ([free_port() for _ in range(size)] for _ in range(3))
        self.client_proxies = [start_proxy(port) for port in ports]
        # From a follower to a leader.
        self.links = {(a, b): start_proxy(quorum[b]) for a in range(size) for b in range(size) if a != b}
        self.servers = []
        for index, port in enumerate(ports):
            data = folder / f"zookeeper-{index}"
            data.mkdir()
            (data / "myid").write_text(str(index + 1))
            settings = f"{_SETTINGS}dataDir={data}\nclientPort={port}\n"
            for other in range(size if size > 1 else 0):
                link = quorum[index] if other == index else self.links[index, other].port
                settings += f"server.{other + 1}=127.0.0.1:{link}:{election[other]}\n"
            (data / "zoo.cfg").write_text(settings)
            main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
            self.servers.append(
                start_server([program("zookeeper-java"), *JAVA_OPTIONS, main, data / "zoo.cfg"], port, False)
            )
        self.wait_until_healthy()

    def connect(self, timeout=60, wrap=True):
        hosts = ",".join(f"127.0.0.1:{proxy.port}" for proxy in self.client_proxies)
        client = KazooClient(hosts, timeout, connection_retry={"max_tries": -1, "delay": 0.1, "max_delay": 0.2})
        if wrap:
            telltale_zookeeper.wrap(client)
        self._cleanup.callback(client.close)
        self._cleanup.callback(client.stop)
        client.start(PATIENCE)
        return client

    def wait_until_healthy(self):
        for server in self.servers:
            server.wait_for_port()
            until(lambda server=server: _is_serving(server.port), "ZooKeeper to serve", ignoring=OSError)


def _is_serving(port):
    with socket.create_connection(("127.0.0.1", port), timeout=2) as connection, connection.makefile("rb") as reply:
        connection.sendall(b"srvr")
        return b"Mode: " in reply.read()
