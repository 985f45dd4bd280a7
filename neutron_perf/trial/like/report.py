"""What a change would do to a cloud, for the terminal and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from neutron_perf.basics.errors import printable
from neutron_perf.basics.times import format_time
from neutron_perf.basics.words import counted, duration
from neutron_perf.render.sections import Block, Section, Table, Text
from neutron_perf.trial import report
from neutron_perf.trial.like.demand import Demand
from neutron_perf.trial.like.mix import Mix, Rebuilt
from neutron_perf.trial.like.shares import label
from neutron_perf.trial.like.study import Few, Study

MAX_ROWS = 10
LITTLE = 0.5  # of the cloud's time


def sections(study: Study, *, everything: bool = False) -> list[Section]:
    """The prediction comes last, where a terminal leaves it in sight."""
    most = None if everything else MAX_ROWS
    usual = report.sections(study.outcome, everything=everything) if study.has_change else []
    parts = {
        "Rebuilt": _rebuilt(study, most),
        "Not rebuilt": _missed(study.mix, most),
        "Patches": _patches(study, most),
        "On this cloud": _prediction(study),
    }
    own = [Section(title.lower(), title, list(blocks)) for title, blocks in parts.items()]
    kept = [each for each in usual if everything or each.anchor in ("differences", "verdict")]
    if study.predicts and not everything:  # Most of a change is for loads that this cloud lacks.
        kept = []
    return [section for section in (*kept, *own) if section.blocks]


def _short(demand: Demand) -> str:
    return demand.name.replace(" /v2.0/", " ", 1)


def _percent(share: float) -> str:
    return f"{100 * share:.{1 if abs(share) < 0.1 else 0}f} %"


def _moved(ratio: float) -> str:
    return f"{_percent(abs(1 - ratio))} {'less' if ratio <= 1 else 'more'}"


def _table(
    headings: Sequence[str], rows: list[list[str]], most: int | None, words: Sequence[int] = (0,)
) -> Iterator[Block]:
    if rows:
        yield Table(headings, [[*map(printable, row)] for row in rows[:most]], words=words)
    if most and len(rows) > most:
        yield Text(f"--all shows {len(rows) - most:,} more.", "muted")


def _rebuilt(study: Study, most: int | None) -> Iterator[Block]:
    def row(each: Rebuilt) -> list[str]:
        usage, (stock, changed) = each.demand.usage, each.statements
        cloud = usage.mean_of("statements")
        cells = [
            _short(each.demand),
            f"{usage.calls:,}",
            _percent(usage.time_us / study.mix.time_us),
        ]
        cells += ["?" if cloud is None else f"{cloud:,.0f}", f"{stock:,.0f}"]
        return cells + [f"{changed:,.0f}", f"{each.ratio:.2f}"] * study.predicts

    headings = ["Operation", "calls", "of time", "statements", "in the lab"]
    headings += ["changed", "CPU ratio"] * study.predicts
    yield from _table(headings, [*map(row, study.mix.rebuilt)], most)


def _missed(mix: Mix, most: int | None) -> Iterator[Block]:
    time_us, cpu_us = mix.time_us, mix.cpu_us or 1

    def shares(demand: Demand) -> tuple[float, float]:
        return demand.usage.time_us / time_us, (demand.usage.estimate("cpu_us") or 0) / cpu_us

    rows = [
        [_short(demand), *map(_percent, shares(demand)), reason]
        for demand, reason in sorted(mix.missed, key=lambda each: -max(shares(each.demand)))
    ]
    yield from _table(["Operation", "of time", "of CPU", "because"], rows, most, (0, 3))


def _patches(study: Study, most: int | None) -> Iterator[Block]:
    rows = [
        [label(patch), patch.path.stem[5:].replace("-", " "), _percent(saved / study.mix.cpu_us)]
        for patch, saved in study.saved_us.items()
    ]
    if rows:
        yield Text("These figures are estimates, from the lines that each request reached.")
    yield from _table(["Patch", "what it does", "of CPU saved"], rows, most, (0, 1))
    if study.unreached:
        yield Text(f"No request reached {', '.join(map(label, study.unreached))}.", "muted")


def _prediction(study: Study) -> Iterator[Block]:
    mix, window = study.mix, study.load.window
    yield from (Text(printable(warning), "warn") for warning in study.load.warnings)
    calls = counted(sum(demand.usage.calls for demand in study.load.demands), "call")
    yield Text(
        f"From {format_time(window.since)} to {format_time(window.until)}, the cloud had {calls} "
        f"and used {duration(mix.cpu_us)} of CPU time."
    )
    of_cpu = f", and {_percent(mix.rebuilt_cpu_us / mix.cpu_us)} of its CPU" if mix.cpu_us else ""
    tone: Any = "warn" if mix.time_share < LITTLE else "strong"
    yield Text(f"The lab rebuilt {_percent(mix.time_share)} of its time{of_cpu}.", tone)
    if not study.predicts:
        if study.has_change:
            why = "the changed server did other work" if study.has_failed else "nothing was rebuilt"
            yield Text(f"There is no prediction, because {why}.", "bad")
        return
    assert mix.ratio is not None and mix.whole_ratio is not None
    yield Text(f"With the change, what was rebuilt takes {_moved(mix.ratio)} CPU time.", "strong")
    yield Text(f"If the rest stays as it is, the cloud takes {_moved(mix.whole_ratio)}.")
    if study.few:
        yield from _few(study.few, mix)
    requests, outcome = counted(study.outcome.compared, "request"), study.outcome
    yield from (Text(printable(doubt), "warn") for doubt in outcome.doubts)
    yield Text(
        f"None of {requests} broke, and the verdict on them is {outcome.verdict}. "
        "To check that the change is safe, try it without --like.",
        "muted",
    )


def _few(few: Few, of_all: Mix) -> Iterator[Block]:
    flags = f"--patched --only {','.join(map(label, few.patches))}"
    if few.ratio is None:
        yield Text("The few patches that seem to give most did not pass by themselves:", "bad")
    else:
        share = _percent(few.mix.saved_us / of_all.saved_us)
        yield Text(
            f"A run with only {len(few.patches)} of the patches, and no indexes, took "
            f"{_moved(few.ratio)} CPU time. That is {share} of the gain:",
            "strong",
        )
    yield Text(f"  {flags}", "place")


def document(study: Study) -> dict[str, Any]:
    mix, few = study.mix, study.few
    like = {
        **study.load.window._asdict(),
        "warnings": study.load.warnings,
        "time_share": mix.time_share,
        "cpu_us": round(mix.cpu_us),
        "rebuilt_cpu_us": round(mix.rebuilt_cpu_us),
        "cpu_ratio": mix.ratio if study.predicts else None,
        "whole_cpu_ratio": mix.whole_ratio if study.predicts else None,
        "rebuilt": [_operation(each) for each in mix.rebuilt],
        "not_rebuilt": [
            {"name": demand.name, "time_us": demand.usage.time_us, "reason": reason}
            for demand, reason in mix.missed
        ],
        "patches": [
            {"patch": label(patch), "estimated_saving": saved / mix.cpu_us}
            for patch, saved in study.saved_us.items()
        ],
        "few": few
        and {
            "only": ",".join(map(label, few.patches)),
            "verdict": few.outcome.verdict,
            "cpu_ratio": few.ratio,
        },
    }
    return report.document(study.outcome) | {"like": like}


def _operation(each: Rebuilt) -> dict[str, Any]:
    usage = each.demand.usage
    lab = zip(("stock", "changed"), each.lab_cpu_us, each.statements, strict=True)
    return {
        "name": each.demand.name,
        "calls": usage.calls,
        "time_us": usage.time_us,
        "cloud": {name: usage.mean_of(name) for name in ("cpu_us", "statements")},
        **{side: {"cpu_us": cpu, "statements": statements} for side, cpu, statements in lab},
    }
