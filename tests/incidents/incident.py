"""What an incident is, and the truth about one that was staged."""

import contextlib
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

from tests.incidents.clients import Call

TRUTH_FILE = "truth.json"


@dataclass(frozen=True)
class Incident:
    name: str
    happen: Callable  # (cloud, clients, seconds): returns when it is over, with the truth's facts
    check: Callable  # (truth): asserts that it happened, by witnesses other than neutron-perf
    must_say: str
    must_not_say: str = ""
    healthy: bool = False
    # (cloud): a context in which the cloud is set up otherwise, in the healthy periods too
    setup: Callable = contextlib.nullcontext


@dataclass
class Truth:
    """Times are Unix seconds. The cloud is healthy from `since` to `start`, and after `end`."""

    since: int
    start: int
    end: int
    until: int
    host_cpu: list  # percent in use before and after. Near 100, those periods were not healthy.
    projects: dict  # ids by name
    facts: dict
    calls: list

    @property
    def before(self):
        return [call for call in self.calls if call.start + call.seconds < self.start]

    @property
    def during(self):
        return [call for call in self.calls if self.start <= call.start < self.end]

    @property
    def after(self):
        return [call for call in self.calls if self.end <= call.start]

    def save(self, folder):
        document = asdict(self) | {"calls": [call._asdict() for call in self.calls]}
        (folder / TRUTH_FILE).write_text(json.dumps(document, indent=1))

    @classmethod
    def load(cls, folder):
        document = json.loads((folder / TRUTH_FILE).read_text())
        return cls(**document | {"calls": [Call(**call) for call in document["calls"]]})


def median_seconds(calls):
    return statistics.median(call.seconds for call in calls)


def slowed(service, delay):
    """An incident's `happen`, in which all that is sent to a service is so many seconds late."""

    def happen(cloud, clients, seconds):
        with cloud.relays[service].slowed(delay) as held:
            time.sleep(seconds)
        return {"service": service, "delay": delay, "held_back": held}

    return happen


def felt_by(is_affected, *, times=1):
    """A `check` for `slowed`: each such call met the delay so many times, and waited for it."""

    def check(truth):
        held, delay = truth.facts["held_back"], truth.facts["delay"]
        assert held, "nothing was sent to the service"
        calls = [c for c in truth.during if is_affected(c) and c.start + c.seconds < held[-1]]
        assert calls, "no such call was answered in the incident"
        for call in calls:
            met = sum(call.start < moment < call.start + call.seconds for moment in held)
            assert met >= times and call.seconds >= times * delay, call

    return check


def is_update(call):
    return call.operation == "PUT /v2.0/ports/{id}"
