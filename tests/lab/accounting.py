"""Keeps OVN's IDL threads busy, and holds the counters against the kernel's figures."""

import time

import psutil

from neutron_perf.counters.model import Usage, Window
from neutron_perf.counters.store.reader import CounterFolders
from tests.lab.backends import tool
from tests.lab.traces import eventually

IDL = "background OVN northbound IDL"
# What a quiet worker may hold back until the next minute, and the kernel's rounding.
HELD_BACK_SECONDS = 0.15


def counted_seconds(lab):
    rows = CounterFolders([lab.counters_folder]).read("operations", Window(0, time.time()), {}).rows
    seconds = {}
    for (name, _), row in rows.items():
        seconds[name] = seconds.get(name, 0) + Usage.from_row(row).cpu_us / 1e6
    return seconds


def counting_pids(lab):
    workers = CounterFolders([lab.counters_folder]).memory(Window(0, time.time()), 1)
    return {each.pid for each in workers}


def kernel_seconds(pids):
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def churn(lab, rounds):
    """Changes that no request made, as another server's would be."""
    for number in range(rounds):
        names = [f"churn_{number}_{each}" for each in range(200)]
        addresses = "addresses=" + ",".join(f"10.0.0.{each}" for each in range(100))
        made = (("--", "create", "Address_Set", f"name={name}", addresses) for name in names)
        tool(lab, "ovn-nbctl", *(word for words in made for word in words))
        tool(lab, "ovn-nbctl", "destroy", "Address_Set", *names)


def assert_the_rows_add_up(lab):
    """Returns the counted seconds by row, and the kernel's just before and after."""
    pids = counting_pids(lab)
    before, slack = kernel_seconds(pids), HELD_BACK_SECONDS * len(pids)
    eventually(lambda: sum(counted_seconds(lab).values()) >= before - slack)
    rows, after = counted_seconds(lab), kernel_seconds(pids)
    assert sum(rows.values()) <= after + slack
    return rows, before, after
