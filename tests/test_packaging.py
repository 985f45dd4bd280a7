import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from neutron_perf.cli.main import COMMANDS
from tests import environments
from tests.environments import CHECKOUT, run

NEED_A_LAB = {"check", "try"}  # They always start one.


def files_in(package):
    """With the patches and constraints, which it reaches through links."""
    return {
        Path(folder, name).relative_to(package)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if not name.endswith((".pyc", ".md"))
    }


def test_the_oldest_python_compiles_the_package_and_imports_the_recorder(tmp_path):
    python = shutil.which("python3.10") or pytest.skip("python3.10 is not on PATH")
    source = environments.copy_of_checkout(tmp_path / "source")
    run(python, "-m", "compileall", "-q", source / "neutron_perf")
    modules = "neutron_perf.recording.tracer, neutron_perf.counters.store.writer"
    run(python, "-c", f"import sys; sys.path.insert(0, {str(source)!r}); import {modules}")


def test_the_cli_extra_alone_is_enough_for_a_laptop(tmp_path):
    source = environments.copy_of_checkout(tmp_path / "source")
    venv = environments.new_venv(tmp_path / "venv", sys.executable, f"{source}[cli]")
    assert not [line for line in environments.installed(venv) if line.startswith("neutron==")]

    page = tmp_path / "page.html"
    output = run(venv / "bin/neutron-perf", "explain", CHECKOUT / "traces", "--html", page)
    assert "neutron/services/trunk" in output
    assert "neutron/services/trunk" in page.read_text()
    modules = ", ".join(f"neutron_perf.cli.{name}" for name in COMMANDS.keys() - NEED_A_LAB)
    run(venv / "bin/python", "-c", f"import {modules}")

    [installed] = venv.glob("lib/*/site-packages/neutron_perf")
    assert files_in(installed) == files_in(CHECKOUT / "neutron_perf")


@pytest.mark.slow
@pytest.mark.parametrize("release", sorted(p.stem for p in CHECKOUT.glob("constraints/*.txt")))
def test_pip_without_constraints_moves_nothing_that_neutron_has(release, tmp_path):
    constraints = CHECKOUT / f"constraints/{release}.txt"
    venv = environments.new_venv(
        tmp_path / "venv", sys.executable, "-c", constraints, *environments.NEUTRON
    )
    source = environments.copy_of_checkout(tmp_path / "source")
    report = tmp_path / "report.json"
    run(venv / "bin/pip", "install", "--dry-run", "--report", report, f"{source}[cli]")

    def canonical(name):
        return name.lower().replace("_", "-").replace(".", "-")

    new = {
        canonical(each["metadata"]["name"]) for each in json.loads(report.read_text())["install"]
    }
    assert {"neutron-perf", "scipy"} <= new
    assert not new & {canonical(line.partition("==")[0]) for line in environments.installed(venv)}


def test_the_shell_scripts_pass_shellcheck():
    shellcheck = shutil.which("shellcheck") or pytest.skip("shellcheck is not on PATH")
    patterns = (".ci/run", "devstack/*.sh", "devstack/settings", "devstack/lib/*", "tests/**/*.sh")
    run(shellcheck, "-x", *(path for each in patterns for path in CHECKOUT.glob(each)))
