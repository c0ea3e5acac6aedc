"""Connections to the sidecar. Nothing here blocks or raises SIGPIPE."""

from __future__ import annotations

import _socket
import contextlib
import errno
import functools
import importlib
import os
import struct
from collections.abc import Callable

_FLAGS = getattr(_socket, "MSG_NOSIGNAL", 0)
# The kernel charges most of a kilobyte for each write, and caps this at `net.core.wmem_max`.
_SEND_BUFFER_BYTES = 1 << 20


class _Descriptor:
    """The application may close the number, as a daemon does, and then open its own file under it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.stat = os.fstat(number)

    def is_ours(self) -> bool:
        return _identity_function()(self.number) == (self.stat.st_dev, self.stat.st_ino)

    def close(self) -> None:
        number, self.number = self.number, -1
        if _identity(number) == (self.stat.st_dev, self.stat.st_ino):
            with contextlib.suppress(OSError):
                os.close(number)


class Connection(_Descriptor):
    def send(self, data: bytes) -> int | None:
        """Gives the number of bytes that the socket took, or None if it is broken."""
        return _send_function()(self.number, data) if self.is_ours() else None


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


class ProcessLock:
    """A lock on one byte of the socket's folder. A child inherits no lock, so it ends with the process."""

    def __init__(self, socket: str) -> None:
        self.byte = int.from_bytes(os.urandom(6), "big")
        self._path = os.path.dirname(socket) or "."
        self._folder: _Descriptor | None = None
        self._is_closed = False

    def take(self) -> int | None:
        """Gives the folder's inode if the lock is held.

        Repeat it: the kernel drops it when the process closes any descriptor of the folder, as `listdir` does.
        """
        if self._is_closed:
            return None
        try:
            import fcntl

            folder = self._folder
            if folder is None or not folder.is_ours():
                folder = self._folder = _Descriptor(os.open(self._path, os.O_RDONLY))
            fcntl.lockf(folder.number, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, self.byte)
        except (ImportError, OSError, ValueError):
            return None
        return folder.stat.st_ino

    def renew(self) -> None:
        if self._folder:
            self.take()

    def close(self) -> None:
        self._is_closed = True
        if self._folder:
            self._folder.close()


def _identity(number: int) -> tuple[int, ...] | None:
    try:
        stat = os.fstat(number)
    except OSError:
        return None
    return stat.st_dev, stat.st_ino


@functools.cache
def _identity_function() -> Callable[[int], tuple[int, ...] | None]:
    """`os.fstat` lets go of the GIL. C's is used where its answer begins with the device and the inode."""
    try:
        import ctypes

        libc = ctypes.PyDLL(None)
        # Before 2.33, glibc has only the second, which takes the version of the structure.
        version = int(os.uname().machine == "x86_64")
        c_fstat = libc.fstat if hasattr(libc, "fstat") else functools.partial(libc["__fxstat"], version)
        buffer_type = ctypes.c_char * 512

        def identity(number: int) -> tuple[int, ...] | None:
            buffer = buffer_type()
            return None if c_fstat(number, buffer) else struct.unpack_from("QQ", buffer)

        with contextlib.closing(_socket.socket(_socket.AF_UNIX)) as sample:
            return identity if identity(sample.fileno()) == _identity(sample.fileno()) else _identity
    except (ImportError, OSError, AttributeError):
        return _identity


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


def load_libc() -> None:
    """Call it before the thread starts. Under gevent, two threads that import one module at once raise."""
    with contextlib.suppress(ImportError):
        importlib.import_module("fcntl")
    _identity_function()
    _send_function()
