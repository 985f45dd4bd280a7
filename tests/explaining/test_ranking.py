"""The step that merges and ranks, on the recordings in traces/ and on overlapping faults."""

import ast
import copy
import dataclasses
import gc
import random
import types
import weakref
from collections.abc import Sequence
from pathlib import Path

import pytest

from neutron_perf.explaining import detectors
from neutron_perf.explaining.claims import Kind, Level
from neutron_perf.explaining.detectors import DETECTORS
from neutron_perf.explaining.explanation import explain
from neutron_perf.traces.model import Trace
from neutron_perf.traces.trace_reader import read_traces
from tests.explaining.synthetic import call, request, sql
from tests.explaining.test_detectors import LOOP, ONCE, busy, updates

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def traces():
    """Most of these statements would suit several kinds."""
    join = {"where": "1 JOIN a", "entities": "A=2", "objects": 2, "us": 200_000}
    retry = call("db retry", layer="retry", stack=ONCE, error_type="DBDeadlock")
    writes = call("transaction write", *updates(60), layer="transaction", stack=ONCE)
    again = [sql("SELECT nets", [f"app.py:{n} in show"], duplicates=1, us=10**5) for n in range(11)]
    growing = (sql("SELECT things", ONCE, rows=n, objects=n * n) for n in (2, 4, 8))
    return [
        *read_traces([ROOT / "traces"]),
        *(request(*[sql("SELECT a", LOOP, rows=30 * n, **join)] * n, items=n) for n in (2, 5, 9)),
        request(sql("SELECT things", ONCE, rows=100, objects=800, us=10**6), name="wide"),
        request(*again, retry, name="again"),
        request(writes, busy(), name="rpc a", layer="rpc-handler", queue_wait_us=10**7),
        request(call("transaction write", busy(), busy(), busy(), layer="transaction"), name="b"),
        *(request(read, name="grows", items=read[2]["neutron_perf.rows"]) for read in growing),
    ]


def test_the_order_of_the_detectors_changes_nothing(traces):
    expected = explain(traces).findings
    assert len({finding.kind for finding in expected}) >= 12
    for seed in range(8):
        shuffled = random.Random(seed).sample(DETECTORS, len(DETECTORS))
        assert explain(traces, detectors=shuffled).findings == expected


def test_a_new_detectors_claim_is_dropped_where_a_higher_level_has_the_work():
    kind = Kind("any-read", "Reads", Level.TIME)

    def find(facts):
        for node in facts.statements:
            yield kind.claim(facts, node, time_us=1, covers=[node], summary="", suggestion="")

    trace = request(*[sql("SELECT rules", LOOP)] * 5, sql("SELECT things", ONCE))
    found = explain([trace], detectors=[types.SimpleNamespace(KIND=kind, find=find), *DETECTORS])
    assert [(each.kind, each.subject) for each in found.findings] == [
        ("n-plus-one", "SELECT rules"),
        ("any-read", "SELECT things"),
    ]


@pytest.mark.parametrize("detector", DETECTORS, ids=lambda each: each.KIND.name)
def test_a_detector_claims_the_same_whichever_others_run(detector, traces):
    def claimed(others):
        made = []

        def find(facts):
            claims = list(detector.find(facts))
            made.extend(copy.deepcopy(claim.finding) for claim in claims)
            return claims

        explain(traces, detectors=[*others, types.SimpleNamespace(KIND=detector.KIND, find=find)])
        return made

    assert claimed([]) == claimed([each for each in DETECTORS if each is not detector])


def test_each_file_is_one_registered_and_documented_kind_that_knows_no_other():
    files = set(Path(detectors.__file__).parent.glob("[!_]*.py"))
    assert files == {Path(detector.__file__) for detector in DETECTORS}
    page = (ROOT / "docs/reference/findings.md").read_text()
    for detector in DETECTORS:
        assert f"## `{detector.KIND.name}`: {detector.KIND.title}\n" in page
        tree = ast.parse(Path(detector.__file__).read_text())
        imports = (n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom))
        assert not any("detectors" in ast.unparse(node) for node in imports)


def test_no_trace_is_kept_once_it_is_examined(traces):
    class Marker(dict):
        """A weak reference to a root span's tags shows whether the span lives."""

    alive, most = [], []

    class Fresh(Sequence):
        def __len__(self):
            return len(traces)

        def __getitem__(self, index):
            first, *rest = traces[index].spans
            first = dataclasses.replace(first, tags=Marker(first.tags))
            alive.append(weakref.ref(first.tags))
            gc.collect()
            most.append(sum(each() is not None for each in alive))
            return Trace(traces[index].trace_id, [first, *rest])

    gc.freeze()  # or each collection walks all that the other tests have loaded
    try:
        assert explain(Fresh()).findings == explain(traces).findings
    finally:
        gc.unfreeze()
    assert max(most) <= 5 < len(traces)
