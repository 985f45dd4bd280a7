"""Asks about a recorded incident as its user would, and says what came of it."""

import contextlib
import io
import json

from neutron_perf.cli.main import main
from tests.incidents.expected import EXPECTED
from tests.incidents.incident import Truth
from tests.incidents.recording import SLOT


def ask(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(list(map(str, words)))
    assert status == 0, f"neutron-perf {words[0]} ended with status {status}"
    return output.getvalue()


def top(folder, *flags):
    """Plain `top`. The times only stand in for its last hour, which a recording outlives."""
    truth = Truth.load(folder)
    return _top(folder, truth.since, truth.until, *flags)


def top_against(folder, *flags):
    """Roughly the incident's time, against the time before it."""
    truth = Truth.load(folder)
    return _top(folder, truth.start, truth.end + SLOT, *flags, "--against")


def _top(folder, since, until, *flags):
    window = ("--since", since, "--until", until)
    return ask("top", folder / "counters", "--traces", folder / "traces", *window, *flags)


def check_staging(incident, folder):
    """Asserts that the incident happened, and that clients were served before and after it."""
    truth = Truth.load(folder)
    for period in (truth.before, truth.after):
        assert {call.status for call in period} == {200}, "a healthy period had failures"
    incident.check(truth)


def causes_in(folder):
    return json.loads(top(folder, "--json"))["verdict"]["causes"]


def check_verdict(incident, truth, causes):
    """Asserts that the right cause is named, at the right time, and no other."""
    named = [f"{cause['kind']} ({cause['subject']})" for cause in causes]
    if incident.healthy:
        assert not causes, f"a false alarm: {named}"
        return
    assert causes, "no cause"
    first = causes[0]
    assert EXPECTED[incident.name](truth).matches(first), named
    assert len(causes) == 1, f"other causes too: {named}"
    check_cause(incident, truth, first)
    off = first["start"] - truth.start, first["end"] - truth.end
    assert max(map(abs, off)) <= SLOT, f"its start and end are off by {off} s"


def check_cause(incident, truth, cause):
    says = EXPECTED[incident.name](truth).says
    missing = [words for words in says if words not in json.dumps(cause)]
    assert not missing, f"it does not say {missing}: {cause}"
    assert cause["start"] < truth.end and cause["end"] > truth.start, "at another time"
