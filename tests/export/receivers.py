"""Reads traces back from real receivers."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import redis
import requests


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def spans_in_jaeger(url, trace_id):
    with requests.Session() as session:
        session.trust_env = False
        found = session.get(f"{url}/api/traces/{trace_id}", timeout=60).json()["data"]
    return found[0]["spans"] if found else []


def osprofiler_show(redis_url, base_id, form):
    command = [Path(sys.executable).with_name("osprofiler"), "trace", "show", form, base_id]
    return subprocess.check_output([*command, "--connection-string", redis_url], text=True)


def osprofiler_points(redis_url, base_id):
    """Each point of the report by its span id, with its parent's."""
    points, pending = {}, [(None, json.loads(osprofiler_show(redis_url, base_id, "--json")))]
    while pending:
        parent, node = pending.pop()
        for child in node["children"]:
            span_id = child["trace_id"].replace("-", "")[16:]
            points[span_id] = (parent, child["info"])
            pending.append((span_id, child))
    return points


def forget_in_redis(redis_url, base_id):
    redis.Redis.from_url(redis_url).delete(f"osprofiler_opt:{base_id}")
