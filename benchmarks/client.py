"""The load client's CPU beside the server's, at concurrency 50.

python -m benchmarks.client [--database URL --transport URL]

Exit status 1 means that the target was missed.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

from neutron_perf.cli import main as cli
from neutron_perf.results.result_file import read_result

MOST_SHARE = 0.10
# The cheapest calls for the server, with lists to read; and the workload that polls.
WORKLOADS = "create-list-network,netcreate-boot"
SIZES = ("--times", "50", "--concurrency", "50", "--reruns", "1", "--timeout", "600")


def main() -> int:
    with tempfile.TemporaryDirectory() as out:
        with contextlib.redirect_stdout(io.StringIO()):
            if status := cli.main(["run", WORKLOADS, "--out", out, *SIZES, *sys.argv[1:]]):
                return status
        rounds = read_result(Path(out)).rounds
    missed = False
    for each in rounds:
        assert each.server_cpu_seconds
        share = each.client_cpu_seconds / each.server_cpu_seconds
        missed |= share > MOST_SHARE
        print(
            f"{each.workload:22} client {each.client_cpu_seconds:5.2f} s, "
            f"server {each.server_cpu_seconds:6.2f} s: {share:.1%}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
