"""Connections to the sidecar. Nothing here blocks or raises SIGPIPE."""

from __future__ import annotations

import _socket
import contextlib
import errno
import functools
import os
from collections.abc import Callable

_FLAGS = getattr(_socket, "MSG_NOSIGNAL", 0)
# The kernel charges most of a kilobyte for each write, and caps this at `net.core.wmem_max`.
_SEND_BUFFER_BYTES = 1 << 20


class _Descriptor:
    """A forked child that made itself a daemon may have closed the number, and then opened its own file under it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.stat = os.fstat(number)

    def close(self) -> None:
        number, self.number = self.number, -1
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(number), self.stat):
                os.close(number)


class Connection(_Descriptor):
    def send(self, data: bytes) -> int | None:
        """Gives the number of bytes that the socket took, or None if it is broken."""
        return _send_function()(self.number, data)


def connect(path: str, first_lines: bytes) -> Connection | None:
    try:
        with contextlib.closing(_socket.socket(_socket.AF_UNIX)) as socket:
            socket.setblocking(False)
            socket.connect(path)
            with contextlib.suppress(OSError):
                socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            connection = Connection(socket.detach())
    except (OSError, AttributeError):
        return None
    if connection.send(first_lines) == len(first_lines):
        return connection
    connection.close()
    return None


class ProcessLock(_Descriptor):
    """A lock on one byte of the socket's folder. A child inherits no lock, so it ends with the process."""

    def __init__(self, socket: str) -> None:
        import fcntl

        super().__init__(os.open(os.path.dirname(socket) or ".", os.O_RDONLY))
        self.byte = int.from_bytes(os.urandom(6), "big")
        try:
            fcntl.lockf(self.number, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, self.byte)
        except OSError:
            self.close()
            raise


@functools.cache
def _send_function() -> Callable[[int, bytes], int | None]:
    """`socket.send` lets go of the GIL, and beside a busy thread its caller would wait 5 ms to get it back."""
    try:
        import ctypes

        c_send = ctypes.PyDLL(None, use_errno=True).send
    except (ImportError, OSError, AttributeError):
        return _send_without_ctypes
    c_send.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int
    c_send.restype = ctypes.c_ssize_t

    def send(number: int, data: bytes) -> int | None:
        sent: int = c_send(number, data, len(data), _FLAGS | _socket.MSG_DONTWAIT)
        if sent >= 0:
            return sent
        return 0 if ctypes.get_errno() in (errno.EAGAIN, errno.EINTR, errno.ENOBUFS, errno.ENOMEM) else None

    return send


def _send_without_ctypes(number: int, data: bytes) -> int | None:
    try:
        socket = _socket.socket(fileno=number)
        try:
            socket.setblocking(False)
            return socket.send(data, _FLAGS)
        finally:
            socket.detach()
    except BlockingIOError:
        return 0
    except (OSError, ValueError):
        return None
