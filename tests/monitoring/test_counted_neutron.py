"""What a real Neutron counts of callers without a token, and with a probe off."""

import dataclasses
import json
import random

import pytest
from neutron_lib.api.definitions import network, port, subnet
from prometheus_client import generate_latest

from neutron_perf.cli.main import main
from neutron_perf.counters.prometheus.metrics import FolderCollector
from neutron_perf.lab import Lab
from tests.lab.client import Api
from tests.lab.traces import eventually

NAMES = sorted(
    name
    for api in (network, port, subnet)
    for name in api.RESOURCE_ATTRIBUTE_MAP[api.COLLECTION_NAME]
)


@pytest.fixture(scope="module")
def lab_without_sql(lab_settings, tmp_path_factory):
    settings = dataclasses.replace(
        lab_settings,
        counters=tmp_path_factory.mktemp("counters"),
        config={"neutron_perf": {"disabled_probes": "sql"}},
    )
    with Lab(settings) as running:
        yield running


@pytest.fixture
def top(lab_without_sql, capsys):
    def run(operation, calls):
        words = ["top", str(lab_without_sql.counters_folder), "--json", "--operation", operation]
        assert main(words) == 0
        document = json.loads(capsys.readouterr().out)
        return document if document["total"]["calls"] == calls else None

    return lambda *arguments: eventually(lambda: run(*arguments))


def test_filter_names_of_callers_without_a_token_are_not_kept(lab_without_sql, top):
    stranger, dice = Api(lab_without_sql), random.Random(1)
    stranger.headers["X-Auth-Token"] = "forged"  # the lab takes no token at all for the admin's
    for _ in range(200):
        query = "&".join(f"{name}=x" for name in dice.sample(NAMES, dice.randrange(1, len(NAMES))))
        assert stranger.request("GET", f"subnets?{query}").status_code == 401
    (row,) = top("GET /v2.0/subnets", 200)["rows"]
    assert (row["filters"], row["client_errors"]) == ([], 200)
    assert (
        len(generate_latest(FolderCollector(lab_without_sql.counters_folder, pytest.fail))) < 2**18
    )


def test_statements_are_unknown_without_their_probe(lab_without_sql, top):
    Api(lab_without_sql).create("network")
    document = top("POST /v2.0/networks", 1)
    (row,) = document["rows"]
    assert (row["statements"], row["rows"], row["db_us"]) == (None, None, None)
    assert row["objects"] > 0 and 0 < row["cpu_us"] <= row["time_us"]
    assert document["probes_off"] == ["sql"]
