"""A lab with Keystone, prepared as tempest expects a cloud."""

import json
import subprocess
from pathlib import Path

from neutron_perf.lab import Lab, LabSettings, config, releases
from neutron_perf.lab.client import Client
from neutron_perf.lab.process.environment import tool_environment
from neutron_perf.lab.services.keystone import DOMAIN, REGION

PLUGINS = (*LabSettings().service_plugins, "port_forwarding")
# Some tests create resources until the quota stops them, so these are Neutron's own limits.
QUOTAS = {"quota_rbac_policy": 10, "quota_security_group": 10, "quota_security_group_rule": 100}
ABSENT_SERVICES = ("cinder", "glance", "horizon", "nova", "swift")


def run_tempest(names, folder, **settings):
    """Gives each test's outcome, with its reason or traceback."""
    python = releases.tool("Tempest", "tempest", "neutron-tempest-plugin")
    settings |= {"keystone": True, "service_plugins": PLUGINS, "folder": folder / "lab"}
    with Lab(LabSettings(config={"quotas": QUOTAS}, **settings)) as lab:
        lab.agent.register("L3 agent")
        config.write_config(folder / "tempest.conf", _options(lab, folder))
        subprocess.run(
            [python, "-I", Path(__file__).with_name("runner.py"), "results.json", *names],
            cwd=folder,
            env=tool_environment() | {"TEMPEST_CONFIG_DIR": str(folder)},
            check=True,
        )
        lab.check()
    return json.loads((folder / "results.json").read_text())


def _options(lab, folder):
    admin = Client(lab.url, lab.headers("admin"))
    provider = {"provider:network_type": "flat", "provider:physical_network": "public"}
    public = admin.create("networks", name="public", **provider, **{"router:external": True})["id"]
    admin.create(
        "subnets", network_id=public, cidr="172.24.0.0/20", ip_version=4, enable_dhcp=False
    )
    extensions = [each["alias"] for each in admin.request("GET", "extensions").body["extensions"]]
    admin.close()
    known = lab.keystone.credentials("admin")
    return {
        "DEFAULT": {"log_file": folder / "tempest.log"},
        "oslo_concurrency": {"lock_path": folder},
        "auth": {
            **{f"admin_{name}": known[name] for name in ("username", "password", "project_name")},
            "admin_domain_name": DOMAIN,
            "tempest_roles": "member",
        },
        "identity": {"uri_v3": lab.keystone.url, "region": REGION},
        "service_available": dict.fromkeys(ABSENT_SERVICES, False) | {"neutron": True},
        "network": {"public_network_id": public, "floating_network_name": "public"},
        "network-feature-enabled": {"api_extensions": extensions, "port_security": True},
        "neutron_plugin_options": {
            "available_type_drivers": ["vxlan", "vlan", "flat"],
            "provider_vlans": "public",
        },
    }
