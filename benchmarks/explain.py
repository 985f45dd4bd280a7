"""CPU time and memory of `explain` on copies of real traces, alone or beside another revision.

Run from the checkout: python -m benchmarks.explain [--against REVISION] [FOLDER]
"""

import argparse
import dataclasses
import itertools
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer
from neutron_perf.traces.model import Span, Trace
from neutron_perf.traces.trace_reader import read_traces

SPANS, MANY_SPANS = 100_000, 1_000_000
MOST_RATIO, MOST_MB = 1.05, 250  # The ratio allows for the noise that the control shows.
ROUNDS = 7


def copies(traces: Sequence[Trace], spans: int) -> Iterator[bytes]:
    """Each has an id and times of its own, so that no cache does better than on real traces."""
    chance = random.Random(0)

    def varied(span: Span) -> Span:
        scale = chance.uniform(0.9, 1.1)
        times = {
            k: round(span.count(k) * scale) for k in (tag.CPU_US, tag.LOAD_US) if k in span.tags
        }
        duration_us = round(span.duration_us * scale)
        return dataclasses.replace(span, duration_us=duration_us, tags=span.tags | times)

    for number, trace in enumerate(itertools.cycle(traces), 1):
        yield jaeger_writer.dumps(Trace(f"{number:032x}", list(map(varied, trace.spans))))
        if (spans := spans - len(trace.spans)) <= 0:
            return


def write_files(folder: Path, documents: Iterator[bytes]) -> None:
    for number, document in enumerate(documents):
        (folder / f"{number}.json").write_bytes(document)


def write_one_file(folder: Path, documents: Iterator[bytes]) -> None:
    with (folder / "all.json").open("wb") as file:
        for number, document in enumerate(documents):
            file.write(b"," if number else b'{"data":[')
            file.write(document.removeprefix(b'{"data":[').removesuffix(b"]}\n"))
        file.write(b"]}")


def measure(traces: str, cwd: str = ".") -> tuple[float, float]:
    """CPU seconds and peak megabytes, of the package in `cwd`."""
    command = [sys.executable, "-m", "neutron_perf", "explain", traces]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(f"{shlex.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(revision: str, traces: str) -> float:
    """Each round runs that revision, this one, and that one again as a control."""
    with tempfile.TemporaryDirectory() as other:
        archive = subprocess.check_output(["git", "archive", revision, "neutron_perf"])
        subprocess.run(["tar", "-x", "-C", other], input=archive, check=True)
        # The first round compiles the modules.
        sides = (other, ".", other)
        _, *rounds = ([measure(traces, cwd) for cwd in sides] for _ in range(ROUNDS + 1))
    ratios = []
    for side, name in enumerate((revision, "this", "control")):
        seconds, megabytes = map(statistics.median, zip(*(r[side] for r in rounds), strict=True))
        low, ratio, high = statistics.quantiles([r[side][0] / r[0][0] for r in rounds], n=4)
        print(
            f"{SPANS:9,} spans, {name:11} {seconds:5.2f} s CPU {megabytes:5.0f} MB"
            + (f"   {ratio:.2f} of the first (quartiles {low:.2f} to {high:.2f})" if side else "")
        )
        ratios.append(ratio)
    return ratios[1]


def grows_in_step(traces: Sequence[Trace]) -> bool:
    figures = []
    for spans in (SPANS, 10 * SPANS):
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), copies(traces, spans))
            figures.append(measure(folder))
        print("{:9,} spans {:5.1f} s CPU {:5.0f} MB".format(spans, *figures[-1]))
    (usual_seconds, _), (seconds, megabytes) = figures
    is_met = seconds <= 10 * MOST_RATIO * usual_seconds and megabytes <= MOST_MB
    print(f"Targets (ten times the CPU, {MOST_MB} MB):", "met" if is_met else "MISSED")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="?", type=Path, default=Path("traces"))
    parser.add_argument("--against", metavar="REVISION", help="a git revision to compare with")
    parser.add_argument(
        "--tenfold", action="store_true", help="only the usual size and ten times it"
    )
    args = parser.parse_args()
    traces = read_traces([args.traces])
    if args.tenfold:
        return int(not grows_in_step(traces))

    is_met = True
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), copies(traces, SPANS))
        if args.against:
            is_met = compare(args.against, folder) <= MOST_RATIO
        else:
            seconds, megabytes = min(measure(folder) for _ in range(ROUNDS))
            print(f"{SPANS:9,} spans, {'many files':11} {seconds:5.2f} s CPU {megabytes:5.0f} MB")
    for name, write in (("many files", write_files), ("one file", write_one_file)):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), copies(traces, MANY_SPANS))
            seconds, megabytes = measure(folder)
        print(f"{MANY_SPANS:9,} spans, {name:11} {seconds:5.1f} s CPU {megabytes:5.0f} MB")
        is_met &= megabytes <= MOST_MB
    print(f"Targets (no slower than REVISION, {MOST_MB} MB):", "met" if is_met else "MISSED")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
