"""CPU time and memory of `explain` beside an older version, on copies of real traces.

Run from the checkout: python -m benchmarks.explain [--older REVISION | --command COMMAND] [FOLDER]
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

FIRST_RELEASE = "f269b1e"
SPANS, MANY_SPANS = 100_000, 1_000_000
MOST_RATIO, MOST_MB = 0.5, 250
ROUNDS = 7
MODULE = [sys.executable, "-m", "neutron_perf"]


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


def measure(command: list[str], traces: str, cwd: str = ".") -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    with subprocess.Popen([*command, "explain", traces], cwd=cwd, stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(f"{shlex.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(older: list[str], older_folder: str, traces: str) -> float:
    """Each round runs the older version, this one, and the older again as a control."""
    sides = ((older, older_folder), (MODULE, "."), (older, older_folder))
    # The first round compiles the modules.
    _, *rounds = ([measure(cmd, traces, cwd) for cmd, cwd in sides] for _ in range(ROUNDS + 1))
    ratios = []
    for side, name in enumerate(("older", "this", "older again")):
        seconds, megabytes = map(statistics.median, zip(*(r[side] for r in rounds), strict=True))
        low, ratio, high = statistics.quantiles([r[side][0] / r[0][0] for r in rounds], n=4)
        print(
            f"{SPANS:9,} spans, {name:11} {seconds:5.2f} s CPU {megabytes:5.0f} MB"
            + (f"   {ratio:.2f} of the older (quartiles {low:.2f} to {high:.2f})" if side else "")
        )
        ratios.append(ratio)
    return ratios[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="?", type=Path, default=Path("traces"))
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--older", metavar="REVISION", default=FIRST_RELEASE)
    choice.add_argument("--command", type=shlex.split, help="such as /old/venv/bin/neutron-perf")
    args = parser.parse_args()
    traces = read_traces([args.traces])

    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as folder:
        if not args.command:
            archive = subprocess.check_output(["git", "archive", args.older, "neutron_perf"])
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        write_files(Path(folder), copies(traces, SPANS))
        is_met = compare(args.command or MODULE, source, folder) <= MOST_RATIO
    for name, write in (("many files", write_files), ("one file", write_one_file)):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), copies(traces, MANY_SPANS))
            seconds, megabytes = measure(MODULE, folder)
        print(f"{MANY_SPANS:9,} spans, {name:11} {seconds:5.1f} s CPU {megabytes:5.0f} MB")
        is_met &= megabytes <= MOST_MB
    print(f"Targets ({MOST_RATIO} of the older, {MOST_MB} MB):", "met" if is_met else "MISSED")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
