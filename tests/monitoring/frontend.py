"""A simulated query frontend before a real Prometheus.

It rounds a range query down to its step, as Thanos's does. It wants a tenant, as Mimir's does, and
a bearer token, as OpenShift's does.
"""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import requests

TENANT, TOKEN = "east", "s3cret"


class Frontend(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path.endswith("/query_range"):
            step = float(form["step"].removesuffix("ms")) / 1000
            form |= {end: float(form[end]) // step * step for end in ("start", "end")}
        if self.headers["X-Scope-OrgID"] != TENANT:
            status, body = 401, b"no org id"
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, body = 403, b"Forbidden"
        else:
            answer = requests.post(self.server.behind + self.path, form, timeout=120)
            status, body = answer.status_code, answer.content
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def frontend(behind):
    with HTTPServer(("127.0.0.1", 0), Frontend) as server:
        server.behind = behind
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
