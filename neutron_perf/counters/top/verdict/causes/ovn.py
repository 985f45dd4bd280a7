"""OVN's events are lost or late, or a worker's connection to OVSDB is what holds calls up."""

from collections import Counter
from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.counters import model
from neutron_perf.counters.model import QUEUE_WAIT, Window
from neutron_perf.counters.top.ovn import HANDLER, Ovn, ovn_in
from neutron_perf.counters.top.report.figures import long_duration, number, percent
from neutron_perf.counters.top.verdict.cause import SERVICES, Cause, cause_of
from neutron_perf.counters.top.verdict.causes.errors import FAILURE_US
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.rises import Rise
from neutron_perf.counters.top.verdict.runs import Point, runs

# An event may wait so long for its handler. Beyond that, all of them must lose so much in a run.
ALLOWED_LAG_US, LEAST_LAG_US = 2_000_000, 20_000_000
LULL_SECONDS = 60  # OVN may be quiet for so long, while the ring is still empty.


def lost_events(facts: Facts) -> Iterator[Cause]:
    if not (steps := facts.event_steps([model.UNOWNED]).get(model.UNOWNED)):
        return
    windows = sorted({*facts.history.steps, *steps})
    points = (Point(each, min(steps[each], 1) or -each.seconds / LULL_SECONDS) for each in windows)
    for run in runs(points, 1, facts.end):
        lost = facts.events(run.window)[model.UNOWNED]
        yield Cause(
            "empty-hash-ring",
            "hash_ring",
            run.window,
            lost * FAILURE_US,
            "OVN's hash ring was empty, so nobody handled its events.",
            [
                f"Workers dropped {counted(lost, 'row update')}, each worker its own copy. Ports "
                "that came up meanwhile may still be DOWN."
            ],
            "Look at updated_at in the table ovn_hash_ring, and at the hosts' clocks. A worker "
            "that has not touched its row for a minute is taken to be dead.",
            figures={model.UNOWNED: lost},
        )


def late_events(facts: Facts) -> Iterator[Cause]:
    excess: Counter[Window] = Counter()
    for operation in facts.history.operations:
        for step in operation.steps if operation.name.startswith(HANDLER) else ():
            waited_us = step.usage.waits_us[QUEUE_WAIT] or 0
            excess[step.window] += waited_us - ALLOWED_LAG_US * step.usage.calls
    for run in runs(map(Point._make, sorted(excess.items())), LEAST_LAG_US, facts.end):
        if (ovn := ovn_in(facts.source, run.window, {})) and ovn.handled.calls:
            yield _late(ovn, run.window)


def _late(ovn: Ovn, window: Window) -> Cause:
    handled = ovn.handled
    name, usage = max(ovn.handlers.items(), key=lambda each: each[1].time_us)
    lag_us = handled.mean_wait(QUEUE_WAIT) or 0
    waited = f"{counted(handled.calls, 'event')} waited {long_duration(lag_us)} on average."
    held = (
        f"{name} took {percent(usage.time_us / max(handled.time_us, 1))} of the handlers' time: "
        f"{counted(usage.calls, 'run')} of {long_duration(usage.time_us / max(usage.calls, 1))}."
    )
    return Cause(
        "late-ovn-events",
        name,
        window,
        lag_us * handled.calls,
        "OVN's events waited for their handlers, so ports and agents changed state late.",
        [waited, held, *reconnects(ovn)],
        "A worker handles one database's events one at a time. Make that handler quicker, or add "
        "API workers, among which the hash ring shares the events.",
        figures={"calls": handled.calls, "event_lag_us": round(lag_us)},
    )


def busy_connection(facts: Facts, rise: Rise) -> Cause | None:
    """If the wait for OVSDB was not for the server's answers."""
    if not (ovn := ovn_in(facts.source, rise.window, {})):
        return None
    events = facts.events(rise.window)
    servers = (name for name, (wait, _) in SERVICES.items() if wait == "ovsdb")
    answers_us = sum(events[f"{name}_us"] for name in servers) - events[model.OVSDB_QUEUE_US]
    python_us = ovn.total(model.OVSDB_CPU_US)
    is_ours = answers_us < rise.spent_us / 2 and answers_us < max(python_us, ovn.upkeep_us)
    if _reconnects_more(facts, ovn, rise.window):
        summary = "Calls waited while workers connected to an OVSDB server again."
        advice = (
            "Look in that server's log for a restart, a change of leader or an inactivity probe. "
            "Each new connection may load the whole database."
        )
        said = *reconnects(ovn), updates(facts, ovn, rise.window)
        cause = cause_of(rise, "ovsdb-reconnects", "ovsdb", summary, advice, *said)
    elif is_ours and ovn.upkeep_us > python_us:
        summary = "Calls waited for their worker's OVSDB connection, which was busy with updates."
        advice = "Find what changes so many rows in OVN. Every worker applies every change."
        said = (updates(facts, ovn, rise.window),)
        cause = cause_of(rise, "idl-updates", "ovsdb", summary, advice, *said)
    elif is_ours and python_us:
        ((name, its_us),) = ovn.events[model.OVSDB_CPU_US].most_common(1)
        summary = f"Calls waited for their worker's OVSDB connection, which ran Python for {name}."
        advice = "Explain a trace of that operation. It names the command, and the line behind it."
        said = (f"Its transactions used {long_duration(its_us)} of CPU.",)
        cause = cause_of(rise, "ovsdb-python", name, summary, advice, *said)
    else:
        return None
    cause.explains = ("gil",)
    return cause


def _reconnects_more(facts: Facts, ovn: Ovn, window: Window) -> bool:
    """A cluster changes its leader now and then, with no harm done."""
    calm = facts.calm(window)
    usual = facts.events(calm)[model.OVSDB_RECONNECTS] / calm.seconds if calm else 0
    return ovn.total(model.OVSDB_RECONNECTS) > 2 * usual * window.seconds


def reconnects(ovn: Ovn) -> list[str]:
    count = ovn.total(model.OVSDB_RECONNECTS)
    return [f"Workers had to connect again {counted(count, 'time')}."] if count else []


def updates(facts: Facts, ovn: Ovn, window: Window) -> str:
    calm, against = facts.calm(window), ""
    if calm:
        against = f" (usually {number(facts.events(calm)[model.IDL_UPDATES] / calm.seconds)})"
    return (
        f"Workers applied {number(ovn.total(model.IDL_UPDATES) / window.seconds)} row updates a "
        f"second{against}, with {long_duration(ovn.upkeep_us)} of CPU."
    )
