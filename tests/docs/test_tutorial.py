"""Follows the tutorial as a reader would, and finds the output that it shows.

Only the port differs from the page, since 9696 may be another Neutron's.
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import ROOT, blocks

TIMES = re.compile(r"(?<=dur=)[\d.]+|[\d.]+ ?(?:ms|s|%)(?!\w)")
END = "@status"


class Terminal:
    def __init__(self, folder):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("NEUTRON_PERF_LAB")}
        self.shell = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=environment | {"NEUTRON_PERF_FAILURES": str(folder), "no_proxy": "127.0.0.1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, commands, until=END):
        print(f"{commands}echo {END} $?", file=self.shell.stdin, flush=True)
        output = ""
        for line in self.shell.stdout:
            output += line
            if until in line or END in line:
                break
        return output

    def close(self):
        os.killpg(self.shell.pid, signal.SIGTERM)
        self.shell.communicate()


def comparable(text):
    return " ".join(TIMES.sub("TIME", text).split())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.mark.parametrize("installs", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_tutorial(tmp_path, installs):
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    port, checkout = free_port(), tmp_path / "checkout"
    page = [
        (kind, text.replace("9696", port)) for kind, text in blocks("docs/tutorial/first-fix.md")
    ]
    (_, install), (_, serve), *rest = page
    if installs:
        ignored = shutil.ignore_patterns(".*", "out", "build", "*.egg-info")
        shutil.copytree(ROOT, checkout, symlinks=True, ignore=ignored)
        subprocess.run(["bash", "-ec", install], cwd=checkout, check=True)
    else:
        checkout.mkdir()
        (checkout / ".venv").symlink_to(sys.prefix)

    outputs = []
    with contextlib.ExitStack() as stack:
        first, second = (stack.enter_context(contextlib.closing(Terminal(checkout))) for _ in "12")
        output = first.run(serve, until="Ctrl-C")
        assert END not in output, output
        for kind, text in rest:
            if kind == "sh":
                outputs.append(output := second.run(text))
                assert output.endswith(f"{END} 0\n") or "1 failed" in output, output
            elif kind == "python":
                Path(checkout, "out/tutorial/test_rules.py").write_text(text)
            else:
                for part in text.split("...\n"):
                    assert comparable(part) in comparable(output), output
    assert "1 passed" in outputs[-2] and "better: " in outputs[-1]
