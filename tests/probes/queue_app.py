"""A WSGI application that answers what the probe knows. The path is how long it then sleeps."""

import json
import os
import time

from neutron_perf.probes.process import web_server

web_server.proxy_sets_request_start = "PROXY_SETS_REQUEST_START" in os.environ


def application(environ, start_response):
    queued = web_server.queued_us(environ)
    environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
    time.sleep(float(environ["PATH_INFO"].rpartition("/")[2]))
    known = {"queued": queued, "listen": web_server.listen_queue(), **web_server.workers()}
    body = json.dumps(known).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


if __name__ == "__main__":
    import socket
    import sys

    import eventlet.greenio
    import eventlet.wsgi

    listener = eventlet.greenio.GreenSocket(socket.socket(fileno=int(sys.argv[1])))
    eventlet.wsgi.server(listener, application, log_output=False)
