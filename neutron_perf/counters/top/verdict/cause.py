"""A cause as plain data, and the words that several kinds share."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Final

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import CPU, OTHER, REST, Slow, Window
from neutron_perf.counters.top.report.figures import long_duration, number, percent
from neutron_perf.counters.top.verdict.facts import Caller
from neutron_perf.counters.top.verdict.rises import Rise

# What a request waits for, by the wait's name.
WAITED_FOR: Final = {
    "queue": "a free worker",
    "pool": "a connection from the database pool",
    "database": "the database",
    "token_cache": "memcached, the token cache",
    "keystone": "Keystone",
    "ovsdb": "an OVSDB server",
    "rpc": "answers to RPC calls",
    "broker": "the message broker",
    "http": "another HTTP service",
    "command": "an external command",
    "locks": "a lock",
    "retry": "another try of a database transaction",
    "gil": "other threads of the worker",
    "core": "a free CPU core",
    REST: "something that has no probe, such as a sleep",
}
# Services that share a wait: which wait, and their names. Events tell them apart.
SERVICES: Final = {
    "ovn_northbound": ("ovsdb", "OVN's northbound database"),
    "ovn_southbound": ("ovsdb", "OVN's southbound database"),
    **{name: ("http", name.capitalize()) for name in ("nova", "placement", "designate", "ironic")},
}
WAITED_FOR.update({service: words for service, (_, words) in SERVICES.items()})


@dataclass(slots=True)
class Cause:
    kind: str
    subject: str
    window: Window
    lost_us: float  # by all calls, with its effects
    summary: str
    evidence: list[str]
    advice: str
    request: Slow | None = None  # that shows it best
    caller: Caller | None = None  # whose calls it comes from
    explains: Collection[str] = ()  # the parts whose rise at the same time is only its sign
    effects: list[Rise] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)  # if only some have it
    rise: Rise | None = None  # that it was found by
    finding: str = ""  # in the request's trace
    line: str = ""  # of that finding
    command: str = ""  # that explains the request
    flame: str = ""  # the command that draws where the CPU time went

    @property
    def has_a_line(self) -> bool:
        """A slow service is no fault of the line that calls it."""
        return self.kind not in (
            *("slow-service", "database-latency", "small-pool", "starved-cpu"),
            *("ovsdb-reconnects", "idl-updates", "ovsdb-python"),
            *("flow-control", "database-failover"),
        )

    @property
    def can_fail_calls(self) -> bool:
        return self.kind in (
            "failing-service",
            "small-pool",
            "retries",
            "statement",
            "slow-service",
            "ovsdb-reconnects",
        )


def cause_of(rise: Rise, kind: str, subject: str, summary: str, advice: str, *more: str) -> Cause:
    """With how much longer which calls took."""
    (first, _), *others = rise.lost.most_common()
    whose = first.label + (f" and {counted(len(others), 'other operation')}" if others else "")
    spent = "used {} of CPU" if rise.part == CPU else "waited {} for it"
    now, usual = (long_duration(us / rise.calls) for us in (rise.spent_us, _usual_us(rise)))
    against = f", against a usual {usual}" if _usual_us(rise) else ""
    said = f"{counted(rise.calls, 'call')} of {whose} {spent.format(now)} on average{against}."
    figures = {"calls": rise.calls, "gained_us": round(rise.each_us)}
    evidence = [said, *filter(None, more)]
    return Cause(
        kind, subject, rise.window, rise.lost_us, summary, evidence, advice, figures=figures
    )


def _usual_us(rise: Rise) -> float:
    return max(rise.spent_us - rise.lost_us, 0)


def clock(moment: float) -> str:
    return datetime.fromtimestamp(moment).strftime("%H:%M:%S")


def name_of(request: Slow) -> str:
    return request.request_id or f"trace {request.trace_id}" * bool(request.trace_id) or "a call"


def spent_on(part: str) -> str:
    return "on the CPU" if part == CPU else f"waiting for {WAITED_FOR.get(part, 'the unknown')}"


def calls_of(caller: Caller) -> str:
    project = f" of project {caller.project}" if caller.project not in ("", OTHER) else ""
    client = f" from {caller.client}" if caller.client not in ("", OTHER) else ""
    return f"{caller.operation}{project}{client}"


def held_by(caller: Caller, window: Window, called: str = "") -> str:
    rate = f"{number(caller.usage.calls / window.seconds)} calls a second"
    if caller.usual_calls is not None:
        rate += f", against a usual {number(caller.usual_calls / window.seconds)}"
    if caller.is_refused:
        rate += f". {percent(caller.usage.client_errors / caller.usage.calls)} got a 4xx answer"
    called = called or calls_of(caller)
    return f"{called} took {percent(caller.share)} of the workers' time: {rate}."
