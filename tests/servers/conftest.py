import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.servers.web_servers import SCHEMA, Server


@pytest.fixture(scope="session")
def schema(tmp_path_factory):
    file = tmp_path_factory.mktemp("schema") / "neutron.sqlite"
    subprocess.run([sys.executable, "-c", SCHEMA, f"sqlite:///{file}"], check=True)
    return file


@pytest.fixture
def server(schema):
    with tempfile.TemporaryDirectory() as folder:  # short enough for a Unix socket
        yield Server(Path(folder), schema)
