"""run --cloud and clean, with the lab as the cloud."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import time
import uuid
from urllib.parse import urlsplit

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.lab.client import Client
from neutron_perf.results.result_file import read_result
from neutron_perf.workloads import trunk as op
from neutron_perf.workloads.driver.ownership import COLLECTIONS, Owner
from tests.cli.nova import nova
from tests.cli.relay import relay
from tests.export.conftest import certificate  # noqa: F401

ONCE = ["--reruns", "1", "--timeout", "600"]


class Project:
    """A new one in the lab, which the clouds.yaml calls `test`. It has a network of its own."""

    def __init__(self, lab, admin, file):
        self.id, self.admin, self.file, self._lab = uuid.uuid4().hex, admin, file, lab
        self.sign_in_as("member")
        self.network = admin.create("networks", project_id=self.id, name="neutron-perf")["id"]
        self.own = self.resources()

    def sign_in_as(self, role, endpoint=None, **more):
        auth = {"endpoint": endpoint or self._lab.url, "token": f"{role}:{self.id}"}
        cloud = {"auth_type": "admin_token", "auth": auth, **more}
        self.file.write_text(json.dumps({"clouds": {"test": cloud}}))

    def resources(self):
        return {
            (collection, each["id"])
            for collection in (*COLLECTIONS, "subnets")
            for each in self.admin.list(collection, project_id=self.id, fields="id")
        }


@pytest.fixture
def clouds_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    return tmp_path / "clouds.yaml"


@pytest.fixture
def project(lab, clouds_file):
    with contextlib.closing(Client(lab.url, lab.headers())) as admin:
        yield Project(lab, admin, clouds_file)


def run(workload, *flags, out="run"):
    return main(["run", workload, "--cloud", "test", "--out", out, *flags])


def test_failures_are_counted_and_each_round_starts_clean(project, tmp_path, capsys):
    project.admin.request("PUT", f"quotas/{project.id}", {"quota": {"network": 2}})
    flags = ["--times", "2", "--concurrency", "1", "--reruns", "2", "--sla-failures", "49"]
    assert run("create-list-network", *flags) == 2
    assert "network: needs 2, and 1 of 2 are left" in capsys.readouterr().err
    assert project.resources() == project.own and not (tmp_path / "run").exists()
    assert run("create-list-network", *flags, "--ignore-quotas") == 1
    printed = capsys.readouterr()
    assert "50 % of the iterations failed, and the limit is 49 %" in " ".join(printed.out.split())
    assert printed.err.count("Quota exceeded") == 1
    samples = read_result(tmp_path / "run").samples
    creates = [s.status for s in samples if s.operation.endswith("create network")]
    assert creates == [201, 409, 201, 409]
    assert project.resources() == project.own
    assert "127.0.0.1" not in (tmp_path / "run/result.json").read_text()


def test_a_failure_that_ends_the_run_leaves_nothing(project, capsys):
    project.admin.request("PUT", f"quotas/{project.id}", {"quota": {"port": 0}})
    assert run("create-list-port", "--ignore-quotas") == 2
    assert "answered 409 to POST ports" in capsys.readouterr().err.splitlines()[-1]
    assert project.resources() == project.own


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_nothing(project, tmp_path, stop):
    command = [sys.executable, "-m", "neutron_perf", "run", "create-list-network", "--out", "run"]
    command += ["--cloud", "test", "--times", "5000", "--concurrency", "2"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            while len(project.admin.list("networks", project_id=project.id, fields="id")) < 3:
                assert process.poll() is None, process.stderr.read()
                time.sleep(1)
            process.send_signal(stop)
            _, errors = process.communicate(timeout=600)
        finally:
            process.kill()
    if stop == signal.SIGKILL:
        assert project.resources() > project.own
        assert main(re.search("`neutron-perf (clean .*)`", errors)[1].split()) == 0
    else:
        assert process.returncode == 130
        assert read_result(tmp_path / "run").stopped == "interrupted by SIGINT"
    assert project.resources() == project.own


def test_what_another_put_on_our_network_stays(project):
    owner = Owner(project.admin)
    shared, _ = owner.client.create_many("networks", [{"project_id": project.id}] * 2)
    subnet = project.admin.create(
        "subnets", network_id=shared["id"], project_id=project.id, cidr="10.0.0.0/24", ip_version=4
    )
    with pytest.raises(UserError, match="has a subnet that this run did not make"):
        owner.sweep()
    stayed = {("networks", shared["id"]), ("subnets", subnet["id"])}
    assert project.resources() == project.own | stayed


def test_tls_is_as_clouds_yaml_says(project, lab, certificate, capsys):  # noqa: F811
    context, ca_file = certificate
    clean = ["clean", "--cloud", "test", uuid.uuid4().hex]
    with relay(urlsplit(lab.url).port, tls=context) as port:
        for options, status in (({}, 2), ({"cacert": ca_file}, 0), ({"verify": False}, 0)):
            project.sign_in_as("member", f"https://127.0.0.1:{port}", **options)
            assert main(clean) == status
    assert "CERTIFICATE_VERIFY_FAILED" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clouds: {other: {auth_type: none}}", "Cloud test was not found"),
        ("clouds:\n  test:\n    password: hunter2: x", "line 3, is not valid YAML"),
        ("clouds: [test]", "cannot use cloud 'test'"),
        ("clouds: {test: {password: hunter2\xe9}}", "is not UTF-8"),
    ],
)
def test_a_bad_clouds_yaml_gets_one_line(clouds_file, text, cause, capsys):
    clouds_file.write_text(text, encoding="latin-1")
    assert run("create-list-port") == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and "hunter2" not in line
    assert not clouds_file.with_name("run").exists()


@pytest.mark.slow
def test_trunks_bound_without_nova(project, lab, tmp_path):
    project.sign_in_as("admin")
    flags = ["--sizes", "1", "--repeats", "1", "--workflows", "one-by-one,at-boot"]
    assert run("trunk", "--host", lab.agent.host, *flags) == 0
    measured = read_result(tmp_path / "run").by_operation()
    assert measured[op.ADD_ONE][1][0].statements > 50
    assert measured[op.LIST_UNRELATED][1][0].items == 1
    assert op.BOOT_SETTLED in measured
    assert project.resources() == project.own


@pytest.mark.slow
def test_servers_booted_through_nova(project, lab, tmp_path, capsys):
    servers = {"theirs": {"id": "theirs", "name": "neutron-perf"}}
    with nova(project.admin, lab.agent.host, servers) as port:
        project.sign_in_as(
            "member",
            compute_endpoint_override=f"http://127.0.0.1:{port}/compute/v2.1",
            image_endpoint_override=f"http://127.0.0.1:{port}/image/v2.0",
        )
        flags = [*ONCE, "--times", "2", "--concurrency", "2", "--flavor", "tiny", "--image"]
        assert run("netcreate-boot", *flags, "ubuntu") == 2
        assert "ubuntu" in capsys.readouterr().err
        assert run("netcreate-boot", *flags, "cirros") == 0
    assert len(read_result(tmp_path / "run").by_operation()["netcreate-boot: boot"][2]) == 2
    assert list(servers) == ["theirs"]
    assert project.resources() == project.own
