import configparser
import hashlib
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

# The stand-ins always run; devstack's own functions do where there is a checkout.
CHECKOUTS = {"stand-ins": ""}
if os.environ.get("DEVSTACK_DIR"):
    CHECKOUTS["devstack"] = os.environ["DEVSTACK_DIR"]


class Host:
    """A folder in the role of a devstack machine."""

    def __init__(self, root, checkout):
        self.root, self.checkout = root, checkout
        self.data = root / "data/neutron-perf"
        self.config_files = [root / "etc/neutron.conf", root / "etc/plugins/ml2/ml2_conf.ini"]
        self.unit = root / "systemd/devstack@perf-jaeger.service"
        # Laid out as a Jaeger release is. It starts the real Jaeger on PATH.
        launcher, archive = root / "launcher", root / "jaeger.tar.gz"
        launcher.write_text('#!/bin/sh\nexec jaeger-all-in-one "$@"\n')
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(launcher, "jaeger-linux-amd64/jaeger-all-in-one")
        self.settings = [
            f"NEUTRON_PERF_JAEGER_ARCHIVE=file://{archive}",
            f"NEUTRON_PERF_JAEGER_SHA256={hashlib.sha256(archive.read_bytes()).hexdigest()}",
        ]

    def run(self, action, *settings, fails=False):
        (self.root / "localrc").write_text("\n".join([*self.settings, *settings]))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", Path(__file__).with_name("phases.sh"), self.root, action],
            env={**os.environ, "PATH": path, "DEVSTACK_DIR": self.checkout},
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert bool(done.returncode) == fails, done.stdout[-3000:]
        return done.stdout

    def config(self, *files):
        parser = configparser.RawConfigParser(default_section="")
        parser.read(files or self.config_files)
        return {name: dict(parser[name]) for name in parser.sections() if parser[name]}

    def calls(self):
        return (self.root / "calls").read_text().splitlines()


@pytest.fixture(params=CHECKOUTS)
def host(request, tmp_path):
    return Host(tmp_path, CHECKOUTS[request.param])


@pytest.fixture
def best_host(tmp_path):
    return Host(tmp_path, os.environ.get("DEVSTACK_DIR", ""))
