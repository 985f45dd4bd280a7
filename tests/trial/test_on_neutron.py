"""Changes to a real Neutron get the verdicts that they deserve."""

import json
import re

import pytest

from neutron_perf.cli.main import main
from neutron_perf.lab import LabSettings
from neutron_perf.render.terminal import new_console, print_sections
from neutron_perf.trial import report
from neutron_perf.trial.change import Change
from neutron_perf.trial.requests.model import Request, Scene
from neutron_perf.trial.requests.shapes import ADMIN, create
from neutron_perf.trial.trying import try_changes
from tests.lab import backends
from tests.trial import changes

# It draws an id for nothing, and has a line that does not run.
START = "        gw_info = r.get(EXTERNAL_GW_INFO, None)\n"
HARMLESS = (
    "neutron/db/l3_db.py",
    START,
    f"{START}        if not uuidutils.generate_uuid():\n            return None\n",
)
SUBNET = {"network_id": "$network", "cidr": "10.0.0.0/24", "ip_version": 4}
GATEWAY = {"external_gateway_info": {"network_id": "$network"}}
FEW = [
    Scene(
        "small",
        [create(ADMIN, "networks", {"router:external": True}), create(ADMIN, "subnets", SUBNET)],
        builds=True,
    ),
    Scene(
        "small",
        [
            Request(ADMIN, "GET", "subnets", operation="list subnets"),
            create("member", "routers", GATEWAY, operation="create router"),
            Request("member", "DELETE", "routers/$router", operation="delete router"),
        ],
    ),
]


def printed(outcome, capsys):
    print_sections(new_console(), report.sections(outcome))
    return " ".join(capsys.readouterr().out.split())


def test_three_changes_against_one_stock_side(tmp_path, capsys):
    edits = HARMLESS, changes.LAZY_PORTS, changes.SELECTED_ENTRIES
    diffs = [changes.write_diff(tmp_path / f"{n}.diff", edit) for n, edit in enumerate(edits)]
    candidates = [Change(diffs=[diff]) for diff in diffs]
    harmless, lazy, selected = try_changes(changes.stock(), candidates, FEW)

    assert (harmless.verdict, harmless.mismatches, harmless.safe) == ("same", [], False)
    [(file, [line], removed)] = harmless.unreached
    assert (file, removed) == (HARMLESS[0], False)
    text = printed(harmless, capsys)
    assert f"{file}:{line}" in text and "safe" not in text.lower()

    assert (lazy.verdict, lazy.safe) == ("breaks", False)
    text = printed(lazy, capsys)
    assert "create router, as member" in text and "POST routers {" in text
    assert "/status: stock 201, changed 500" in text and "DetachedInstanceError" in text

    document = json.loads(json.dumps(report.document(selected)))
    assert (document["format"], document["verdict"], document["safe"]) == (1, "worse", True)
    listing = document["operations"][0]
    assert listing["changed"]["statements"] > listing["stock"]["statements"]
    moved = r"in create router: SELECT subnets by id, other joins: statements [^:]* neutron/\S+:\d"
    assert re.search(moved, printed(selected, capsys))


@pytest.mark.slow
def test_harm_that_no_answer_shows(tmp_path):
    sleeping = HARMLESS[0], START, f"{START}        __import__('time').sleep(0.05)\n"
    shorter = "neutron/db/models/tag.py", "sa.String(255)", "sa.String(25)"
    diff = changes.write_diff(tmp_path / "my.diff", sleeping, shorter)
    options = {"DEFAULT": {"periodic_fuzzy_delay": 1, "global_physnet_mtu": 1500}}
    [outcome] = try_changes(changes.stock(), [Change(diffs=[diff], config=options)], FEW)
    assert (outcome.verdict, outcome.mismatches) == ("worse", [])
    moved = {each.name: each.telling.added for each in outcome.operations if each.directions}
    assert list(moved) == ["create router"] and moved["create router"]["slept_ms"] == 50
    assert "No request read the option DEFAULT.periodic_fuzzy_delay." in outcome.doubts
    assert not any("global_physnet_mtu" in doubt for doubt in outcome.doubts)
    assert "The models change the schema of tags, and no migration does." in outcome.doubts


def tried(capsys, *words):
    status = main(["try", "--json", *map(str, words)])
    document = json.loads(capsys.readouterr().out)
    assert status == (document["verdict"] in ("worse", "breaks"))
    return document


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "verdicts"),
    [
        (changes.LAZY_PORTS, {"breaks"}),
        (changes.SELECTED_ENTRIES, {"mixed", "worse"}),
        (changes.JOINED_TAGS, {"mixed", "worse"}),
    ],
    ids=["lazy-ports", "selected-entries", "joined-tags"],
)
def test_advice_that_does_not_help(tmp_path, capsys, edit, verdicts):
    diff = changes.write_diff(tmp_path / "my.diff", edit)
    assert tried(capsys, "--diff", diff)["verdict"] in verdicts


@pytest.mark.slow
def test_our_patches_are_better(capsys):
    assert tried(capsys, "--patched")["verdict"] == "better"


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["simulated", "ovn"])
def test_a_change_that_does_nothing(tmp_path, capsys, backend):
    backends.skip_unless_it_can_run(LabSettings(backend=backend))
    diff = changes.write_diff(tmp_path / "my.diff", HARMLESS)
    document = tried(capsys, "--diff", diff, "--backend", backend)
    assert (document["verdict"], document["doubts"]) == ("same", [])


@pytest.mark.slow
def test_a_server_that_does_not_start(tmp_path, capsys):
    diff = changes.write_diff(tmp_path / "my.diff", (*changes.JOINED_TAGS[:2], "lazy=unknown"))
    document = tried(capsys, "--diff", diff, "--operations", "list ports", "--shapes", "bare")
    assert document["verdict"] == "breaks"
    assert "NameError" in document["failure"]["traceback"]


@pytest.mark.slow
def test_options(capsys):
    options = "--set", "DEFAULT.no_such_option=1", "--set", "DEFAULT.global_physnet_mtu=9000"
    options += "--set", "DEFAULT.periodic_fuzzy_delay=1"
    document = tried(capsys, *options, "--operations", "show network", "--shapes", "bare")
    assert document["verdict"] == "breaks"
    assert {"path": "/answer/network/mtu", "stock": 1500, "changed": 9000} in (
        document["differences"][0]["values"]
    )
    unknown, unread = document["doubts"]
    assert "DEFAULT.no_such_option" in unknown and "DEFAULT.periodic_fuzzy_delay" in unread
