"""`top --by code` as sections."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import CODE_SAMPLES
from neutron_perf.counters.top.code import CodeRow
from neutron_perf.counters.top.ranking import Ranking
from neutron_perf.counters.top.report.figures import (
    UNKNOWN,
    amount,
    long_duration,
    number,
    percent,
    signed,
)
from neutron_perf.render.sections import Block, Cell, Section, Table, Text


def code_sections(ranking: Ranking) -> list[Section]:
    if not ranking.code:
        return [
            Section("rows", "No rows", [Text("No CPU time was counted by code in this window.")])
        ]
    if not ranking.windows.earlier:
        return [Section("rows", "Code by CPU time", list(_rows(ranking)))]
    told = Text("No function costs a request notably more CPU time than before.", "good")
    if ranking.dearer_code:
        told = Text(dearer_sentence(ranking.dearer_code), "strong")
    elif all(row.cause == "not known" for row in ranking.code):
        told = Text("No operation was timed by function in both windows.")
    return [
        Section("rows", "Code by CPU time gained", list(_rows(ranking))),
        Section("story", "What got dearer", [told]),
    ]


def dearer_sentence(row: CodeRow) -> str:
    now, before = row.compared
    said = (
        f"{row.function} ({row.kind}) now takes {amount('cpu_us', now.per_request_us)} of CPU in "
        f"a request, against {amount('cpu_us', before.per_request_us)} before."
    )
    if not before.calls:
        return f"{said} It was not called before."
    return (
        f"{said} A request calls it {number(now.calls / now.requests)} times, against "
        f"{number(before.calls / now.requests)}, and one call takes "
        f"{amount('cpu_us', now.per_call_us)}, against {amount('cpu_us', before.per_call_us)}."
    )


def _rows(ranking: Ranking) -> Iterator[Block]:
    shown, whole = ranking.code[: ranking.query.limit], ranking.total.usage.cpu_us or 1
    cells = [_changed(row) if row.before else _plain(row, whole) for row in shown]
    rows = [
        [f"{place:>2}. {row.function}", row.kind, *its.values()]
        for place, (row, its) in enumerate(zip(shown, cells, strict=True), 1)
    ]
    words, split = ((0, 1, 3), 5) if ranking.windows.earlier else ((0, 1), 0)
    yield Table(["Function", "Kind", *cells[0]], rows, words=words, split_at=split)
    named = min(sum(row.now.cpu_us for row in ranking.code) / whole, 1)
    notes = [f"The named code has {percent(named)} of all CPU time."]
    if any(row.is_sampled for row in shown):
        sample = counted(ranking.events[CODE_SAMPLES], "call")
        notes.append(f"~ is estimated from a sample: {sample} of {ranking.total.usage.calls:,}.")
    if len(ranking.code) > len(shown):
        notes.append(f"{counted(len(ranking.code) - len(shown), 'more row')}: use --limit.")
    yield Text(" ".join(notes), "muted")


def _cpu(row: CodeRow) -> str:
    return "~" * row.is_sampled + long_duration(row.now.cpu_us) if any(row.now) else UNKNOWN


def _plain(row: CodeRow, whole_us: int) -> dict[str, Cell]:
    return {
        "CPU": _cpu(row),
        "Share": percent(min(row.now.cpu_us / whole_us, 1)),
        "Calls": number(row.now.calls),
        "Per call": amount("cpu_us", row.now.per_call_us),
        "Per request": amount("cpu_us", row.now.per_request_us),
    }


def _changed(row: CodeRow) -> dict[str, Cell]:
    now, before = row.compared
    gain = signed(row.dearer_us) if now.requests else UNKNOWN
    return {
        "Change": Text(gain, "bad" if row.is_dearer else ""),
        "Why": row.cause,
        "CPU": _cpu(row),
        "Call before": amount("cpu_us", before.per_call_us),
        "Call now": amount("cpu_us", now.per_call_us),
        "Request before": amount("cpu_us", before.per_request_us),
        "Request now": amount("cpu_us", now.per_request_us),
    }
