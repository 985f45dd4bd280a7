"""A chunk that falls back to one port at a time gives the right answer, and so hides a bug.

Therefore a fallback in any patched lab fails the test, unless the test has taken it.
"""

import pytest

from neutron_perf.lab import Lab

WARNING = "Falling back to one port at a time"

_read_to = {}  # for each running patched lab, by log file
_of_stopped_labs = []


def take(lab):
    """The warnings since the last call."""
    found, read_to = [], _read_to.get(lab)
    for log in lab.logs.values() if read_to is not None else ():
        with log.open("rb") as file:
            file.seek(read_to.get(log, 0))
            lines = file.read().decode(errors="replace").splitlines()
            read_to[log] = file.tell()
        found += [line for line in lines if WARNING in line and " WARNING " in line]
    return found


def _require_none():
    found = [*_of_stopped_labs, *(line for lab in _read_to for line in take(lab))]
    _of_stopped_labs.clear()
    assert not found, "\n".join(["a fallback that the test did not plant:", *found])


@pytest.fixture(scope="package", autouse=True)
def watch_patched_labs():
    start, stop = Lab.__enter__, Lab.__exit__

    def watched_start(lab):
        start(lab)
        if lab.patches:
            _read_to[lab] = {}
        return lab

    def watched_stop(lab, *failure):
        try:
            _of_stopped_labs.extend(take(lab))
        finally:
            _read_to.pop(lab, None)
            stop(lab, *failure)

    with pytest.MonkeyPatch.context() as changes:
        changes.setattr(Lab, "__enter__", watched_start)
        changes.setattr(Lab, "__exit__", watched_stop)
        yield
    _require_none()


@pytest.fixture(autouse=True)
def refuse_fallbacks(watch_patched_labs):
    yield
    _require_none()
