"""Starts the database servers that clouds run besides one MariaDB, each on loopback."""

import contextlib
import getpass
import os
import subprocess
from pathlib import Path

import pymysql
import pytest

from tests.export.receivers import free_port
from tests.export.samples import wait_for

# A test's server needs to survive no crash.
QUICK = ["--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync"]


def installed(name):
    """The folder or file that NEUTRON_PERF_TEST_<name> names."""
    variable = f"NEUTRON_PERF_TEST_{name}"
    return Path(os.environ.get(variable) or pytest.skip(f"{variable} is not set"))


def execute(port, *statements):
    """The rows of the last."""
    login = {"host": "127.0.0.1", "port": port, "user": "root", "autocommit": True}
    login["ssl_disabled"] = True  # Loading the certificates takes longer than any statement here.
    with pymysql.connect(**login) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchall()


@contextlib.contextmanager
def running(command, log, is_ready, environment=None):
    def has_started():
        assert process.poll() is None, log.read_text()[-3000:]
        with contextlib.suppress(pymysql.OperationalError):
            return is_ready()

    with (
        log.open("a") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as process,
    ):
        try:
            wait_for(has_started, 300)
            yield process
        finally:
            process.kill()


def server_options(folder, port):
    return [
        "--no-defaults",
        f"--user={getpass.getuser()}",
        f"--datadir={folder}/data",
        "--socket=socket",  # in the data folder, since a whole path can be too long
        "--bind-address=127.0.0.1",
        f"--port={port}",
        *QUICK,
    ]


@contextlib.contextmanager
def mysql(folder):
    """With transaction ids from two servers, and invisible keys, as a replicated one has."""
    port = free_port()
    command = [installed("MYSQL") / "bin" / "mysqld", *server_options(folder, port), "--mysqlx=OFF"]
    subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
    command += ["--gtid-mode=ON", "--enforce-gtid-consistency", "--sync-binlog=0"]
    with running(command, folder / "log", lambda: execute(port, "SELECT 1")):
        execute(port, "SET GLOBAL gtid_purged = '+3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5'")
        yield f"mysql+pymysql://root@127.0.0.1:{port}/"
