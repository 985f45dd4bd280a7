"""What the installed neutron-perf makes of a release's files. The current folder holds them."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import surface

RUNS = ("trunk", "load", "ovsdb-ports", "audit", "check")
TRACE_FOLDERS = (*RUNS, "server")
USER_BASELINES = "test_user.perf.yaml"


def digests(traces):
    """For each trace, a hash of every field and tag of every span."""

    def fields(span):
        times = span.start_us, span.duration_us
        process = span.process.service, sorted(span.process.tags.items())
        return span.span_id, span.parent_id, span.name, times, sorted(span.tags.items()), process

    return {
        trace.trace_id: hashlib.sha256(repr(sorted(map(fields, trace.spans))).encode()).hexdigest()
        for trace in traces
    }


def findings(*words):
    status, text = surface.printed("explain", "--json", *words)
    assert status == 0
    return json.loads(text)


def documents(run):
    """What `elastic` prints, which is nearly all of a result."""
    texts = [surface.printed("elastic", run, *flags)[1] for flags in ([], ["--samples"])]
    return [json.loads(line) for text in texts for line in text.splitlines()]


def counters():
    """Each ranking that `top` makes of the server's counters."""
    rankings = {}
    for by in ("operation", "project", "client", "statement"):
        status, text = surface.printed(
            "top", "counters", "--by", by, "--since", "2020-01-01", "--json"
        )
        assert status == 0
        document = json.loads(text)
        rankings[by] = {key: document[key] for key in ("rows", "total")}
    return rankings


def time_by_function():
    with tempfile.TemporaryDirectory() as out:
        words = "flame", "--from", "flame", "--traces", "server", "--out", out
        assert surface.printed(*words)[0] == 0
        document = json.loads(Path(out, "speedscope.json").read_text())
    return leaf_times(document)


def leaf_times(speedscope):
    times = {}
    for profile in speedscope["profiles"]:
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            leaf = "{file}:{line} {name}".format(**speedscope["shared"]["frames"][stack[-1]])
            times[leaf] = times.get(leaf, 0) + weight
    return times


def run_user_module(folder, environment, *flags):
    """Runs a user's tests with pytest."""
    shutil.copy(Path(__file__).with_name("user_module.py"), folder / "test_user.py")
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_user.py", *flags],
        cwd=folder,
        env={**environment, "NEUTRON_PERF_FAILURES": str(folder)},
        capture_output=True,
        text=True,
    )
