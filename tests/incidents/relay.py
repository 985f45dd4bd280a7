"""Stands before a service on loopback or a Unix socket, and makes it slow or unreachable."""

import contextlib
import select
import socket
import socketserver
import time
from pathlib import Path

from neutron_perf.lab.process.processes import LOOPBACK
from tests.cli.relay import serving


class Relay:
    """`target` is a port on loopback or a Unix socket's path, and so is `address`."""

    def __init__(self, target, stack):
        self._target = target
        self._delay = None
        self._is_cut = False
        self._connections = set()
        self._hits = []
        if isinstance(target, Path):
            self.address = target.with_suffix(".relay")
            server = socketserver.ThreadingUnixStreamServer(str(self.address), self._handle)
        else:
            server = socketserver.ThreadingTCPServer((LOOPBACK, 0), self._handle)
            self.address = server.server_address[1]
        server.socket.listen(128)
        stack.enter_context(serving(server))

    @contextlib.contextmanager
    def slowed(self, seconds):
        """Holds back all that is sent to the service. Gives the times at which it did."""
        self._hits, self._delay = [], seconds
        try:
            yield self._hits
        finally:
            self._delay = None

    @contextlib.contextmanager
    def cut(self):
        """Closes each connection, old or new. Gives the times at which it did."""
        self._hits, self._is_cut = [], True
        for near in self._connections.copy():
            self._hits.append(time.time())
            with contextlib.suppress(OSError):
                near.shutdown(socket.SHUT_RDWR)
        try:
            yield self._hits
        finally:
            self._is_cut = False

    def _handle(self, near, *_):
        self._connections.add(near)
        try:
            if self._is_cut:
                self._hits.append(time.time())
                return
            with contextlib.suppress(OSError), socket.socket(near.family) as far:
                if near.family == socket.AF_UNIX:
                    far.connect(str(self._target))
                else:
                    far.connect((LOOPBACK, self._target))
                    for end in (near, far):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._copy(near, far)
        finally:
            self._connections.discard(near)

    def _copy(self, near, far):
        while data := (source := select.select([near, far], [], [])[0][0]).recv(2**18):
            if source is near and (delay := self._delay) is not None:
                self._hits.append(time.time())
                time.sleep(delay)
            (far if source is near else near).sendall(data)
