"""How long the README's first command takes: the default `run trunk`.

python -m benchmarks.first_run
"""

import resource
import subprocess
import sys
import tempfile
import time


def main() -> None:
    with tempfile.TemporaryDirectory() as out:
        started = time.monotonic()
        words = [sys.executable, "-m", "neutron_perf", "run", "trunk", "--out", out]
        subprocess.run(words, stdout=subprocess.DEVNULL, check=True)
        seconds = time.monotonic() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{seconds:.1f} s, and {usage.ru_utime + usage.ru_stime:.1f} s of CPU in all processes")


if __name__ == "__main__":
    main()
