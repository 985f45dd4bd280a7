"""A loopback collector that misbehaves on request."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    time: float


def answer(status, body=b"", **headers):
    def send(handler):
        handler.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return send


def hang(handler):
    handler.server.released.wait()
    handler.close_connection = True


def hang_up(handler):
    handler.close_connection = True


def garbage(handler):
    handler.wfile.write(b"\x00\xffnonsense\r\n\r\n")
    handler.close_connection = True


def endless(start, repeated, pause=0.0):
    def send(handler):
        handler.close_connection = True
        handler.wfile.write(start)
        while not handler.server.released.wait(pause):
            handler.wfile.write(repeated)

    return send


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(Request(self.path, dict(self.headers), body, time.monotonic()))
        with contextlib.suppress(OSError):
            (self.server.script.pop(0) if self.server.script else self.server.usual)(self)

    def log_message(self, *args):
        pass


class ScriptedCollector(ThreadingHTTPServer):
    """Gives the answers in `script` in turn, and then `usual`."""

    def __init__(self, *script, usual=None, port=0, tls=None):
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.script = list(script)
        self.usual = usual or answer(200)
        self.requests = []
        self.released = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"otlp+http{'s' if tls else ''}://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *args):
        pass

    def spans(self):
        return [
            span
            for request in self.requests
            for resource in json.loads(request.body)["resourceSpans"]
            for span in resource["scopeSpans"][0]["spans"]
        ]
