"""The real neutron-fwaas and neutron-vpnaas, in an environment of their own."""

import json

import pytest

from neutron_perf.cli.main import main
from neutron_perf.lab import Lab, LabSettings, releases
from neutron_perf.lab.config import Repeated
from neutron_perf.results.result_file import read_result
from tests.lab.client import Api

pytestmark = pytest.mark.slow

PLUGINS = (*LabSettings.service_plugins, "firewall_v2", "vpnaas")
PROVIDERS = (
    "FIREWALL_V2:fwaas_db:neutron_fwaas.services.firewall.service_drivers.agents.agents."
    "FirewallAgentDriver:default",
    "VPN:strongswan:neutron_vpnaas.services.vpn.service_drivers.ipsec.IPsecVPNDriver:default",
)


@pytest.fixture(scope="module")
def python():
    ours = ("jaeger-client", "six", "thrift")
    return releases.tool("Plugins", "neutron-fwaas", "neutron-vpnaas", *releases.COMPANIONS, *ours)


@pytest.mark.parametrize("deployed", [False, True], ids=["sqlite", "uwsgi"])
def test_they_have_their_tables_and_high_quotas(python, deployed, request):
    servers = ("database", "transport") if deployed else ()
    settings = LabSettings(
        python=python,
        service_plugins=PLUGINS,
        config={
            "service_providers": {"service_provider": Repeated(PROVIDERS)},
            "quotas": {"quota_firewall_rule": 7},
        },
        api_workers=1,
        **{name: request.getfixturevalue(f"{name}_url") for name in servers},
    )
    with Lab(settings) as lab:
        api = Api(lab, "member", traced=True)
        for number in range(11):  # the plugin's own quota is 10
            api.succeed(
                "POST", "fwaas/firewall_policies", {"firewall_policy": {"name": f"{number}"}}
            )
        api.succeed("POST", "vpn/ikepolicies", {"ikepolicy": {"auth_algorithm": "sha256"}})
        assert len(api.succeed("GET", "vpn/ikepolicies")["ikepolicies"]) == 1
        assert api.trace_id
        quota = Api(lab).succeed("GET", "quotas/any/default")["quota"]
    assert (quota["firewall_group"], quota["firewall_rule"]) == (1_000_000, 7)


def test_the_audit_fills_their_resources_and_blames_their_lines(python, tmp_path, capsys):
    resources = "firewall-groups,firewall-policies,vpnservices,endpoint-groups"
    flags = ["--python", str(python), "--service-plugins", ",".join(PLUGINS), "--json", "--all"]
    flags += [f"--set=service_providers.service_provider={each}" for each in PROVIDERS]
    flags += ["--resources", resources, "--only", "list,create", "--roles", "admin"]
    assert main(["audit", *flags, "--sizes", "2,6", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    items = {sample.operation: sample.items for sample in read_result(tmp_path).samples}
    for name in ("firewall groups", "firewall policies", "vpnservices"):
        assert items[f"list {name} as admin"] >= 6
    assert "create firewall policy as admin" in items
    assert "Could not fill endpoint-groups. Neutron answered 400" in " ".join(printed.err.split())
    findings = json.loads(printed.out)["findings"]
    loops = {each["where"]["function"] for each in findings if each["kind"] == "n-plus-one"}
    assert {"get_firewall_groups", "get_firewall_policies"} <= loops
