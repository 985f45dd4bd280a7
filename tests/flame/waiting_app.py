"""A WSGI application that computes or waits, as its path says."""

import socket
import time


def compute():
    end = time.thread_time() + 0.5
    while time.thread_time() < end:
        sum(range(10_000))


def wait():
    """Blocked in C, as a request is while the database works."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.settimeout(1)
        try:
            ours.recv(1)
        except TimeoutError:
            return


def application(environ, start_response):
    {"/compute": compute, "/wait": wait}.get(environ["PATH_INFO"], int)()
    start_response("200 OK", [])
    return [b""]
