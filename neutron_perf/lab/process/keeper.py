"""Removes what a lab leaves, once the lab's owner has ended, however it ended.

Its input is a pipe from the owner, which the kernel closes even after SIGKILL.
Each line adds or withdraws one thing to remove: [wanted, kind, name].
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import time

GRACE_SECONDS = 3


def end_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGTERM)
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline:
            os.killpg(group, 0)
            time.sleep(0.05)
        os.killpg(group, signal.SIGKILL)


def drop_database(url: str) -> None:
    from neutron_perf.lab.services import database  # SQLAlchemy, which most keepers never need

    database.drop(url)


def main() -> None:
    leftovers = []
    for line in sys.stdin:
        wanted, *leftover = json.loads(line)
        if wanted:
            leftovers.append(leftover)
        else:
            leftovers.remove(leftover)
    removers = {"group": end_group, "database": drop_database, "folder": shutil.rmtree}
    with contextlib.ExitStack() as stack:  # last first, and all even if one fails
        for kind, name in leftovers:
            stack.callback(removers[kind], name)  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
