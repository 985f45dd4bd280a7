import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest

OVS = (
    "Q_AGENT=openvswitch",
    "Q_ML2_PLUGIN_MECHANISM_DRIVERS=openvswitch,l2population",
    "ENABLED_SERVICES=q-svc,q-agt,q-l3",
)
START, STOP = (
    [f"systemctl {verb} devstack@perf-{name}.service" for name in ("jaeger", "metrics", "flame")]
    for verb in ("start", "stop")
)
PATCH = "--- a/neutron/{0}\n+++ b/neutron/{0}\n@@ -1 +1 @@\n-slow\n+fast\n"


def test_one_line_gives_a_traced_cloud(host):
    log = host.run("stack")
    config, key_file = host.config(), host.data / "hmac_key"
    key = key_file.read_text().strip()
    assert config["DEFAULT"]["service_plugins"] == "trunk,neutron_perf"
    assert config["ml2"]["mechanism_drivers"] == "ovn,neutron_perf"
    assert config["neutron_perf"] == {
        "sample_rate": "1.0",
        "sample_in_full": "true",
        "exporters": f"jaeger+http://127.0.0.1:14268,file://{host.data}/traces",
        "counters_folder": f"{host.root}/data/neutron/neutron_perf/counters",
        "include": ANY,
        "exclude": ANY,
        "proxy_sets_request_start": "True",
    }
    assert (config["profiler"]["enabled"], config["profiler"]["hmac_keys"]) == ("True", key)
    assert re.fullmatch("[0-9a-f]{48}", key)
    assert key not in log
    assert key_file.stat().st_mode & 0o777 == 0o600
    checkout = Path(__file__).parents[2]
    assert host.calls() == [f"pip install -e {checkout}[cli]", *START]
    assert (host.root / "bin/neutron-perf").readlink() == host.root / "venv/bin/neutron-perf"
    assert os.access(host.data / "jaeger-all-in-one", os.X_OK)
    assert "http://127.0.0.1:16686" in log


def test_stacking_twice_changes_nothing_and_the_rest_undoes_it(host):
    extra = (*OVS, "NEUTRON_PERF_EXPORTERS='otlp+http://collector/in?a=b&c=d'")
    host.run("stack", *extra)
    first = host.config()
    assert first["ml2"]["mechanism_drivers"] == "openvswitch,l2population,neutron_perf"
    assert first["neutron_perf"]["exporters"].endswith(",otlp+http://collector/in?a=b&c=d")
    assert first["agent"]["extensions"] == "neutron_perf"
    assert host.config(host.root / "etc/l3_agent.ini") == {"agent": {"extensions": "neutron_perf"}}
    host.run("stack", *extra)
    assert host.config() == first

    host.run("unstack", *extra)
    assert host.calls()[-4:] == [START[-1], *STOP]
    assert host.config()["DEFAULT"]["service_plugins"] == "trunk"
    assert host.config()["ml2"]["mechanism_drivers"] == "openvswitch,l2population"
    assert not {"neutron_perf", "profiler", "agent"} & set(host.config())
    assert not host.config(host.root / "etc/l3_agent.ini")
    host.run("clean", *extra)
    assert host.calls()[-1] == "pip uninstall neutron-perf"
    assert not host.data.exists()
    assert not any((host.root / "bin").iterdir())


def test_apache_stamps_requests_until_unstack(host):
    site, calls = host.root / "sites/neutron-perf.conf", host.root / "apache-calls"
    host.run("stack")
    assert calls.read_text().splitlines() == ["a2enmod headers", "a2ensite neutron-perf", "restart"]
    assert "RequestHeader set X-Request-Start" in site.read_text()
    host.run("clean")
    assert calls.read_text().splitlines()[3:] == ["a2dissite neutron-perf"]
    assert not site.exists()


def test_a_compute_node_leaves_apache_alone_and_trusts_no_header(host):
    host.run("stack", "ENABLED_SERVICES=q-agt")
    assert not (host.root / "apache-calls").exists()
    assert "proxy_sets_request_start" not in host.config()["neutron_perf"]


def test_without_a_virtual_environment_pip_puts_the_command_on_path_itself(host):
    host.run("stack", 'function get_python_exec_prefix { echo "$NEUTRON_PERF_BIN_DIR"; }')
    assert not any((host.root / "bin").iterdir())


@pytest.mark.parametrize(
    ("setting", "page_is_open", "collector_is_open"),
    [
        ("", False, False),
        ("Q_AGENT=openvswitch", False, False),
        ("MULTI_HOST=1", False, False),
        ("MULTI_HOST=1 Q_AGENT=openvswitch", False, True),
        ("MULTI_HOST=1 Q_AGENT=openvswitch NEUTRON_PERF_AGENTS=False", False, False),
        ("NEUTRON_PERF_JAEGER_COLLECTOR_ADDRESS=0.0.0.0", False, True),
        ("NEUTRON_PERF_JAEGER_LISTEN_ADDRESS=0.0.0.0", True, True),
    ],
)
def test_services_stay_on_loopback_unless_needed(host, setting, page_is_open, collector_is_open):
    log = host.run("stack", "SERVICE_LISTEN_ADDRESS=0.0.0.0 SERVICE_HOST=controller", setting)
    ports = re.findall(r"host-port=(\S+):(\d+)", host.unit.read_text())
    opened = {port for address, port in ports if address != "127.0.0.1"}
    assert len(ports) == 9
    assert opened == {*["16686"] * page_is_open, *["14268"] * collector_is_open}
    assert ("anyone who reaches the page" in log) == page_is_open
    assert ("anyone who reaches the collector" in log) == collector_is_open
    collector = "controller" if collector_is_open else "127.0.0.1"
    assert f"jaeger+http://{collector}:14268," in host.config()["neutron_perf"]["exporters"]
    assert "--listen 127.0.0.1" in host.unit.with_name("devstack@perf-metrics.service").read_text()


@pytest.mark.parametrize(
    ("setting", "ending"),
    [
        ("", "--port 19696 --listen 127.0.0.1"),
        ("NEUTRON_PERF_METRICS_LISTEN_ADDRESS='[::1]'", "--listen ::1"),
        ("disable_service perf-metrics", None),
        ("ENABLED_SERVICES=q-agt", None),
    ],
)
def test_metrics_are_served_beside_the_api_and_on_loopback(host, setting, ending):
    host.run("stack", "SERVICE_LISTEN_ADDRESS=0.0.0.0", setting)
    unit = host.config(host.root / "systemd/devstack@perf-metrics.service")
    assert unit["Service"]["execstart"].endswith(ending) if ending else not unit


def test_samples_are_kept_as_root_and_clean_deletes_only_them(host):
    host.run("stack")
    store = host.root / "samples"
    unit = host.config(host.root / "systemd/devstack@perf-flame.service")["Service"]
    assert unit["execstart"].endswith(f"neutron-perf flame --keep --store {store}")
    assert unit["user"] == "root"
    store.mkdir()
    for name in ("30-60-0123abcd.samples", "timeline.samples"):
        (store / name).touch()
    host.run("clean")
    assert [file.name for file in store.iterdir()] == ["timeline.samples"]


def test_clean_before_any_stack_is_harmless(host):
    host.run("clean")
    assert not (host.root / "etc").exists()


@pytest.mark.parametrize(
    ("setting", "exporters"),
    [
        ("NEUTRON_PERF_JAEGER_URL='https://[fd00::1]:16686/ui'", "jaeger+https://[fd00::1]:14268"),
        ("NEUTRON_PERF_JAEGER_EXPORTER=otlp+http://there:4318", "otlp+http://there:4318"),
        ("disable_service perf-jaeger", ""),
        ("ENABLED_SERVICES=q-agt SERVICE_HOST=controller", "jaeger+http://controller:14268"),
    ],
)
def test_without_a_jaeger_of_our_own(host, setting, exporters):
    host.run(
        "stack",
        "NEUTRON_PERF_EXPORTERS= NEUTRON_PERF_SAMPLE_RATE=0.25 SERVICE_LISTEN_ADDRESS=0.0.0.0",
        setting,
    )
    assert host.config()["neutron_perf"].get("exporters", "") == exporters
    assert host.config()["neutron_perf"]["sample_rate"] == "0.25"
    assert not host.unit.exists()


def test_beside_osprofilers_plugin_its_key_and_jaeger_are_used(host):
    theirs = "DEVSTACK_PLUGINS=osprofiler,neutron-perf OSPROFILER_COLLECTOR=otlp"
    host.config_files[0].parent.mkdir()
    host.config_files[0].write_text("[profiler]\nhmac_keys = theirs,older\n")
    host.run("stack", theirs)
    assert (host.data / "hmac_key").read_text() == "theirs\n"
    assert host.config()["neutron_perf"]["exporters"].startswith("otlp+http://localhost:4318,")
    assert not host.unit.exists()
    host.run("clean", theirs)
    assert host.config()["profiler"] == {"hmac_keys": "theirs,older"}


@pytest.mark.parametrize(
    "setting",
    [
        "NEUTRON_PERF_SAMPLE_RATE=10%",
        "NEUTRON_PERF_JAEGER_URL=jaeger:16686",
        "NEUTRON_PERF_JAEGER_MAX_TRACES=0",
        "NEUTRON_PERF_JAEGER_UI_PORT=http",
        "NEUTRON_PERF_METRICS_PORT=-1",
        "NEUTRON_PERF_FLAME_STORE=samples",
        "NEUTRON_PERF_OSPROFILER_QUEUE_MB=1G",
        "NEUTRON_PERF_JAEGER_ARCHIVE=file://$ROOT/localrc",
        "NEUTRON_PERF_JAEGER_SHA256=",
        f"NEUTRON_PERF_JAEGER_SHA256={'0' * 64}",
    ],
)
def test_a_bad_setting_or_checksum_stops_with_its_name(host, setting):
    log = host.run("stack", setting, fails=True)
    assert re.search(rf"ERROR.*{setting.partition('=')[0]}", log)
    assert not list(host.data.glob("jaeger*"))


@pytest.fixture
def patchable(host, patch_program):
    """Two files of a Neutron checkout, and a series that changes both."""
    series, package = host.root / "series", host.root / "neutron/neutron"
    series.mkdir()
    package.mkdir(parents=True)
    for number, name in enumerate(("__init__.py", "db.py"), 1):
        (package / name).write_text("slow\n")
        (series / f"000{number}-change.patch").write_text(PATCH.format(name))
    host.settings += [f"NEUTRON_PERF_APPLY_PATCHES=True NEUTRON_PERF_PATCH_SERIES={series}"]
    return lambda: [path.read_text().strip() for path in sorted(package.iterdir())]


def test_patches_apply_once_and_come_out_again(host, patchable):
    for action, setting, expected in [
        ("stack", "", "fast"),
        ("stack", "NEUTRON_PERF_APPLY_PATCHES=False", "slow"),
        ("stack", "", "fast"),
        ("stack", "", "fast"),
        ("clean", "", "slow"),
    ]:
        host.run(action, setting)
        assert patchable() == [expected] * 2


def test_only_the_chosen_patches_apply(host, patchable):
    host.run("stack", "NEUTRON_PERF_ONLY_PATCHES=2")
    assert patchable() == ["slow", "fast"]
    host.run("stack", "NEUTRON_PERF_SKIP_PATCHES=2")
    assert patchable() == ["fast", "slow"]


def test_a_library_is_patched_where_neutrons_python_finds_it(host):
    library = host.root / "site/oslo_policy/__init__.py"
    library.parent.mkdir(parents=True)
    library.write_text("slow\n")
    (series := host.root / "series").mkdir()
    (series / "0001-change.patch").write_text(
        "--- a/oslo_policy/__init__.py\n+++ b/oslo_policy/__init__.py\n@@ -1 +1 @@\n-slow\n+fast\n"
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", host.root / "venv"], check=True)
    [packages] = host.root.glob("venv/lib/*/site-packages")
    (packages / "site.pth").write_text(str(host.root / "site"))
    host.settings += [
        f"NEUTRON_PERF_APPLY_PATCHES=True NEUTRON_PERF_PATCH_SERIES={series}",
        'function pip_install { record pip install "$@"; }',
        'function pip_uninstall { record pip uninstall "$@"; }',
    ]
    host.run("stack")
    assert library.read_text() == "fast\n"
    host.run("clean")
    assert library.read_text() == "slow\n"


def test_a_patch_that_does_not_fit_is_named_and_nothing_changes(host, patchable):
    (host.root / "neutron/neutron/db.py").write_text("other\n")
    assert "0002-change.patch does not fit" in host.run("stack", fails=True)
    assert patchable() == ["slow", "other"]


@pytest.mark.internet
def test_the_pinned_jaeger_has_its_checksum(best_host):
    if not best_host.checkout:
        pytest.skip("downloading needs devstack's own functions: set DEVSTACK_DIR")
    best_host.settings.clear()
    best_host.run("stack")
    assert (best_host.data / "jaeger-all-in-one").read_bytes()[:4] == b"\x7fELF"


def test_the_default_series_is_the_one_for_the_installed_neutron(host, patchable):
    first = min((Path(__file__).parents[2] / "patches/29").glob("*.patch"))
    log = host.run("stack", "NEUTRON_PERF_PATCH_SERIES=", fails=True)
    assert f"{first.name} does not fit" in log


def test_a_neutron_without_a_series_stops_with_both_ways_out(host, patchable):
    metadata = host.root / "neutron-30.0.0.0b2.dev7.dist-info"  # python -c looks here first
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: neutron\nVersion: 30.0.0.0b2.dev7\n")
    log = host.run("stack", "NEUTRON_PERF_PATCH_SERIES=", fails=True)
    assert "no patches for Neutron 30.0.0.0b2.dev7. Set NEUTRON_PERF_APPLY_PATCHES=False" in log
    assert Path(re.search(r"with NEUTRON_PERF_PATCH_SERIES=(\S+)", log)[1]).is_dir()
    assert patchable() == ["slow", "slow"]
