"""OVN's counters, as a section of a few sentences."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.counters import model
from neutron_perf.counters.top.ovn import Ovn
from neutron_perf.counters.top.report.figures import long_duration
from neutron_perf.render.sections import Section, Text

MANY_ROWS = 500  # in one call, for its operation to be named


def ovn_section(ovn: Ovn | None) -> Section:
    return Section("ovsdb", "OVSDB", [*_said(ovn)] if ovn else [])


def _said(ovn: Ovn) -> Iterator[Text]:
    if text := " ".join([*_of_calls(ovn), *_of_workers(ovn)]):
        yield Text(text)
    if reconnects := ovn.total(model.OVSDB_RECONNECTS):
        yield Text(f"Workers had to connect again {counted(reconnects, 'time')}.", "warn")
    if unowned := ovn.total(model.UNOWNED):
        yield Text(f"The hash ring gave {counted(unowned, 'update')} to nobody.", "bad")


def _of_calls(ovn: Ovn) -> Iterator[str]:
    commands, rows = ovn.total(model.OVSDB_COMMANDS), ovn.total(model.IDL_ROWS)
    if commands or rows:
        yield (
            f"Calls ran {counted(commands, 'command')} and "
            f"{counted(ovn.total(model.OVSDB_TRANSACTIONS), 'transaction')}, and looked through "
            f"{counted(rows, 'IDL row')}."
        )
    for name, its_rows in ovn.events[model.IDL_ROWS].most_common(1):
        calls = ovn.operations[name].calls if name in ovn.operations else 0
        if calls and its_rows >= MANY_ROWS * calls:
            yield f"{name} had the most rows: {its_rows // calls:,} for each call."


def _of_workers(ovn: Ovn) -> Iterator[str]:
    if updates := ovn.total(model.IDL_UPDATES):
        cpu = long_duration(ovn.upkeep_us)
        yield f"Workers applied {counted(updates, 'row update')}, with {cpu} of CPU."
    if (lag_us := ovn.handled.mean_wait(model.QUEUE_WAIT)) is not None:
        events = counted(ovn.handled.calls, "event")
        yield f"{events} waited {long_duration(lag_us)} for a handler on average."
