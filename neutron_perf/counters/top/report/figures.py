"""Names and figures of a ranking, as text."""

from datetime import datetime

from neutron_perf.basics.times import format_duration
from neutron_perf.basics.words import duration
from neutron_perf.counters.model import OTHER, Window
from neutron_perf.counters.top.windows import Entry

UNKNOWN = "?"
PART_NAMES = {"cpu": "CPU", "database": "database", "waiting": "waiting", "unknown": "not known"}
# Of the parts of a call's time. The others are called as in JSON.
WAIT_NAMES = {
    "cpu": "CPU",
    "pool": "database pool",
    "token_cache": "token cache",
    "keystone": "Keystone",
    "ovsdb": "OVSDB",
    "rpc": "RPC",
    "broker": "message broker",
    "http": "other HTTP",
    "command": "external commands",
    "retry": "retries",
    "gil": "GIL",
    "core": "wait for a core",
    "rest": "unnamed wait",
}


def wait_name(name: str) -> str:
    return WAIT_NAMES.get(name, name)


def label(entry: Entry) -> str:
    name = next(iter(entry.names.values()))
    if name == OTHER:
        return f"({OTHER})"
    filters = entry.names.get("filters")
    return f"{name}?{filters}" if filters else name or "(none)"


def window_text(window: Window) -> str:
    since, until = (datetime.fromtimestamp(moment).astimezone() for moment in window)
    clock = "%H:%M:%S" if window.seconds < 1800 else "%H:%M"
    day = "%a %Y-%m-%d "
    end = until.strftime(("" if since.date() == until.date() else day) + clock + " %Z")
    length = window.seconds if window.seconds < 1800 else round(window.seconds / 60) * 60
    return f"{since.strftime(day + clock)} to {end} ({format_duration(length)})"


def long_duration(time_us: float) -> str:
    if time_us >= 7200e6:
        return f"{time_us / 3600e6:,.1f} h"
    if time_us >= 120e6:
        return f"{time_us / 60e6:.1f} min"
    return "<0.1 ms" if 0 < time_us < 50 else duration(time_us)


def signed(time_us: float) -> str:
    return "0.0 ms" if abs(time_us) < 50 else "+-"[time_us < 0] + long_duration(abs(time_us))


def number(value: float) -> str:
    if 0 < value < 0.05:
        return "<0.1"
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 1):g}"


def percent(share: float) -> str:
    """Only all is 100 %, and only nothing 0 %."""
    whole = round(100 * share)
    if whole == 0 and share > 0:
        return "<1 %"
    return ">99 %" if whole == 100 and share < 1 else f"{whole} %"


def size(count: float) -> str:
    return f"{number(count / 2**20)} MB"


def amount(count: str, value: float | None) -> str:
    """A value of that field of Usage."""
    if value is None:
        return UNKNOWN
    if count.endswith("_bytes"):
        return size(value)
    return long_duration(value) if count.endswith("_us") else number(value)
