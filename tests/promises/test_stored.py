"""All that a release stored opens whole. Added keys and added findings pass."""

import json
from pathlib import Path

import msgspec
import pytest
import yaml

from neutron_perf import read_traces
from neutron_perf.flame.sample_files import read_steps, speedscope
from neutron_perf.results.result_file import read_result
from neutron_perf.testing.baseline_file import BaselineFile

from . import reading
from .conftest import ARCHIVES
from .surface import lacking, printed

WORDING = ("summary", "suggestion")
# 7cd7115 gave a garbage collection more time than its request had CPU.
CORRECTED_US = {678_009: 523_459}
# 20a057b left out requests of just under a second. By its total, a finding's requests and total.
WITH_NEARLY_SLOW = {966_660: (4, 1_086_555), 252_004: (2, 375_154), 1_183_158: (3, 1_522_764)}
ONLY_NEARLY_SLOW = {("slow-request", "PUT /v2.0/trunks/{id}/add_subports", "_get_port")}
BEFORE_COUNTERS = ("0.1.0.tar.xz", "0.1.0-20a057b.tar.xz")
WITH_COUNTERS = [file for file in ARCHIVES if file.name not in BEFORE_COUNTERS]


def cause(finding):
    return finding["kind"], finding["operation"], finding["where"]["function"]


@pytest.mark.parametrize("name", reading.TRACE_FOLDERS)
def test_traces(made, name):
    assert reading.digests(read_traces([Path(name)])) == made["traces"][name]


@pytest.mark.parametrize("name", reading.RUNS)
def test_results(made, name):
    stored = json.loads(Path(name, "result.json").read_text())
    read = json.loads(msgspec.json.encode(read_result(Path(name))))
    assert list(lacking(stored, read)) == []
    assert list(lacking(made["elastic"][name], reading.documents(name))) == []


@pytest.mark.parametrize("name", reading.RUNS)
def test_runs_can_be_explained_and_compared(made, name, tmp_path):
    assert printed("explain", name, "--html", tmp_path / "report.html")[0] == 0
    assert printed("compare", name, name, "--all", "--html", tmp_path / "compare.html")[0] == 0
    operation = read_result(Path(name)).samples[0].operation
    for page in ("report.html", "compare.html"):
        assert operation in (tmp_path / page).read_text()


@pytest.mark.parametrize("name", reading.TRACE_FOLDERS)
def test_findings_and_their_acceptance(made, name):
    then, now = json.loads(Path(f"{name}.findings").read_text()), reading.findings(name)
    assert now["format"] == then["format"]
    was = {cause(f): {k: v for k, v in f.items() if k not in WORDING} for f in then["findings"]}
    found = {cause(finding): finding for finding in now["findings"]}
    kept = dict(was)
    for key, finding in was.items():
        if key not in found:  # It may have moved to a caller, or merged with a finding there.
            callers = {frame["function"] for frame in finding["stack"]}
            heirs = [new for new in found if new[1] == key[1] and new[2] in callers]
            assert heirs, key
            kept = {old: its for old, its in kept.items() if old not in (key, *heirs)}
            continue
        assert all(line in found[key]["also"] for line in finding.pop("also"))
        if finding["time_us"] in CORRECTED_US:
            right_us = CORRECTED_US[finding["time_us"]]
            share = pytest.approx(finding["share"] * right_us / finding["time_us"], abs=0.001)
            finding |= {"time_us": right_us, "total_us": right_us, "share": share}
        if key[0] == "slow-request" and finding["total_us"] in WITH_NEARLY_SLOW:
            finding["requests"], finding["total_us"] = WITH_NEARLY_SLOW[finding["total_us"]]
        if found[key]["counted_in"]:
            del finding["share"]
    assert list(lacking(kept, found)) == []
    assert all(finding[key] for finding in now["findings"] for key in WORDING)
    if was:
        left = reading.findings(name, "--accepted", f"{name}.accepted")["findings"]
        shown = set(map(cause, left)) - (ONLY_NEARLY_SLOW - was.keys())
        assert not {key[:2] for key in was} & {key[:2] for key in shown}


def test_stack_samples(made):
    assert reading.time_by_function() == made["flame"]
    stored = json.loads(Path("trunk/flames/speedscope.json").read_text())
    assert list(lacking(stored, json.loads(speedscope(read_steps(Path("trunk")))))) == []


@pytest.mark.parametrize("release", WITH_COUNTERS, indirect=True, ids=lambda file: file.name[:-7])
def test_counters(made):
    assert made["counters"]["operation"]["total"]["calls"] >= 4
    statements = made["counters"]["statement"]
    for row in (*statements["rows"], statements["total"]):  # What is not known is null, not 0.
        row |= {"slowest_us": None, "largest_growth_bytes": None}
    assert list(lacking(made["counters"], reading.counters())) == []


def test_baselines(made):
    for file in (Path(reading.USER_BASELINES), *Path("check-baselines").glob("*.yaml")):
        read = {
            test: {
                platform: {key: list(counts[:3]) for key, counts in lines.items()}
                for platform, lines in platforms.items()
            }
            for test, platforms in BaselineFile(file).read().items()
        }
        assert read == yaml.safe_load(file.read_text())["baselines"]
