"""How long `try` takes with no other flag than its change. The target is three times `check`.

python -m benchmarks.trying

The change is a comment, so the verdict must also be `same`.
"""

import difflib
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from neutron_perf.lab import LabSettings, releases

TARGET = 3
FILE = "neutron/db/models_v2.py"


def timed(*words: object) -> tuple[float, str]:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, used = time.monotonic(), cpu()
    command = [sys.executable, "-m", "neutron_perf", *map(str, words)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    seconds = time.monotonic() - started
    print(f"{words[0]}: {seconds:.0f} s, and {cpu() - used:.0f} s of CPU in all processes")
    return seconds, output


def main() -> int:
    lines = (releases.find(LabSettings()).folder / FILE).read_text().splitlines(keepends=True)
    diff = difflib.unified_diff(lines, [*lines, "# The end.\n"], f"a/{FILE}", f"b/{FILE}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "comment.diff").write_text("".join(diff))
        checking, _ = timed("check")
        trying, output = timed("try", "--diff", Path(folder, "comment.diff"), "--json")
    outcome = json.loads(output)
    print(f"{outcome['requests']} requests, {outcome['verdict']}, CPU {outcome['cpu']}")
    print(f"try takes {trying / checking:.2f} times what check takes; the target is {TARGET}")
    return int(trying > TARGET * checking or outcome["verdict"] != "same")


if __name__ == "__main__":
    sys.exit(main())
