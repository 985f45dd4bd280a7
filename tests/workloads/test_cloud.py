"""Proxies, quotas and volumes. The lab is the cloud, and Nova and Cinder are simulated."""

import argparse
import base64
import uuid
from urllib.parse import urlsplit

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.workloads.runner.cloud import CloudRun
from tests.cli.nova import nova
from tests.cli.relay import proxy, relay
from tests.cli.test_run_cloud import clouds_file, project  # noqa: F401
from tests.export.conftest import certificate  # noqa: F401

CLEAN = ["clean", "--cloud", "test", uuid.uuid4().hex]

# ruff: noqa: F811


@pytest.fixture
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_environment_chooses_the_proxy(
    project, lab, certificate, no_proxies, monkeypatch, scheme
):
    (context, ca_file), seen = certificate, []
    tls = context if scheme == "https" else None
    with relay(urlsplit(lab.url).port, tls=tls) as port, proxy(seen) as proxy_port:
        project.sign_in_as("member", f"{scheme}://127.0.0.1:{port}", cacert=ca_file)
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"http://me:p%40ss@127.0.0.1:{proxy_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert main(CLEAN) == 0 and not seen
        monkeypatch.delenv("NO_PROXY")
        assert main(CLEAN) == 0
    assert len(seen) >= 5  # a list of each kind of resource
    assert all(base64.b64encode(b"me:p@ss").decode() in head for head in seen)
    assert all(head.startswith("CONNECT") == bool(tls) for head in seen)


@pytest.mark.parametrize(("scheme", "cause"), [("http", "proxy failed"), ("ftp", "must look like")])
def test_a_bad_proxy_is_named_without_its_password(
    project, no_proxies, monkeypatch, capsys, scheme, cause
):
    with proxy([]) as closed:
        pass
    monkeypatch.setenv("HTTP_PROXY", f"{scheme}://me:hunter2@127.0.0.1:{closed}")
    assert main(CLEAN) == 2
    error = capsys.readouterr().err
    assert cause in error and "hunter2" not in error


def test_neutrons_quotas_count_what_the_project_has_already(project):
    quota = {"network": 3, "port": 0, "security_group": 2}
    project.admin.request("PUT", f"quotas/{project.id}", {"quota": quota})
    cloud = CloudRun("test", 600, servers=False)
    cloud.require({"network": 2, "subnet": 10**6, "security_group": 1})
    with pytest.raises(UserError) as raised:
        cloud.require({"network": 3, "port": 1, "security_group": 2})
    for words in ("network: needs 3, and 2 of 3", "port: needs 1", "group: needs 2, and 1 of 2"):
        assert words in str(raised.value)


def test_a_server_boots_from_a_volume_within_novas_and_cinders_quotas(project, lab):
    servers = {}
    with nova(project.admin, lab.agent.host, servers) as port:
        project.sign_in_as(
            "member",
            compute_endpoint_override=f"http://127.0.0.1:{port}/compute/v2.1",
            image_endpoint_override=f"http://127.0.0.1:{port}/image/v2.0",
            block_storage_endpoint_override=f"http://127.0.0.1:{port}/volume/v3",
        )
        cloud = CloudRun("test", 600, servers=True)
        flags = {"image": "cirros", "flavor": "tiny"}
        with pytest.raises(UserError, match="needs --boot-volume 3 or more"):
            cloud.compute(argparse.Namespace(**flags, boot_volume=2))
        compute = cloud.compute(argparse.Namespace(**flags, boot_volume=6))
        cloud.require({"server": 2})
        with pytest.raises(UserError, match=r"\(cores: needs 6, and 5 .*gigabytes: needs 18, and"):
            cloud.require({"server": 3})

        compute.boot(
            cloud.owner.client.create("ports", network_id=project.network)["id"], trace=False
        )
        [[disk]] = (server["block_device_mapping_v2"] for server in servers.values())
        assert (disk["destination_type"], disk["volume_size"]) == ("volume", 6)
        assert disk["boot_index"] == 0 and disk["delete_on_termination"]
        cloud.clean_up()
    assert not servers


def test_quotas_that_cannot_be_read_only_warn(project, capsys):
    CloudRun("test", 600, servers=True).require({"server": 1})  # this cloud has no Nova
    assert "not all quotas could be checked" in capsys.readouterr().err
