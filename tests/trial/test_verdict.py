"""The judgement, on made-up sides."""

import random
from collections import Counter

import pytest

from neutron_perf.trial.canonical import Canonical
from neutron_perf.trial.costs import WORK
from neutron_perf.trial.lines import Edit
from neutron_perf.trial.recorded import Side, Step
from neutron_perf.trial.requests import standard
from neutron_perf.trial.requests.model import Request, narrowed
from neutron_perf.trial.verdict import judge
from neutron_perf.workloads.audit.operations import RESOURCES

OPERATIONS, SAMPLES = 40, 3


def side(change=lambda step: None, path="ports", release="29.0.0"):
    made = Side([], 0, release)
    for number in range(OPERATIONS * SAMPLES):
        request = Request("admin", "GET", path, operation=str(number % OPERATIONS))
        ports = [{"id": n, "tags": ["a", "b"], "fixed_ips": ["x", "y"]} for n in "12"]
        journal = [["callback", name, {"resource_id": id}] for id in "12" for name in "ab"]
        seen = {"status": 200, "answer": {"ports": ports}, "tables": {}, "journal": journal}
        counts = dict.fromkeys([*WORK, "examined", "slept_ms"], 0) | {
            "statements": 100,
            "rows": 100,
        }
        step = Step(request, "usual", path, seen, {}, counts, cpu=[(50_000, 1000)])
        change(step)
        made.steps[number] = step
    return made


def adding(first, others=None):
    def change(step):
        for name, more in (first if step.request.operation == "0" else others or {}).items():
            step.counts[name] += more

    return change


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (adding({}), "same"),
        (adding({"statements": 1}), "worse"),
        (adding({"statements": -1, "slept_ms": 100}), "worse"),
        (adding({"rows": -1}), "better"),
        (adding({"statements": -1, "rows": 5}), "better"),
        (adding({"statements": -1, "rows": 500}), "worse"),
        (adding({"statements": 1}, {"statements": -10}), "better"),
        (adding({"statements": 10}, {"statements": -10}), "mixed"),
        (adding({"statements": 3}, {"statements": -1}), "mixed"),
    ],
)
def test_counts(change, verdict):
    assert judge(side(), side(change), {}).verdict == verdict


def ports(step):
    return step.seen["answer"]["ports"]


@pytest.mark.parametrize(
    ("change", "path", "verdict"),
    [
        (lambda step: ports(step)[0]["tags"].reverse(), "ports", "same"),
        (lambda step: ports(step).reverse(), "ports", "same"),
        (lambda step: ports(step).reverse(), "ports?sort_key=id", "breaks"),
        (lambda step: ports(step)[0]["fixed_ips"].reverse(), "ports", "breaks"),
        (lambda step: ports(step)[0]["tags"].pop(), "ports", "breaks"),
        (lambda step: step.seen["journal"].sort(key=lambda entry: entry[1]), "ports", "same"),
        (lambda step: step.seen["journal"].reverse(), "ports", "breaks"),
        (lambda step: step.seen["tables"].update(ports={"1": "deleted"}), "ports", "breaks"),
    ],
)
def test_behaviour(change, path, verdict):
    outcome = judge(side(path=path), side(change, path), {})
    assert outcome.verdict == verdict
    assert len(outcome.mismatches) == outcome.compared


def test_an_upgrade_breaks_only_by_failing_and_is_never_safe():
    newer = judge(side(), side(lambda step: ports(step)[0].update(new=1), release="30"), {})
    assert (newer.verdict, newer.safe) == ("same", False)
    failing = side(lambda step: step.seen.update(status=500), release="30")
    assert judge(side(), failing, {}).verdict == "breaks"
    hidden = side(lambda step: step.seen.update(status=404))
    forbidden = side(lambda step: step.seen.update(status=403), release="30")
    assert judge(hidden, forbidden, {}).verdict == "same"
    assert judge(hidden, failing, {}).verdict == "breaks"


def test_a_number_in_the_place_of_a_boolean_breaks():
    def sharing(value):
        return side(lambda step: ports(step)[0].update(shared=value))

    assert judge(sharing(True), sharing(1), {}).verdict == "breaks"


def test_the_form_of_the_api_s_times_is_compared():
    seen = Canonical("http://lab")
    assert seen("2026-01-02T03:04:05Z") == seen("2027-11-12T13:14:15Z")
    for other in ("2026-01-02T03:04:05", "2026-01-02 03:04:05Z", "2026-01-02T03:04:05.678Z"):
        assert seen("2026-01-02T03:04:05Z") != seen(other)


@pytest.mark.parametrize(
    ("file", "before", "after", "doubt"),
    [
        ("a.py", {"guards": Counter(with_for_update=1)}, {}, "fewer uses of with_for_update"),
        ("a.py", {}, {"guards": Counter(with_for_update=1)}, None),
        ("a.py", {}, {"schema": {("ports", "UNIQUE (name)")}}, "the schema of ports"),
        ("a.py", {}, {"unread_options": {"a.b": "1"}}, "No request read the option a.b"),
        ("a.py", {"unread_options": {"a.b": "1"}}, {"unread_options": {"a.b": "1"}}, None),
        ("neutron/conf/policies/port.py", {}, {}, "policy rule"),
    ],
)
def test_what_the_requests_cannot_try_is_not_safe(file, before, after, doubt):
    stock, changed = side(), side()
    vars(stock).update(before)
    vars(changed).update(after)
    outcome = judge(stock, changed, {file: Edit(frozenset(), frozenset())})
    assert outcome.safe == (doubt is None)
    assert all(doubt in each for each in outcome.doubts)


def timed(chance, spread, factor=lambda step: 1, machine=1):
    def change(step):
        spike = 3 if chance.random() < 0.02 else 1
        cpu = 50_000 * machine * spike * factor(step) * chance.lognormvariate(0, spread)
        step.cpu = [(int(cpu), int(1000 * machine * chance.lognormvariate(0, spread)))]

    return side(change)


def test_noise_and_a_slower_machine_decide_nothing():
    chance = random.Random(1)
    for spread, machine in [(0.02, 1), (0.3, 1), (0.02, 2), (0.3, 0.5)] * 10:
        outcome = judge(timed(chance, spread), timed(chance, spread, machine=machine), {})
        assert outcome.verdict == "same"


@pytest.mark.parametrize(
    ("factor", "verdict"),
    [
        (lambda step: 2 if step.request.operation == "0" else 1, "worse"),
        (lambda step: 0.5 if step.request.operation == "0" else 1, "better"),
        (lambda step: 1.45, "worse"),
    ],
)
def test_cpu_beyond_the_noise_decides(factor, verdict):
    chance = random.Random(1)
    assert judge(timed(chance, 0.03), timed(chance, 0.03, factor), {}).verdict == verdict


def test_an_id_that_is_thrown_away_changes_nothing():
    def seen(*numbers):
        ids = [f"a001{number:04x}-0000-4000-8000-000000000000" for number in numbers]
        return Canonical("http://lab")([*ids, f"tap{ids[0][:11]}"])

    assert seen(0, 1) == seen(2, 5) != seen(1, 0)


def test_each_verb_of_each_resource_is_sent_in_both_roles():
    requests = [request for scene in standard.scenes() for request in scene.requests]
    sent = {(r.method, r.path, r.role.partition(":")[0]) for r in requests if not r.may_fail}
    for collection in RESOURCES.values():
        for role in ("admin", "member"):
            verbs = {m for m, path, its in sent if its == role and path.startswith(collection)}
            if role == "member" and collection in standard.ONLY_ADMINS_WRITE:
                assert verbs == {"GET"}
            else:
                assert verbs | {"PUT"} == {"GET", "POST", "PUT", "DELETE"}
                assert "PUT" in verbs or collection == "security-group-rules"


def test_narrowing_keeps_only_the_shapes_that_it_needs():
    scenes = narrowed(standard.scenes(), ["Create  Router"])
    assert [(scene.shape, scene.builds) for scene in scenes] == [
        (shape, builds) for shape in ("usual", "crowded") for builds in (True, False)
    ]
