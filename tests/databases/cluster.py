"""Three Galera nodes behind HAProxy, which sends everything to the first that is up."""

import contextlib
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.lab.process.daemons import search_path
from tests.databases.servers import execute, installed, running, server_options
from tests.export.receivers import free_port

# What the install guide grants: everything on Neutron's database, and nothing on the server.
USER = (
    "CREATE USER neutron@'127.0.0.1' IDENTIFIED BY 'secret'",
    r"GRANT ALL ON `neutron\_%`.* TO neutron@'127.0.0.1'",
)
# Each node starts from the same files, so a transfer only passes on their position.
TRANSFER = """#!/bin/sh
position="$(dirname "$0")/position"
case "$*" in
*"--role donor"*)
    while [ "$1" != --gtid ]; do shift; done
    echo "$2" >"$position.new" && mv "$position.new" "$position"
    echo "done $2" ;;
*)
    echo "ready 127.0.0.1"
    for _ in $(seq 1200); do [ -e "$position" ] || sleep 0.1; done
    cat "$position" && rm "$position" ;;
esac
"""
HAPROXY = """
defaults
    mode tcp
    timeout connect 5s
    timeout client 1h
    timeout server 1h
    retries 5
    option redispatch 1
"""


def program(name):
    return shutil.which(name, path=search_path()) or pytest.skip(f"{name} is not on PATH")


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._library = folder, installed("GALERA")
        self.ports, self._gossip = ([free_port() for _ in range(3)] for _ in range(2))
        install = [program("mariadb-install-db"), *server_options(folder / "0", 0)[:3]]
        install.append("--auth-root-authentication-method=normal")
        subprocess.run(install, check=True, capture_output=True)
        (script := folder / "wsrep_sst_copied").write_text(TRANSFER)
        script.chmod(0o755)
        with self._node(0) as first:
            first.terminate()
            first.wait()
        for number in "12":
            shutil.copytree(folder / "0", folder / number)
        self.nodes = [stack.enter_context(self._node(number)) for number in range(3)]
        execute(self.ports[0], *USER)
        self.url = self._proxy(folder, stack, "writer", " backup")
        self.any_node_url = self._proxy(folder, stack, "any", "")

    def url_of(self, port):
        return f"mysql+pymysql://neutron:secret@127.0.0.1:{port}/"

    def _node(self, number):
        folder, port = self._folder, self.ports[number]
        *peers, own = (f"127.0.0.1:{each}" for each in self._gossip[: number + 1])
        options = (
            f"gmcast.listen_addr=tcp://{own};ist.recv_addr=127.0.0.1:{free_port()};gcache.size=16M;"
            "evs.suspect_timeout=PT15S;evs.inactive_timeout=PT30S;evs.install_timeout=PT15S"
        )
        command = [
            program("mariadbd"),
            *server_options(folder / str(number), port),
            *("--binlog-format=ROW", "--innodb-autoinc-lock-mode=2", "--skip-name-resolve"),
            *("--wsrep-on", f"--wsrep-provider={self._library}", "--wsrep-sst-method=copied"),
            f"--wsrep-cluster-address=gcomm://{','.join(peers)}",
            f"--wsrep-node-address={own}",
            f"--wsrep-provider-options={options}",
        ]
        environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
        return running(command, folder / f"{number}.log", lambda: is_synced(port), environment)

    def _proxy(self, folder, stack, name, role):
        port = free_port()
        lines = [f"listen {name}", f"bind 127.0.0.1:{port}", "balance roundrobin"] + [
            f"server n{node} 127.0.0.1:{node} check inter 200ms fall 1{role * bool(number)}"
            for number, node in enumerate(self.ports)
        ]
        (config := folder / f"{name}.cfg").write_text(HAPROXY + "\n".join(lines) + "\n")
        command = [program("haproxy"), "-db", "-f", config]
        stack.enter_context(
            running(command, folder / f"{name}.log", lambda: execute(port, "SELECT 1"))
        )
        return self.url_of(port)


def is_synced(port):
    return execute(port, "SHOW STATUS LIKE 'wsrep_local_state_comment'")[0][1] == "Synced"


@contextlib.contextmanager
def galera(folder):
    with contextlib.ExitStack() as stack:
        yield Cluster(folder, stack)


@contextlib.contextmanager
def lagging_node(cluster):
    """The third node takes long over each row of a table that another client keeps writing."""
    first, _, third = cluster.ports
    execute(first, "CREATE DATABASE flood", "CREATE TABLE flood.lines_ (id SERIAL)")
    execute(
        third,
        "SET wsrep_sync_wait = 15",
        "SELECT * FROM flood.lines_",
        "SET wsrep_on = 0",
        "CREATE TRIGGER flood.slow AFTER INSERT ON flood.lines_ FOR EACH ROW DO SLEEP(0.5)",
        "SET GLOBAL slave_run_triggers_for_rbr = YES",
        "SET GLOBAL wsrep_provider_options = 'gcs.fc_limit=1;gcs.fc_factor=0.1'",
    )
    stop = threading.Event()

    def flood():
        while not stop.is_set():
            execute(first, "INSERT INTO flood.lines_ VALUES ()")

    with ThreadPoolExecutor(1) as pool:
        flooding = pool.submit(flood)
        try:
            yield
        finally:
            stop.set()
            flooding.result()
            execute(first, "DROP DATABASE flood")
            execute(third, "SET GLOBAL wsrep_provider_options = 'gcs.fc_limit=16;gcs.fc_factor=1'")
