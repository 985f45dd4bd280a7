"""The scan finding on real Neutron and MariaDB, in a cloud of 10,000 ports."""

import dataclasses

import pytest

from neutron_perf.lab import Lab
from tests.explaining.test_real_neutron import Examiner

PORTS = 10_000


@pytest.mark.slow
def test_scans_are_found_and_lookups_are_not(lab_settings, database_url):
    with Lab(dataclasses.replace(lab_settings, fill=PORTS, database=database_url)) as lab:
        member, admin = Examiner(lab, "member"), Examiner(lab)
        [network] = member.networks(1)
        port = member.client.create_many("ports", [{"network_id": network}] * 10)[0]

        def scans(examiner, path, **query):
            return [found for found in examiner.of_list(path, **query) if found.kind == "scan"]

        [own] = scans(member, "ports")
        assert own.evidence["reason"] == "or-across-tables"
        assert "conditions |=" in member.source(own.where)
        assert (own.declaration.what, own.declaration.place) == ("query hook", own.where)
        assert own.evidence["examined"] > PORTS and own.evidence["rows"] == 10

        [by_mac] = scans(admin, "ports", mac_address=port["mac_address"])
        assert by_mac.evidence["reason"] == "function"
        assert by_mac.plan.startswith("table=ports type=")
        assert "mac_address" in admin.source(by_mac.where)
        assert by_mac.also[0].function == "get_ports"

        [by_name] = scans(admin, "ports", name="none")
        assert by_name.suggestion == "Untried advice: Add an index on ports (name)."

        assert scans(admin, "ports", id=port["id"]) == []
        assert scans(admin, "ports", network_id=network) == []
        assert scans(admin, "agents") == []
        assert scans(admin, "networks", fields="id") == []

        [by_host] = scans(admin, "ports", **{"binding:host_id": "none"})
        assert by_host.suggestion.endswith("Add an index on ml2_port_bindings (host)."), (
            by_host.plan
        )
