"""A ranking as sections, for the terminal and for the page."""

from collections.abc import Iterator, Sequence

from neutron_perf.basics.times import format_duration
from neutron_perf.basics.words import counted
from neutron_perf.counters.model import QUEUE_WAIT, REST, WAITS, Usage
from neutron_perf.counters.top.change import Change
from neutron_perf.counters.top.ranking import CODE, Ranking
from neutron_perf.counters.top.report.code import code_sections
from neutron_perf.counters.top.report.culprit import culprit_section, follow
from neutron_perf.counters.top.report.figures import (
    PART_NAMES,
    UNKNOWN,
    amount,
    label,
    long_duration,
    number,
    percent,
    signed,
    size,
    wait_name,
    window_text,
)
from neutron_perf.counters.top.report.health import health_sections
from neutron_perf.counters.top.report.process import memory_section
from neutron_perf.counters.top.trace_hints import SAMPLE_ALL
from neutron_perf.counters.top.windows import SORTS, Entry, Query
from neutron_perf.render.sections import Block, Cell, Section, Table, Text

# A window that is off by more than this share of its length is pointed out.
NOTABLY_OFF = 0.02
FINEST_SECONDS = 5
NOTABLE_WAIT = 0.25  # of the time that the client saw
LONGEST_HINT_SECONDS = 14 * 86_400
NO_STORE = "Add --traces DIR or --jaeger URL, to say where the servers' traces are."


def header_of(ranking: Ranking) -> list[Block]:
    query, covered, usage = ranking.query, ranking.windows.covered, ranking.total.usage
    noun = "statement" if query.of_statements else "call"
    figures = f"{counted(usage.calls, noun)}, {long_duration(usage.time_us)} in all"
    window = covered if covered.seconds else query.window
    blocks: list[Block] = [Text(f"{window_text(window)}: {figures}", "strong")]
    if query.patterns:
        only = ", ".join(f"{name} {value or '(none)'}" for name, value in query.patterns.items())
        blocks.append(Text(f"Only {only}."))
    if ranking.windows.earlier and (change := ranking.total.change):
        before = change.before
        figures = f"{counted(before.calls, noun)}, {long_duration(before.time_us)} in all"
        blocks.append(Text(f"Against {window_text(ranking.windows.earlier)}: {figures}"))
        if abs(change.scale - 1) > NOTABLY_OFF:
            scaled = f"The earlier figures below are multiplied by {change.scale:.3g}"
            blocks.append(Text(f"{scaled}, to suit the length of this window.", "muted"))
    off = max(abs(real - asked) for real, asked in zip(window, query.window, strict=True))
    if off > max(NOTABLY_OFF * query.window.seconds, FINEST_SECONDS):
        asked = f"You asked for {window_text(query.window)}"
        if abs(window.until - query.window.until) <= 2 * FINEST_SECONDS:
            asked = f"You asked for the {format_duration(query.window.seconds)} up to then"
        blocks.append(Text(f"{asked}; this is the nearest that is stored.", "muted"))
    return blocks + [Text(warning, "warn") for warning in ranking.warnings]


def sections_of(ranking: Ranking, *, with_traces: bool = False) -> list[Section]:
    query = ranking.query
    if query.by == CODE:
        return code_sections(ranking)
    if not ranking.entries:
        what = "Nothing matches the filters" if query.patterns else "Nothing was counted"
        hint = " Try --since 14d." if query.window.seconds < LONGEST_HINT_SECONDS else ""
        empty = Section("rows", "No rows", [Text(f"{what} in this window.{hint}")])
        return [section for section in (empty, *health_sections(ranking)) if section.blocks]
    order = query.sort or ("time gained" if ranking.windows.earlier else "time")
    hinted = ranking.entries
    if query.is_brief and not with_traces:  # A culprit comes with its own trace.
        hinted = [] if ranking.culprit else hinted[:1]
    sections = [
        Section("rows", f"{query.by.capitalize()}s by {order}", list(_rows(ranking))),
        *health_sections(ranking),
        Section("traces", "Traces of these rows", list(_hints(hinted))),
        *memory_section(ranking.memory if query.sort == "memory" and not with_traces else ()),
        Section("memory", "Memory jumps", list(_jumps(ranking.jumps))),
    ]
    return [section for section in (*sections, culprit_section(ranking)) if section.blocks]


def _rows(ranking: Ranking) -> Iterator[Block]:
    cells = [
        _changed(entry.change, ranking.query) if entry.change else _plain(entry.usage, ranking)
        for entry in ranking.entries
    ]
    if not all(entry.has_calls for entry in ranking.entries) and "All CPU" not in cells[0]:
        cells = [_with_all_cpu(*pair) for pair in zip(ranking.entries, cells, strict=True)]
    for entry, row in zip(ranking.entries, cells, strict=True):
        if not entry.has_calls:
            row.update({heading: "" for heading in row if heading not in ("All CPU", "Why")})
    # Columns that only the sort asks for, or that are empty in every row, come and go.
    headings = [heading for heading in cells[0] if any(row[heading] for row in cells)]
    rows = [
        [f"{place:>2}. {label(entry)}", *(row[heading] for heading in headings)]
        for place, (entry, row) in enumerate(zip(ranking.entries, cells, strict=True), 1)
    ]
    headings = [ranking.query.by.capitalize(), *headings]
    words = [index for index, heading in enumerate(headings) if not index or heading == "Why"]
    split = next((i for i, h in enumerate(headings) if h in ("CPU", "Calls before")), 0)
    yield Table(headings, rows, words=words, split_at=split)
    notes = [] if ranking.windows.earlier else ["Figures from Mean on are for one call."]
    if any(UNKNOWN in row for row in rows):
        notes.append(f"{UNKNOWN} is not known.")
    if any(entry.change and not entry.change.calls_known for entry in ranking.entries):
        notes.append("+ is at least so much, and Change is then that of the calls' cost alone.")
    if ranking.left_out:
        notes.append(f"{counted(ranking.left_out, 'more row')}: use --limit.")
    if notes:
        yield Text(" ".join(notes), "muted")


def _with_all_cpu(entry: Entry, cells: dict[str, Cell]) -> dict[str, Cell]:
    """A row without calls has nothing else."""
    first, *rest = cells.items()
    return dict([first, ("All CPU", amount("cpu_us", entry.usage.estimate("cpu_us"))), *rest])


def _sorted_by(usage: Usage, query: Query) -> dict[str, Cell]:
    if not (query.sort and SORTS[query.sort].column):
        return {}
    count = SORTS[query.sort].usage_field
    value = usage.estimate(count)
    about = "~" if value is not None and usage.total_of(count) is None else ""
    return {SORTS[query.sort].column: about + amount(count, value)}


def _plain(usage: Usage, ranking: Ranking) -> dict[str, Cell]:
    cells: dict[str, Cell] = {
        "Time": long_duration(usage.time_us),
        "Share": percent(usage.time_us / (ranking.total.usage.time_us or 1)),
        "Calls": f"{usage.calls:,}",
        "Errors": Text(f"{usage.errors:,}", "bad") if usage.errors else "",
        "4xx": f"{usage.client_errors:,}" if usage.client_errors else "",
        **_sorted_by(usage, ranking.query),
        "Mean": _mean(usage, "time_us"),
    }
    if not ranking.query.of_statements:
        p95 = usage.percentile_us(0.95)
        cells["p95"] = "" if p95 is None else long_duration(p95)
        cells["Main wait"] = _main_wait(usage)
        cells["CPU"] = _mean(usage, "cpu_us")
        cells["DB"] = _mean(usage, "db_us")
        cells["SQL"] = _mean(usage, "statements")
    cells["Rows"] = _mean(usage, "rows")
    cells["Objects"] = _mean(usage, "objects")
    cells["Items"] = _mean(usage, "items") if usage.items else ""
    return cells


def _main_wait(usage: Usage) -> str:
    if not usage.calls_with_waits:
        return ""
    means = {name: usage.mean_wait(name) or 0 for name in (*WAITS, REST)}
    name = max(means, key=means.__getitem__)
    share = means[name] / (usage.time_us / usage.calls + means[QUEUE_WAIT] or 1)
    return (
        f"{'unnamed' if name == REST else name} {percent(share)}" if share >= NOTABLE_WAIT else ""
    )


def _mean(usage: Usage, count: str) -> str:
    return amount(count, usage.mean_of(count)) if usage.calls else ""


def _changed(change: Change, query: Query) -> dict[str, Cell]:
    # All of a statement's time counts as the database's.
    parts = "" if query.of_statements else ", ".join(map(PART_NAMES.__getitem__, change.dearer_in))
    if change.waits:
        named = [name for name in change.main_parts if name != QUEUE_WAIT]
        parts = ", ".join(map(wait_name, named)) if change.dearer_in else ""
    queued = ", queued longer" if QUEUE_WAIT in change.main_parts else ""
    gain = UNKNOWN if change.cause == "not known" else signed(change.time_us)
    calls = number(change.before.calls * change.scale), f"{change.now.calls:,}"
    at_least = "" if change.calls_known else "+"
    return {
        "Change": Text(gain, "bad" if change.has_grown else ""),
        "Why": change.cause + (f" ({parts})" if parts else "") + queued,
        "Time": long_duration(change.now.time_us) + at_least,
        **_sorted_by(change.now, query),
        "Calls before": calls[0] + at_least,
        "Calls now": calls[1] + at_least,
        "Mean before": _mean(change.before, "time_us"),
        "Mean now": _mean(change.now, "time_us"),
        "Errors": Text(f"{change.now.errors:,}", "bad") if change.now.errors else "",
    }


def _hints(entries: Sequence[Entry]) -> Iterator[Block]:
    numbered = [(f"{place:>2}.", entry.hint) for place, entry in enumerate(entries, 1)]
    for place, hint in numbered:
        if hint.trace_id:
            way = hint.command or f"trace {hint.trace_id}"
            yield Text(f"{place} {way}{'  # a slow call' * hint.is_slow}", "place")
    untraced = [(place, hint) for place, hint in numbered if hint.settings]
    if untraced:
        shared = " and ".join(f"`{name} = {value}`" for name, value in SAMPLE_ALL.items())
        yield Text(
            f"For a row that names no trace, set {shared} in [neutron_perf], with what its line "
            "says. No restart is needed. Run top again, then write the old values back, such as "
            "`include =` for none. A limit whose line is only removed holds until a restart.",
            "muted",
        )
    for place, hint in untraced:
        own = (f"{key} = {value}" for key, value in hint.settings.items() if key not in SAMPLE_ALL)
        yield Text(f"{place} {'   and   '.join(own)}", "place")
    if any(not hint.command and (hint.trace_id or hint.settings) for _, hint in numbered):
        yield Text(NO_STORE, "muted")


def _jumps(entries: Sequence[Entry]) -> Iterator[Block]:
    for entry in entries:
        usage = entry.usage
        largest, whole = (size(n) for n in (usage.largest_growth_bytes, usage.memory_bytes))
        yield Text(
            f"{label(entry)} made a worker grow by {largest} in one call, "
            f"and workers by {whole} in all."
        )
        yield from follow(entry.hint)
