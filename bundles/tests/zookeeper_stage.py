"""One real ZooKeeper, which a client that is not seen or a proxy that edits replies can make seem faulty."""

import contextlib
import struct
import threading

import telltale_zookeeper
from harness import Proxy
from harness.process import PATIENCE
from kazoo.client import KazooClient
from zookeeper_calls import text

CHANGED, CHILD = 3, 4
_NOTIFICATION_XID = -1
_HEADER = struct.Struct("!iqi")


class EditingProxy(Proxy):
    """Each frame from the server becomes the frames that `edit` gives for it."""

    def __init__(self, target):
        self.edit = lambda frame: [frame]
        super().__init__(target)

    def _pump(self, source, sink, gate):
        if gate is self._replies:
            with contextlib.suppress(OSError, struct.error), source.makefile("rb") as stream:
                while True:
                    frame = stream.read(struct.unpack("!i", stream.read(4))[0])
                    sink.sendall(b"".join(struct.pack("!i", len(it)) + it for it in self.edit(frame)))
        super()._pump(source, sink, gate)


class Stage:
    """`client` and `other` are checked. If it `is_faulty`, what `unseen` does is not, and replies are edited."""

    def __init__(self, proxy, outsider, root, is_faulty):
        self.root, self.path, self.is_faulty = root, f"{root}/node", is_faulty
        self._proxy = proxy
        self.client, self.other = (self._connect() for _ in range(2))
        self.unseen = outsider if is_faulty else self.other
        self.client.create(root)

    def close(self):
        for client in (self.client, self.other):
            client.stop()
            client.close()

    def pass_the_changes(self):
        """Any reply shows how far a session has come."""
        self.client.sync(self.root)

    def editing_notifications(self, edit):
        return self._editing(lambda xid: xid == _NOTIFICATION_XID, edit)

    def editing_replies(self, edit):
        return self._editing(lambda xid: xid > 0, edit)

    @contextlib.contextmanager
    def _editing(self, is_wanted, edit):
        unedited = self._proxy.edit
        if self.is_faulty:
            self._proxy.edit = lambda frame: edit(frame) if is_wanted(_HEADER.unpack_from(frame)[0]) else [frame]
        try:
            yield
        finally:
            self._proxy.edit = unedited

    def _connect(self):
        client = telltale_zookeeper.wrap(KazooClient(f"127.0.0.1:{self._proxy.port}", 60))
        client.start(PATIENCE)
        return client


class Callback:
    def __init__(self):
        self._called = threading.Event()

    def __call__(self, event):
        self._called.set()

    def wait(self):
        assert self._called.wait(PATIENCE)


def notification(kind, path, zxid=-1):
    return _HEADER.pack(_NOTIFICATION_XID, zxid, 0) + struct.pack("!ii", kind, 3) + text(path)


def with_path(frame, path):
    return frame[: _HEADER.size + 8] + text(path)


def with_error(frame, error):
    return frame[: _HEADER.size - 4] + struct.pack("!i", error)


def with_child_zxid(frame, zxid):
    """For a reply that ends with a stat."""
    return frame[:-8] + struct.pack("!q", zxid)
