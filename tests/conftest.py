"""Real Neutron and real services, started once for all tests."""

import contextlib
import dataclasses
import os
import shutil
import subprocess
import uuid
from urllib.parse import urlsplit

import pytest

from neutron_perf.lab import Jaeger, Lab, LabSettings
from tests.databases import servers

pytest_plugins = ["tests.browser"]


def pytest_configure(config):
    config.addinivalue_line("markers", "internet: downloads from outside the package registries")


def pytest_runtest_setup(item):
    if item.path.parent.name == "patches" and not shutil.which("patch"):
        pytest.skip("patch is not on PATH")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


def fail_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip. {report.longrepr[2]}"
    return report


def service_url(name):
    variable = f"NEUTRON_PERF_TEST_{name}"
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


@contextlib.contextmanager
def new_vhost():
    broker = urlsplit(service_url("TRANSPORT"))
    rabbitmqctl = shutil.which("rabbitmqctl") or pytest.skip("rabbitmqctl is not on PATH")

    def control(*arguments):
        subprocess.run([rabbitmqctl, "-q", *arguments], check=True, timeout=120)

    vhost = f"neutron-perf-{uuid.uuid4().hex[:12]}"
    control("add_vhost", vhost)
    try:
        control("set_permissions", "-p", vhost, broker.username, ".*", ".*", ".*")
        yield broker._replace(path=f"/{vhost}").geturl()
    finally:
        control("delete_vhost", vhost)


@pytest.fixture(scope="session")
def patch_program():
    return shutil.which("patch") or pytest.skip("patch is not on PATH")


@pytest.fixture(scope="session")
def database_url():
    return service_url("DATABASE")


@pytest.fixture(scope="session")
def mysql_url(tmp_path_factory):
    with servers.mysql(tmp_path_factory.mktemp("mysql")) as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    return service_url("REDIS")


@pytest.fixture
def transport_url():
    with new_vhost() as url:
        yield url


@pytest.fixture(scope="session")
def jaeger():
    if not shutil.which("jaeger-all-in-one"):
        pytest.skip("jaeger-all-in-one is not on PATH")
    with Jaeger() as running:
        yield running


@pytest.fixture(scope="session")
def lab_settings():
    return LabSettings(
        release=os.environ.get("NEUTRON_PERF_TEST_RELEASE") or None,
        osprofiler_key="key-of-the-tests",
        follow_use=False,  # as in production
        config={"DEFAULT": {"vlan_transparent": True, "vlan_qinq": True}},
    )


@pytest.fixture(scope="session")
def lab(lab_settings):
    """One process on SQLite. It holds what earlier tests made."""
    with Lab(lab_settings) as running:
        yield running


@pytest.fixture
def clean_lab(lab):
    lab.reset()
    return lab


@pytest.fixture(scope="session")
def real_lab(lab_settings, database_url):
    """uWSGI, the RPC server and the agent apart, on MariaDB and RabbitMQ."""
    with new_vhost() as transport:
        settings = dataclasses.replace(lab_settings, database=database_url, transport=transport)
        with Lab(settings) as running:
            yield running
