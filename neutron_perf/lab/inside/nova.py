"""The simulated Nova: it takes Neutron's events, and plugs booted ports into a real switch.

python -m neutron_perf.lab.inside.nova LISTENING_FD [SWITCH_DATABASE INTERFACE_TYPE]
"""

import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from neutron_perf.lab.inside import NOVA_EVENTS_FILE

MAX_BODY_BYTES = 2**24


class EventHandler(BaseHTTPRequestHandler):
    """POST /os-server-external-events. It accepts every event, and keeps a list of them."""

    def do_POST(self) -> None:
        try:
            length = min(max(int(self.headers["Content-Length"]), 0), MAX_BODY_BYTES)
            events = [
                event | {"code": 200} for event in json.loads(self.rfile.read(length))["events"]
            ]
        except (ValueError, TypeError, KeyError):
            self.send_error(400, "the simulated Nova takes only external events")
            return
        with open(NOVA_EVENTS_FILE, "a", encoding="utf-8") as file:
            file.write("".join(f"{json.dumps(event)}\n" for event in events))
        body = json.dumps({"events": events}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main(listening_fd: str, *switch: str) -> None:
    listener = socket.socket(fileno=int(listening_fd))
    server = ThreadingHTTPServer(listener.getsockname(), EventHandler, bind_and_activate=False)
    server.socket = listener
    if switch:
        from neutron_perf.lab.inside.nova_switch import plug_ports  # which imports ovsdbapp

        threading.Thread(target=server.serve_forever, daemon=True).start()
        plug_ports(*switch)
    else:
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
