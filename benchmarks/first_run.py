"""The default `run trunk` beside an earlier release's: its time, and whether both conclude alike.

python -m benchmarks.first_run PATH/TO/EARLIER/bin/neutron-perf
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from neutron_perf.results.model import COUNTS
from neutron_perf.results.result_file import read_result

TARGET = 0.5
TITLE_OR_LINE = re.compile(r"^(?:[123]\. .*| +neutron/\S+ in \w+)", re.MULTILINE)


def measure(command: list[str]) -> tuple[float, float, set[str]]:
    """The seconds, the CPU seconds of all its processes, and the conclusions."""
    with tempfile.TemporaryDirectory() as out:
        cpu, started = _cpu_seconds(), time.monotonic()
        words = [*command, "run", "trunk", "--out", out]
        printed = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
        seconds, cpu = time.monotonic() - started, _cpu_seconds() - cpu
        curves = [curve for curve in read_result(Path(out)).curves if curve.metric in COUNTS]
    said = {line.strip() for line in TITLE_OR_LINE.findall(printed)}
    return seconds, cpu, said | {f"{c.operation}: {c.metric} {c.fit.shape}" for c in curves}


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", help="the neutron-perf command of the release to compare with")
    ours = [sys.executable, "-m", "neutron_perf"]
    first, earlier, second = map(measure, (ours, [parser.parse_args().earlier], ours))
    for index, name in enumerate(("time", "CPU")):
        one, old, two = first[index], earlier[index], second[index]
        print(
            f"{name}: {one:.1f} s and {two:.1f} s against {old:.1f} s, "
            f"ratio {(one + two) / 2 / old:.2f} (target {TARGET}); control {two / one:.2f}"
        )
    print(f"{len(earlier[2] & first[2] & second[2])} of {len(earlier[2])} conclusions are the same")
    for conclusion in sorted((earlier[2] ^ first[2]) | (earlier[2] ^ second[2])):
        print("earlier:" if conclusion in earlier[2] else "now:", conclusion)


if __name__ == "__main__":
    main()
