"""From enable_plugin to a finding, with a real pip, Neutron and Jaeger, inside one folder."""

import contextlib
import json
import shutil
import time

import psutil
import pytest

from neutron_perf.lab import Lab, LabSettings, releases
from tests import environments
from tests.environments import CHECKOUT
from tests.export import receivers
from tests.export.samples import wait_for
from tests.lab.client import Api
from tests.monitoring.prometheus import get

# The oldest on devstack's platforms.
PYTHON = "3.12"


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def host(best_host):
    """As stack.sh leaves it before the plugin's turn: Neutron and the client are installed."""
    shutil.which("jaeger-all-in-one") or pytest.skip("jaeger-all-in-one is not on PATH")
    host, root = best_host, best_host.root
    constraints = root / "requirements/upper-constraints.txt"
    # The real one only takes a project's own line out of the constraints, and we have none.
    script(root / "requirements/.venv/bin/edit-constraints", "")
    shutil.copy(CHECKOUT / "constraints/29.txt", constraints)
    wanted = ("-c", constraints, *environments.NEUTRON, "python-openstackclient")
    environments.new_venv(root / "venv", environments.python(PYTHON), *wanted)

    host.environment = environments.plain_environment()
    host.environment |= {"PIP_CACHE_DIR": str(root / "cache"), "PIP_COMPILE": "0"}
    host.environment.pop("PYTHONDONTWRITEBYTECODE", None)
    host.choose_ports()
    host.settings += [
        f"GITDIR[neutron-perf]={environments.copy_of_checkout(root / 'neutron-perf')}",
        f"REQUIREMENTS_DIR={constraints.parent}",
        "Q_AGENT=openvswitch Q_ML2_PLUGIN_MECHANISM_DRIVERS=openvswitch",
        "Q_ML2_TENANT_NETWORK_TYPE=vxlan",
    ]
    return host


def has_attached(spy):
    """Its third thread waits for Ctrl-C, from when it samples."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return time.time() - spy.create_time() > 2 and spy.num_threads() > 2
    return False


def shell_of_the_user(host, lab):
    """Neither virtual environment is on its PATH."""
    root, links = host.root, host.root / "bin"
    (links / "openstack").symlink_to(root / "venv/bin/openstack")  # as stack.sh does
    script(links / "sudo", 'exec "$@"')
    cloud = json.loads(lab.clouds_file.read_text())["clouds"]["lab-admin"]
    (root / "clouds.yaml").write_text(json.dumps({"clouds": {"devstack-admin": cloud}}))
    # flame samples every Neutron on the machine, so it is shown only this one.
    pids = [pid for family in lab.pids.values() for pid in family]
    (root / "site").mkdir()
    (root / "site/sitecustomize.py").write_text(f"import psutil\npsutil.pids = lambda: {pids}\n")
    return {
        "PATH": f"{links}:/usr/bin:/bin",
        "HOME": str(root),
        "PYTHONPATH": str(root / "site"),
        "OS_CLIENT_CONFIG_FILE": str(root / "clouds.yaml"),
    }


def test_install_boot_and_run_what_the_plugin_printed(host, monkeypatch):
    venv = host.root / "venv"
    before = environments.installed(venv)
    log = host.run("stack")
    assert before < environments.installed(venv)
    printed = (host.data / "README").read_text().splitlines()
    assert all(f"neutron-perf: {line}\n" in log for line in printed)

    # Neutron must find the package that pip installed, and no other.
    monkeypatch.setattr(releases, "lend_package", lambda folder: None)
    with contextlib.ExitStack() as stack:
        stack.enter_context(host.jaeger())
        stack.enter_context(host.service("perf-metrics", ("127.0.0.1", host.metrics_port)))
        # The lab adds a database, a transport and logins, and nothing of neutron-perf's.
        settings = LabSettings(python=venv / "bin/python", plugin=False, config=host.config())
        lab = stack.enter_context(Lab(settings))
        shell = shell_of_the_user(host, lab)
        host.environment["PYTHONPATH"] = shell["PYTHONPATH"]
        keeper = stack.enter_context(host.service("perf-flame"))
        del host.environment["PYTHONPATH"]
        api = Api(lab)
        network = api.port_on_new_network()["network_id"]
        ports = api.succeed("POST", "ports", {"ports": [{"network_id": network}] * 12})["ports"]
        api.boot(ports[0]["id"])

        def traces_with(text):
            files = (host.data / "traces").glob("*.json")
            return [file.name[:32] for file in files if text in file.read_text()]

        wait_for(lambda: traces_with("neutron_perf.port_event"))
        counted = 'neutron_perf_requests_total{filters="",operation="POST /v2.0/ports"} 2.0'
        wait_for(lambda: counted in get(f"http://127.0.0.1:{host.metrics_port}/metrics").text)
        commands = (host.root / "neutron-perf/devstack/try-commands.sh", host.data / "README")
        wait_for(lambda: any(map(has_attached, psutil.Process(keeper.pid).children())), 120)
        keeper.terminate()
        assert keeper.wait(120) == 0
        output = environments.run(*commands, env=shell, cwd=host.root, with_errors=True)

        signed = output.split("Trace ID: ")[1].split()[0].replace("-", "")
        wait_for(lambda: receivers.spans_in_jaeger(host.jaeger_url, signed))
    assert ports[0]["id"] in output  # openstack
    assert "in POST /v2.0/ports" in output  # a finding
    assert "POST /v2.0/ports" in output.split("$ neutron-perf top")[1].split("$ sudo")[0]
    assert "neutron" in min(host.root.glob("out/flame-*/flame.svg")).read_text()
    assert "Running Python, from " in output  # the past
    assert "Problems: 0" in output

    host.run("clean")
    assert not (venv / "bin/neutron-perf").exists()
