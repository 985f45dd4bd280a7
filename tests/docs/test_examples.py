"""The code in the pages works as it stands."""

import json
import re
import shutil
import subprocess
import sys

import msgspec
import pytest

from neutron_perf import read_traces
from neutron_perf.testing.baseline_file import BaselineFile
from neutron_perf.testing.baselines import Perf
from tests.docs.pages import ROOT, blocks

DEVELOPING = "docs/how-to/developing.md"
STOCK = ROOT / "traces/stock"
REGISTRATION = re.compile(
    r"^Add `(.*)` to `(\w+)` in `(.*)`\.$(?:\nImport it there: `(.*)`)?", re.M
)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Runs a command of a copy of the package, which has all of the page's additions."""
    copy = tmp_path_factory.mktemp("extended")
    shutil.copytree(ROOT / "neutron_perf", copy / "neutron_perf")
    for kind, text in blocks(DEVELOPING):
        if kind == "python":
            file = copy / text.partition("\n")[0].removeprefix("# ")
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
    for line, name, path, imports in REGISTRATION.findall((ROOT / DEVELOPING).read_text()):
        head, start, rest = re.split(rf"(?m)^({name} = .\n)", (copy / path).read_text())
        (copy / path).write_text(f"{head}{imports}\n{start}{line}\n{rest}")

    def run(*words):
        command = [sys.executable, "-m", "neutron_perf", *map(str, words)]
        return subprocess.check_output(command, cwd=copy, text=True)

    return run


def test_a_new_finding(extended):
    findings = json.loads(extended("explain", STOCK, "--json"))["findings"]
    found = next(finding for finding in findings if finding["kind"] == "many-joins")
    assert found["where"]["file"].startswith("neutron/")


def test_a_new_format_and_a_new_command(extended, tmp_path):
    traces = list(read_traces([STOCK]))
    (tmp_path / "plain.json").write_bytes(msgspec.json.encode({"plainTraces": traces}))
    assert extended("count", tmp_path) == f"{len(traces)} traces\n"


def test_a_new_workload(extended, tmp_path):
    assert "list networks" in extended("run", "networks", "--out", tmp_path)
    assert len(read_traces([tmp_path])) == 8
    assert "objects: linear" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "code",
    [text for _, text in blocks("docs/how-to/testing.md") if "(neutron_lab" in text],
    ids=lambda code: re.search(r"def (\w+)", code)[1],
)
def test_the_regression_tests_pass(code, neutron_lab, tmp_path):
    exec(code, names := {"__name__": "example"})
    [test] = (value for name, value in names.items() if name.startswith("test_"))
    perf = Perf(BaselineFile(tmp_path / "test.perf.yaml"), "test", update=True)
    test(*[neutron_lab, perf][: test.__code__.co_argcount])
