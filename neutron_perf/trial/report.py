"""A trial's outcome, for the terminal and as JSON."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from neutron_perf.basics.words import counted, duration
from neutron_perf.render.sections import Block, Section, Table, Text, Tone
from neutron_perf.trial.costs import Operation, Pair
from neutron_perf.trial.lines import Unreached
from neutron_perf.trial.verdict import (
    BETTER,
    BREAKS,
    MIXED,
    SAME,
    WORSE,
    Mismatch,
    Outcome,
    verdict_of,
)

FORMAT = 1
MAX_ROWS, MAX_MISMATCHES, MAX_STATEMENTS, MAX_FILES = 10, 3, 3, 20
MAX_TRACEBACK_LINES = 30
TONES: dict[str, Tone] = {
    BETTER: "good",
    SAME: "strong",
    MIXED: "warn",
    WORSE: "bad",
    BREAKS: "bad",
}
MEANINGS = {
    BETTER: "Neutron does the same with less work.",
    SAME: "No cost moved.",
    MIXED: "Some requests gain, and others lose.",
    WORSE: "Some requests cost more, and none costs less.",
    BREAKS: "Neutron no longer does the same.",
}


def sections(outcome: Outcome, *, everything: bool = False) -> list[Section]:
    """The verdict comes last, where a terminal leaves it in sight."""
    parts = {
        "Costs": _costs(outcome, everything) if everything or outcome.verdict != BREAKS else (),
        "Not tried": _untried(outcome, everything),
        "Differences": _behaviour(outcome, everything),
        "Verdict": _verdict(outcome),
    }
    found = (Section(title.lower(), title, list(blocks)) for title, blocks in parts.items())
    return [section for section in found if section.blocks]


def _verdict(outcome: Outcome) -> Iterator[Block]:
    verdict = outcome.verdict
    ran_away = verdict == WORSE and outcome.failure
    meaning = "A request ran away, which ended the trial." if ran_away else MEANINGS[verdict]
    yield Text(f"{verdict}: {meaning}", TONES[verdict])
    if verdict == BREAKS or ran_away:
        return
    requests = counted(outcome.compared, "request")
    if outcome.safe:
        lines = ", and they reached every changed line" * bool(outcome.changed_lines)
        yield Text(f"Safe as far as {requests} can show: they behaved the same{lines}.")
    else:
        yield Text(f"Not proved: none of {requests} broke, but see what was not tried.", "warn")


def _behaviour(outcome: Outcome, everything: bool) -> Iterator[Block]:
    if failure := outcome.failure:
        when = f"at {failure.request}" if failure.request else "as it started"
        yield Text(f"The changed server failed {when}: {failure.cause}", "bad")
        yield from _traceback(failure.traceback, everything)
    broken = [each for each in outcome.mismatches if each.breaks]
    others = [each for each in outcome.mismatches if not each.breaks]
    if broken:
        yield Text(f"{_share(broken, outcome)} differed. The later ones may follow from the first.")
        # An error says more than the other differences do.
        raised = [each for each in broken[1:] if each.traceback and not broken[0].traceback][:1]
        rest = [each for each in broken[1:] if each not in raised]
        shown = [broken[0], *raised, *rest][: None if everything else MAX_MISMATCHES]
        told: set[str] = set()
        for mismatch in shown:
            yield from _mismatch(mismatch)
            if (last_line := mismatch.traceback.rstrip().rpartition("\n")[2][:60]) not in told:
                yield from _traceback(mismatch.traceback, everything)
            told.add(last_line)
    elif others:
        what = "only in an order that Neutron does not promise"
        yield Text(f"{_share(others, outcome)} differed{'' if outcome.is_upgrade else f' {what}'}.")
        for mismatch in others if everything else others[:1]:
            yield from _mismatch(mismatch, 2)


def _share(some: Sequence[Mismatch], outcome: Outcome) -> str:
    return f"{len(some):,} of {counted(outcome.compared, 'request')}"


def _mismatch(mismatch: Mismatch, most: int | None = None) -> Iterator[Block]:
    step = mismatch.step
    yield Text("")
    name = step.request.operation or "a request"
    yield Text(f"{name}, as {step.role}, on {step.shape} data", "strong")
    yield Text(f"  {step.sent}", "place")
    found = mismatch.differences
    for difference in found[: 1 if found[0].path == "/status" else most]:
        yield Text(f"  {difference}", "aside")


def _traceback(text: str, everything: bool) -> Iterator[Block]:
    lines = [line for line in text.splitlines() if line.strip(" ^~")]
    if len(lines) > MAX_TRACEBACK_LINES and not everything:
        lines = [lines[0], "  ... (--all shows the rest)", *lines[-MAX_TRACEBACK_LINES:]]
    yield from (Text(f"    {line}", "aside") for line in lines)


def _costs(outcome: Outcome, everything: bool) -> Iterator[Block]:
    moved = [each for each in outcome.operations if each.directions]
    losers = sorted((o for o in moved if 1 in o.directions), key=lambda o: -o.telling.added_work)
    winners = sorted((o for o in moved if 1 not in o.directions), key=lambda o: o.added_work)
    rest = [each for each in outcome.operations if not each.directions]
    yield Text(
        f"Of {counted(len(outcome.operations), 'operation')}, {len(winners)} cost less, "
        f"{len(losers)} cost more somewhere, and {len(rest)} cost the same."
    )
    most = None if everything else MAX_ROWS
    groups = {"Cost more": losers, "Cost less": winners, "The same": rest if everything else []}
    for title, group in groups.items():
        if group:
            yield Text("")
            rows = [_row(operation) for operation in group[:most]]
            yield Table([title, "its request that moved most"], rows, words=(0, 1))
        if len(group[:most]) < len(group):
            yield Text(f"--all shows {len(group) - MAX_ROWS} more.", "muted")
    for operation in losers[:1] or winners[:1]:
        yield from _statements(operation)
    yield Text("")
    yield from _totals(outcome)


def _row(operation: Operation) -> list[str]:
    pair = operation.telling
    old, new = pair.stock.counts, pair.changed.counts
    moved = [name for name, more in pair.added.items() if more]
    figures = [f"{name.replace('_', ' ')} {old[name]:,} -> {new[name]:,}" for name in moved]
    if operation.cpu_direction:
        figures.append(f"CPU {' -> '.join(map(duration, pair.cpu_us))}")
    what = ", ".join(figures) or counted(old["statements"], "statement")
    return [operation.name, f"{pair.stock.role}, {pair.stock.shape}: {what}"]


def _statements(operation: Operation) -> Iterator[Block]:
    changes = operation.statements()
    if changes := (changes if 1 in operation.directions else changes[::-1])[:MAX_STATEMENTS]:
        yield Text("")
        yield Text(f"What moved most in {operation.name}:")
    for change in changes:
        yield Text(f"  {change.fingerprint}: {change.figures()}", "aside")
        if change.where:
            yield Text(f"    {change.where}", "place")


def _totals(outcome: Outcome) -> Iterator[Block]:
    totals = _sums([pair for operation in outcome.operations for pair in operation.pairs])
    names = [name for name in ("statements", "rows", "objects") if name in totals[0]]
    if figures := [f"{name} {totals[0][name]:,.0f} -> {totals[1][name]:,.0f}" for name in names]:
        yield Text(f"In all: {', '.join(figures)}.")
    cpu = outcome.cpu
    if cpu.noise is not None:
        beyond = "beyond" if cpu.direction else "within"
        yield Text(
            f"CPU time: {cpu.changed_us / cpu.stock_us:.2f} times stock's, which is {beyond} "
            f"this run's noise ({1 / cpu.noise:.2f} to {cpu.noise:.2f})."
        )


def _sums(pairs: Sequence[Pair]) -> list[dict[str, float]]:
    """Stock's and the changed side's, by the requests' weights."""
    sums: list[dict[str, float]] = [{}, {}]
    for pair in pairs:
        for its, step, cpu in zip(sums, (pair.stock, pair.changed), pair.cpu_us, strict=True):
            for name, count in {**step.counts, "cpu_us": round(cpu)}.items():
                its[name] = its.get(name, 0) + count * step.request.weight
    return sums


def _untried(outcome: Outcome, everything: bool) -> Iterator[Block]:
    if outcome.verdict == BREAKS and not everything:
        return
    yield from (Text(doubt, "warn") for doubt in outcome.doubts)
    if outcome.unreached:
        missed = sum(len(each.lines) for each in outcome.unreached)
        of_all = f" {missed:,} of the {outcome.changed_lines:,} changed lines" if missed else ""
        yield Text(f"No request reached{of_all}:", "warn")
    shown = outcome.unreached[: None if everything else MAX_FILES]
    yield from (Text(f"  {_place(each)}", "place") for each in shown)
    if len(shown) < len(outcome.unreached):
        yield Text(f"--all shows {len(outcome.unreached) - len(shown)} more.", "muted")


def _place(unreached: Unreached) -> str:
    runs = groupby(enumerate(unreached.lines), lambda pair: pair[1] - pair[0])
    spans = ([line for _, line in run] for _, run in runs)
    numbers = ",".join(f"{span[0]}" + f"-{span[-1]}" * (len(span) > 1) for span in spans)
    removed = " (removed; stock's numbers)" * unreached.removed
    return unreached.file + f":{numbers}" * bool(numbers) + removed


def document(outcome: Outcome) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "verdict": outcome.verdict,
        "safe": outcome.safe,
        "requests": outcome.compared,
        "saving": round(outcome.saving, 4),
        "cpu": outcome.cpu._asdict(),
        "operations": [_operation(each) for each in outcome.operations],
        "failure": outcome.failure and outcome.failure._asdict(),
        "differences": [
            {
                "operation": mismatch.step.request.operation,
                "role": mismatch.step.role,
                "shape": mismatch.step.shape,
                "request": mismatch.step.sent,
                "breaks": mismatch.breaks,
                "values": [each._asdict() for each in mismatch.differences],
                "traceback": mismatch.traceback,
            }
            for mismatch in outcome.mismatches
        ],
        "unreached": [each._asdict() for each in outcome.unreached],
        "doubts": outcome.doubts,
    }


def _operation(operation: Operation) -> dict[str, Any]:
    def figures(pairs: Sequence[Pair]) -> dict[str, object]:
        return dict(zip(("stock", "changed"), _sums(pairs), strict=True))

    return {
        "name": operation.name,
        "verdict": verdict_of(operation.directions),
        **figures(operation.pairs),
        "requests": [
            {"role": pair.stock.role, "shape": pair.stock.shape, **figures([pair])}
            for pair in operation.pairs
        ],
    }
