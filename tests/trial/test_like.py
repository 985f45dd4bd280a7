"""`try --like` rebuilds a cloud's load from its counters."""

import json
import tarfile
import time
from pathlib import Path

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import Counted, Usage, Window
from neutron_perf.patching.patch_files import Patch
from neutron_perf.trial import costs
from neutron_perf.trial.like import demand, lists, plan, report, shares
from neutron_perf.trial.like.demand import Demand
from neutron_perf.trial.like.mix import weigh
from neutron_perf.trial.like.study import Few, Study
from neutron_perf.trial.recorded import Failure, Step
from neutron_perf.trial.requests.model import Request
from neutron_perf.trial.verdict import Outcome
from tests.counters.simulated_counters import Host
from tests.promises.test_stored import WITH_COUNTERS

PORTS, UPDATE = "GET /v2.0/ports", "PUT /v2.0/ports/{id}"


def counters(folder, *calls, ago=60):
    host = Host(folder / "counters")
    host.count(time.time() - ago, *calls)
    host.merge()
    return host.folder


def call(operation, filters="", **counts):
    return Counted(operation, filters, **{"time_us": 50_000, "cpu_us": 40_000} | counts)


def test_an_old_copy_gives_its_last_day(tmp_path):
    counters(tmp_path, call(PORTS, "name"), ago=20 * 86_400)
    calls = call(PORTS, "device_id", items=3), call(UPDATE), call(UPDATE, "fields")
    load = demand.read([counters(tmp_path, *calls, ago=10 * 86_400)])
    assert [(each.name, each.usage.calls, each.items) for each in load.demands] == [
        (UPDATE, 2, 0),
        (f"{PORTS}?device_id", 1, 3),
    ]


def test_since_1970_takes_all_the_counts(tmp_path):
    counters(tmp_path, call(PORTS, "name"), ago=3 * 86_400)
    load = demand.read([counters(tmp_path, call(UPDATE))], since="1970-01-01T00:00+00:00")
    assert len(load.demands) == 2


@pytest.mark.parametrize("archive", WITH_COUNTERS, ids=lambda file: file.name)
def test_counters_of_earlier_releases(archive, tmp_path, capsys):
    with tarfile.open(archive) as opened:
        opened.extractall(tmp_path, filter="data")
    assert main(["try", "--like", str(tmp_path / "counters"), "--list"]) == 0
    assert "POST /v2.0/networks" in capsys.readouterr().out.splitlines()


def test_text_from_counters_is_never_sent_and_prints_as_text(tmp_path, capsys):
    odd = "name' OR 1; --\x1b[2J$port"
    folder = counters(tmp_path, call(PORTS, odd), call(f"GET /v2.0/{odd}"), call(PORTS, "name"))
    made = plan.make(demand.read([folder]).demands, ["bare"], has_agents=True)
    assert len(made.left_out) == 2 and "OR 1" not in repr(made.scenes)
    assert main(["try", "--like", str(folder), "--list"]) == 0
    printed = capsys.readouterr().out
    assert "\\x1b[2J" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--like TMP/nowhere", "does not exist"),
        ("--like TMP/counters --until 2h", "hold no calls in that time"),
        ("--like TMP/counters --operations x", "drop --operations"),
        ("--like TMP/counters --rounds 0", "--rounds 1 or more"),
        ("--like TMP/counters", "task sync took the most time, but it runs in the background"),
        ("--patched --since 1h", "counts of --like"),
    ],
)
def test_refusals(words, cause, tmp_path, capsys):
    counters(tmp_path, call("task sync"))
    assert main(["try", *words.replace("TMP", str(tmp_path)).split()]) == 2
    assert cause in " ".join(capsys.readouterr().err.split())


def pair(name, statements, cpu_ms, reached=()):
    """Each figure is stock's and the changed side's."""
    steps = []
    for count, ms in zip(statements, cpu_ms, strict=True):
        step = Step(Request("admin", "PUT", "", operation=name), "", "", {"status": 200}, {})
        step.counts = dict.fromkeys([*costs.WORK, "examined"], 0) | {"statements": count}
        step.cpu, step.reached = [(1000 * ms, 500)], {"file": frozenset(reached)}
        steps.append(step)
    return costs.Pair(*steps, "")


def weighed(statements, *pairs):
    """Each of the cloud's operations took a second."""
    demands = [
        Demand(name, "", Usage(calls=1, time_us=10**6, cpu_us=10**6, statements=count))
        for name, count in statements.items()
    ]
    outcome = Outcome(0, [], None, costs.operations(pairs), costs.total_cpu(pairs), [])
    return weigh(demands, {}, outcome)


def test_requests_are_blended_to_the_clouds_counts_and_unlike_ones_left_out():
    rename, bind = pair("a", (20, 20), (20, 20)), pair("a", (100, 50), (100, 50))
    mix = weighed({"a": 80, "b": 900}, rename, bind, pair("b", (10, 1), (10, 1)))
    [rebuilt], [(_, reason)] = mix.rebuilt, mix.missed
    assert rebuilt.statements == (80, 42.5)
    assert reason == "it has 900 statements in the cloud, and 10 in the lab"
    assert (mix.time_share, mix.ratio) == (0.5, pytest.approx(42.5 / 80))
    assert mix.whole_ratio == pytest.approx((1 + 42.5 / 80) / 2)


def test_a_server_that_failed_gets_the_blame_and_no_ratio():
    died = Outcome(0, [], Failure("", "it died", ""), [], costs.total_cpu([]), [])
    half = weighed({"a": 10}, pair("a", (10, 5), (10, 5)))
    load = demand.Load(Window(0, 60), [half.rebuilt[0].demand], [])
    study = Study(load, died, weigh(load.demands, {}, died), True, few=Few([], died, half))
    told = report.document(study)["like"]
    assert told["not_rebuilt"][0]["reason"] == "the changed server failed"
    assert told["few"]["cpu_ratio"] is None
    assert "no prediction, because the changed server" in repr(report.sections(study))


def test_a_patch_that_everything_reaches_gets_no_credit_for_anothers_gain():
    everywhere, helper, cure, unreached = patches = [
        Patch(Path(f"000{n}-x.patch"), "neutron", frozenset({2} if n == 3 else ()), ())
        for n in (1, 2, 3, 4)
    ]
    gains, stays = pair("a", (90, 30), (90, 30), [1, 3]), pair("b", (9, 9), (9, 9), [1])
    mix = weighed({"a": 90, "b": 9}, gains, stays)
    saved = shares.estimate(mix, {"file": dict(enumerate(patches, 1))})
    assert list(saved) == [cure, everywhere] and unreached not in saved
    assert sum(saved.values()) == pytest.approx(mix.saved_us)
    assert saved[cure] > 0.99 * mix.saved_us
    assert shares.few(patches, saved) == [helper, cure]


def test_requests_that_only_pass_a_patchs_guard_do_not_count_against_it():
    cure, bystander = (Patch(Path(f"000{n}-x.patch"), "neutron", frozenset(), ()) for n in (1, 2))
    written = {"file": dict.fromkeys(range(10), cure) | {10: bystander}}
    long = pair("a", (200, 20), (200, 20), range(11))
    short = [pair(name, (9, 9), (9, 9), [0, 10] if name == "b" else [0]) for name in "bcde"]
    saved = shares.estimate(weighed({"a": 200} | dict.fromkeys("bcde", 9), long, *short), written)
    assert saved[cure] > 10 * saved[bystander]


def tried(capsys, *words):
    status = main(["try", "--json", "--rounds", "1", "--like", *map(str, words)])
    return status, json.loads(capsys.readouterr().out)


def test_neutron_answers_lists_of_each_kind_at_the_clouds_sizes(tmp_path, capsys):
    wanted = {f"{operation}?project_id": 1 for operation in demand.LISTS}
    wanted["GET /v2.0/segments?network_id"] = wanted.pop("GET /v2.0/segments?project_id")
    wanted |= {f"{PORTS}?{name}": 1 for name in lists.TABLES["ports"][1].keys() - {"status"}}
    wanted |= {f"{PORTS}?fields,id": 12, f"{PORTS}?limit,marker": 20, f"{PORTS}?tags": 2}
    wanted |= {"GET /v2.0/floatingips?port_id": 0, "GET /v2.0/networks?router:external": 2}
    calls = [call(*name.split("?"), items=items) for name, items in wanted.items()]
    calls += [call("rpc report_state"), call(PORTS, "device_id,tenant_id", items=900)]
    # As if a probe were off, so that only the sizes decide.
    calls = [each._replace(unknown=("statements", "objects")) for each in calls]
    status, told = tried(capsys, counters(tmp_path, *calls), "--fill", 40, "--shapes", "bare")

    missed = {each["name"]: each["reason"] for each in told["like"]["not_rebuilt"]}
    assert missed.pop(f"{PORTS}?device_id,tenant_id").startswith("it has 900 items in the cloud")
    assert (status, missed, told["like"]["cpu_ratio"]) == (0, {}, None)
    assert told["like"]["time_share"] == pytest.approx(1 - 1 / len(calls))


@pytest.mark.slow
def test_the_patch_that_helps_is_found_and_confirmed(tmp_path, capsys):
    rules = call("GET /v2.0/security-group-rules", "security_group_id", items=25, statements=30)
    folder = counters(tmp_path, rules._replace(unknown=("objects",)))
    words = "--fill", 60, "--shapes", "bare", "--patched", "--only", "15,43,57"
    status, told = tried(capsys, folder, *words, "--rounds", 20)  # The choice goes by CPU time.

    assert status == 0 and not any(each["breaks"] for each in told["differences"])
    [rebuilt] = told["like"]["rebuilt"]
    assert (rebuilt["stock"]["statements"], rebuilt["changed"]["statements"]) == (28, 14)
    assert told["like"]["few"]["only"] == "1,15"
    assert told["like"]["few"]["verdict"] == "better"
