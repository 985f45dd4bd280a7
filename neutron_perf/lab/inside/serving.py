"""Serves connections under threads and under eventlet alike."""

import contextlib
import json
import logging
import os
import socketserver
import threading
from typing import Any

LOG = logging.getLogger(__name__)


def serve_in_background(server: socketserver.TCPServer) -> None:
    # serve_forever() waits in poll(), which would stop every green thread.
    def accept() -> None:
        while True:
            server.process_request(*server.get_request())

    threading.Thread(target=accept, daemon=True).start()


def serve_commands(commands: object, path: str) -> None:
    """The owner calls the object's methods through this Unix socket: one JSON line each way."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            command, arguments = json.loads(self.rfile.readline())
            try:
                answer = [None, getattr(commands, command)(**arguments)]
            except Exception as error:
                LOG.exception("The lab could not %s", command)
                first_line = str(error).partition("\n")[0]
                answer = [f"{type(error).__name__}: {first_line}", None]
            with contextlib.suppress(BrokenPipeError):
                self.wfile.write(json.dumps(answer, default=_as_data).encode())

    # The socket's name tells the owner that all is ready, so it appears last.
    server = socketserver.ThreadingUnixStreamServer(f"{path}~", Handler)
    server.daemon_threads = True
    serve_in_background(server)
    os.rename(f"{path}~", path)


def _as_data(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return dict(value.items()) if hasattr(value, "obj_fields") else str(value)
