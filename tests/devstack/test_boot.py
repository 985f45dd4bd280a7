import shutil
import subprocess

import pytest

from neutron_perf.cli.main import main
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.probes import catalog
from tests.export import receivers
from tests.export.samples import wait_for
from tests.lab.client import Api


def test_neutron_and_jaeger_run_as_the_phases_configured_them(best_host, monkeypatch):
    shutil.which("jaeger-all-in-one") or pytest.skip("jaeger-all-in-one is not on PATH")
    host, ui_port = best_host, receivers.free_port()
    host.run(
        "stack",
        "Q_AGENT=openvswitch Q_ML2_PLUGIN_MECHANISM_DRIVERS=openvswitch",
        "Q_ML2_TENANT_NETWORK_TYPE=vxlan",
        f"NEUTRON_PERF_JAEGER_UI_PORT={ui_port}",
        f"NEUTRON_PERF_JAEGER_COLLECTOR_PORT={receivers.free_port()}",
    )
    with subprocess.Popen(host.config(host.unit)["Service"]["execstart"].split()) as jaeger:
        try:
            # The lab adds a database, a transport and logins, and nothing of neutron-perf's.
            with Lab(LabSettings(plugin=False, config=host.config())) as lab:
                api = Api(lab)
                api.boot(api.port_on_new_network()["id"])

                def files_with(text):
                    files = (host.data / "traces").glob("*.json")
                    return [file for file in files if text in file.read_text()]

                trace_id = wait_for(lambda: files_with("POST /v2.0/ports"))[0].name[:32]
                wait_for(lambda: receivers.spans_in_jaeger(f"http://127.0.0.1:{ui_port}", trace_id))
                wait_for(lambda: files_with("neutron_perf.port_event"))
            monkeypatch.setattr(catalog, "check", dict)  # spares importing Neutron here
            assert main(["doctor", "--config-file", *map(str, host.config_files)]) == 0
        finally:
            jaeger.kill()
