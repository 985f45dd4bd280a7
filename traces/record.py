"""Remakes the recordings in this folder: python traces/record.py [--patched]"""

import argparse
import dataclasses
import sys
import tempfile
from pathlib import Path

from neutron_perf.basics.files import write_whole
from neutron_perf.cli.main import main
from neutron_perf.explaining.requests import split_requests
from neutron_perf.results.result_file import read_result
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer
from neutron_perf.traces.model import Trace
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.workloads import trunk as op

SIZE = 16
RECORDINGS = {
    "add-subport-2": (op.ADD_ONE, 2),
    f"add-subport-{SIZE}": (op.ADD_ONE, SIZE),
    f"bind-{SIZE}-subports": (op.BOOT_BIND, SIZE),
    "list-parent-2": (op.LIST_PARENT, 2),
    f"list-parent-{SIZE}": (op.LIST_PARENT, SIZE),
    f"list-unrelated-{SIZE}": (op.LIST_UNRELATED, SIZE),
}
# The server then records the first update_port in detail, and folds later ones.
MAX_SPANS = 1700


def excerpt(file: Path, name: str) -> Trace:
    """One request of the trace, without the name of this machine."""
    request = next(r for r in split_requests(read_traces([file])) if r.operation == name)
    for span in request.spans:
        span.process.tags[tag.HOST] = "lab"
    root = dataclasses.replace(request.root, parent_id=None)
    return Trace(request.trace_id, [root, *request.spans[1:]])


def record(patched: bool) -> int:
    destination = Path(__file__).parent / ("patched" if patched else "stock")
    with tempfile.TemporaryDirectory() as out:
        flags = ["--out", out, "--sizes", f"2,{SIZE}", "--workflows", "one-by-one,at-boot"]
        flags += ["--repeats", "1", "--set", f"neutron_perf.max_spans={MAX_SPANS}"]
        if status := main(["run", "trunk", *flags, *["--patched"] * patched]):
            return status
        samples = read_result(Path(out)).by_operation()
        destination.mkdir(exist_ok=True)
        for name, (operation, size) in RECORDINGS.items():
            [sample] = samples[operation][size]
            trace = excerpt(Path(out, "traces", f"{sample.trace_id}.json"), sample.request)
            write_whole(destination / f"{name}.json", jaeger_writer.dumps(trace))
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patched", action="store_true", help="record Neutron with our patches")
    sys.exit(record(parser.parse_args().patched))
