"""A span says what held it up: a collection, the GIL, or a line of its own."""

import json
import subprocess
import sys
from pathlib import Path

from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import parse_weighed_samples


def test_stalls_are_told_from_a_slow_answer():
    command = [sys.executable, "-m", "tests.recording.stalled"]
    spans = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=120))

    def mostly(span):
        return {key for key in (tag.OWN_GC_US, tag.OWN_GIL_US) if 3 * span.get(key, 0) > span["us"]}

    assert mostly(spans["answers_late"]) == set()
    assert mostly(spans["collects"]) == {tag.OWN_GC_US}
    assert mostly(spans["shares_the_interpreter"]) == {tag.OWN_GIL_US}
    assert 0 < spans["collects"][tag.OWN_GC_CPU_US] <= spans["collects"][tag.CPU_US] + 500
    waits = spans["waits_in_a_collection"]
    assert waits[tag.OWN_GC_US] - waits[tag.OWN_GC_CPU_US] >= 290_000
    *_, stack = parse_weighed_samples(spans["spins"][tag.OWN_SAMPLES])[0]
    assert stack[0].function == "spins"
