"""Keeps a copy of the events on their way to the sidecar."""

import contextlib
import socket
import threading

_NOT_EVENTS = tuple(b'{"op":"telltale.%s"' % name for name in (b"hello", b"vouch", b"queuing", b"flushed"))


class Recorder:
    """Relays from the Unix socket `path` to `target`, a connection for a connection, and copies lines to `file`."""

    def __init__(self, path, target, file):
        self.lines = 0
        self._target = target
        self._file = file
        self._lock = threading.Lock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen()
        file.touch()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def read(self):
        with self._lock:
            return self._file.read_bytes()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, sender):
        with contextlib.suppress(OSError), sender, socket.socket(socket.AF_UNIX) as sidecar:
            sidecar.connect(self._target)
            rest = b""
            while data := sender.recv(1 << 20):
                *lines, rest = (rest + data).split(b"\n")
                events = [line + b"\n" for line in lines if not line.startswith(_NOT_EVENTS)]
                with self._lock, self._file.open("ab") as file:
                    file.writelines(events)
                    self.lines += len(events)
                sidecar.sendall(data)
