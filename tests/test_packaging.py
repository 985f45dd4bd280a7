import json
import shutil
import sys

import pytest

from neutron_perf.cli.main import COMMANDS
from tests import environments
from tests.environments import CHECKOUT, run

NEED_A_LAB = {"check"}  # it is a pytest run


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

    def patches_in(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.patch")}

    [shipped] = venv.glob("lib/*/site-packages/neutron_perf/patching/series")
    assert patches_in(shipped) == patches_in(CHECKOUT / "patches")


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
