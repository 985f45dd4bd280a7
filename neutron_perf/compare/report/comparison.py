"""A comparison as blocks, and what each medium shows of them."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from markupsafe import Markup

from neutron_perf.basics.growth import Fit
from neutron_perf.basics.words import counted, duration
from neutron_perf.compare.comparison import Comparison, Operation, Row
from neutron_perf.compare.cpu import CpuChange
from neutron_perf.compare.fingerprints import Change, more_changes
from neutron_perf.compare.report.junit import Case, junit_of
from neutron_perf.compare.report.tables import TONES, charts, from_to, load_name, tables, time_of
from neutron_perf.render.markdown import markdown_of
from neutron_perf.render.page import framed_cards, page_of
from neutron_perf.render.sections import Block, Card, Ready, Section, Text
from neutron_perf.results.model import ALL_COUNTS, noun_of
from neutron_perf.results.report.tables import busy_warnings, formula, setting_lines, shape

DIRECTIONS = {"worse": 1, "unclear": 0, "better": -1, "same": 0}
_SQL = Markup("<details><summary class='muted small'>SQL</summary><pre>{}</pre></details>")
MOST_SQL = 3000


def for_terminal(comparison: Comparison, *, everything: bool) -> list[Block]:
    """The verdict comes last, where a long listing leaves it in sight."""
    shown = comparison.operations if everything else _changed(comparison)
    cards = [_card(each, comparison, None if everything else 5, "--all") for each in shown]
    same = [] if everything else _unchanged(comparison, " (--all shows them)")
    ending = [*same, *_warnings(comparison), *_causes(comparison), headline(comparison)]
    return [*_notes(comparison), *cards, Text(""), *ending]


def to_markdown(comparison: Comparison) -> bytes:
    cards = [_card(each, comparison, 10, "--html has them") for each in _changed(comparison)]
    blocks: list[Block] = [*_summary(comparison), *cards, *_unchanged(comparison)]
    return markdown_of(headline(comparison).text, blocks).encode()


def to_junit(comparison: Comparison) -> bytes:
    """One test case per operation."""
    cases = [
        Case(
            each.name,
            " ".join(reasons(each)) if each.verdict == "worse" else None,
            _card(each, comparison, None).blocks,
        )
        for each in comparison.operations
    ]
    cases += [Case(name, "The later run ended before it came to this.") for name in comparison.lost]
    return junit_of("neutron-perf compare", cases, _summary(comparison))


def to_html(comparison: Comparison, flames: Mapping[str, str]) -> bytes:
    """`flames` has a differential flamegraph's SVG by the name of its step."""
    cards = [
        dataclasses.replace(
            _card(each, comparison, 30),
            note="" if each.verdict in ("worse", "unclear") else next(reasons(each), ""),
            badges=[verdict_of(each)],
            folded=bool(number) and each.verdict not in ("worse", "unclear"),
        )
        for number, each in enumerate(comparison.operations)
    ]
    sections = [Section("operations", "Operations", cards)]
    if flames:
        note = (
            "A red function takes more time than before, and a blue one less. Each graph adds up "
            "its whole step, so more sizes, more repeats or a slower machine also make it red."
        )
        sections.append(
            Section(
                "flamegraphs",
                "Differential flamegraphs",
                [Text(note, "muted"), *framed_cards(flames)],
            )
        )
    page = page_of(headline(comparison).text, sections, _summary(comparison))
    return page.replace(" -&gt; ", " → ").encode(errors="backslashreplace")


def headline(comparison: Comparison) -> Text:
    verdicts: list[str] = [operation.verdict for operation in comparison.operations]
    named = (each for each in DIRECTIONS if each != "unclear" or each in verdicts)
    tally = ", ".join(f"{verdicts.count(each)} {each}" for each in named)
    tally += f", {len(comparison.unmatched)} not compared" if comparison.unmatched else ""
    tally += f", {len(comparison.lost)} not reached" if comparison.lost else ""
    if comparison.failed:
        return Text(f"Regression: {tally}.", "bad")
    if "unclear" in verdicts:
        return Text(f"No clear regression: {tally}.", "warn")
    has_counts = any(e.growth or any(r.counts for r in e.rows) for e in comparison.operations)
    if not (has_counts or comparison.judges_time):
        return Text(f"Only failures could be judged, without counts or reruns: {tally}.", "warn")
    return Text(f"No regression: {tally}.", "good")


def verdict_of(operation: Operation) -> Text:
    verdict = operation.verdict
    return Text(verdict, "warn" if verdict == "unclear" else TONES[DIRECTIONS[verdict]])


def reasons(operation: Operation) -> Iterator[str]:
    """Why the operation got its verdict, each at the largest load that shows it."""
    wanted = DIRECTIONS[operation.verdict] or None
    old, new = operation.failed
    if old != new:
        yield f"Failures went from {old:.1%} to {new:.1%} of the samples."
    for count in ALL_COUNTS:
        noun = noun_of(count, capital=True)
        rows = [r for r in operation.rows if count in r.counts and r.counts[count][2] == wanted]
        if rows:
            before, after, _ = rows[-1].counts[count]
            at = load_name(rows[-1].load)
            yield f"{noun} went from {before:,} to {after:,} at N = {at}."
        elif (growth := operation.growth.get(count)) and growth.direction == wanted:
            yield f"{noun} went from {shape(growth.before)} to {shape(growth.after)}."
    for change in operation.cpu:
        if change.direction == wanted:
            yield _cpu_reason(change, operation.rows[change.group])
    for row in [row for row in operation.rows if row.time.direction == wanted][-1:]:
        yield _time_reason(row)
    if operation.verdict == "unclear":
        yield from operation.doubts


def _cpu_reason(change: CpuChange, row: Row) -> str:
    share = change.share if change.direction > 0 else change.share / (1 + change.share)
    return (
        f"The CPU time of {change.function} went from {duration(change.before_us)} to "
        f"{duration(change.after_us)} at N = {load_name(row.load)}. That "
        f"{'adds' if change.direction > 0 else 'saves'} {100 * share:,.0f} % of the whole."
    )


def _time_reason(row: Row) -> str:
    def span(before: float, after: float) -> str:
        return f"from {time_of(before)} to {time_of(after)}"

    before, after = row.time.before.centre, row.time.after.centre
    reason = f"Time went {span(before, after)} at N = {load_name(row.load)}."
    if row.is_queueing and (splits := row.splits):
        old, new = splits
        reason += (
            " The cause is queueing: the wait for an API worker went "
            f"{span(old.queued, new.queued)}, and the worker's own time "
            f"{span(old.server, new.server)}."
        )
    elif (server := row.server_times) and (server[1] - server[0]) / (after - before) < 0.5:
        reason += (
            f" The server's CPU and SQL went only {span(*server)}: "
            "most of the difference is elsewhere, such as in a wait for a worker or a lock."
        )
    return reason


def _summary(comparison: Comparison) -> list[Text]:
    return [*_causes(comparison), *_notes(comparison), *_warnings(comparison)]


def _causes(comparison: Comparison) -> Iterator[Text]:
    """What the changes of several operations have in common."""
    old, new = (run.result.settings.api_workers for run in (comparison.before, comparison.after))
    workers = f" API workers went from {old} to {new}." if old and new and old != new else ""
    for direction, word in ((1, "slower"), (-1, "faster")):
        changed = [
            [row for row in operation.rows if row.time.direction == direction and row.splits]
            for operation in comparison.operations
        ]
        if queueing := sum(rows[-1].is_queueing for rows in changed if rows):
            calls = counted(sum(map(bool, changed)), f"{word} call")
            yield Text(f"Queueing explains {queueing} of {calls}.{workers}", "strong")


def _notes(comparison: Comparison) -> Iterator[Text]:
    for side, run in (("Before", comparison.before), ("After", comparison.after)):
        settings = "; ".join(setting_lines(run.result)) or run.result.workload
        if comparison.of_traces:
            settings += f"; {counted(len(run.result.samples), 'request')}"
        yield Text(f"{side}: {run.name} ({settings})", "muted")
    if comparison.of_traces:
        yield Text(
            "Figures are medians of like requests, for N items each; kB is an answer's length. "
            "Time is not judged: it follows the server's load.",
            "muted",
        )
    elif comparison.judges_time:
        yield Text("± is the standard deviation of reruns. Time counts beyond the noise.", "muted")
    else:
        yield Text("Time is not judged: that needs reruns. ± is the deviation of repeats.", "muted")
    if not comparison.judges_cpu:
        yield Text("CPU time is not judged: that needs it by function on both sides.", "muted")


def _warnings(comparison: Comparison) -> list[Text]:
    runs = (comparison.before, comparison.after)
    busy = [f"{run.name}: {warning}" for run in runs for warning in busy_warnings(run.result)]
    return [Text(f"Warning: {warning}", "warn") for warning in (*comparison.warnings, *busy)]


def _changed(comparison: Comparison) -> list[Operation]:
    """A load run's tables are wanted whatever the verdict."""
    return [each for each in comparison.operations if comparison.is_load or each.verdict != "same"]


def _unchanged(comparison: Comparison, hint: str = "") -> list[Text]:
    # Operations come in the order worse, unclear, better, same.
    rest = comparison.operations[len(_changed(comparison)) :]
    names = "; ".join(
        each.name + " (with other statements)" * bool(each.statements) for each in rest
    )
    return [Text(f"The same{hint}: {names}.", "muted")] if rest else []


def _card(operation: Operation, comparison: Comparison, most: int | None, hint: str = "") -> Card:
    """`hint` says how to see the statements past the `most`. Without one, they are folded."""
    blocks: list[Block] = [Text(reason) for reason in reasons(operation)]
    blocks += tables(operation, comparison)
    blocks += [
        Text(f"Growth of {count}: {from_to(_curve(old, count), _curve(new, count))}", TONES[way])
        for count, (old, new, way) in operation.growth.items()
        if old.grows or new.grows
    ]
    if operation.statements and operation.statements_at:
        blocks.append(Text(f"Statements at N = {load_name(operation.statements_at)}", "muted"))
    if operation.statements_note:
        blocks.append(Text(operation.statements_note, "warn"))
    shown, rest = _first(operation.statements, most)
    blocks += [block for change in shown for block in _statement(change)]
    if rest and hint:
        blocks.append(Text(f"{more_changes(rest)} ({hint})", "muted"))
    elif rest:
        inside = [block for change in rest for block in _statement(change)]
        blocks.append(Card(more_changes(rest), inside, folded=True))
    blocks += charts(operation)
    return Card(operation.name, blocks, note=operation.verdict)


def _first(changes: Sequence[Change], most: int | None) -> tuple[list[Change], list[Change]]:
    """So many, with as many of those that grew most, and then the rest.

    Behind a long list of gains, what grew would be out of sight.
    """
    grown = sorted((c for c in changes if c.is_worse), key=lambda change: -change.increase())
    shown = [*changes[:most], *(change for change in grown[:most] if change not in changes[:most])]
    return shown, [change for change in changes if change not in shown]


def _statement(change: Change) -> Iterator[Block]:
    yield Text(f"{change.kind}: {change.fingerprint}; {change.figures()}")
    if change.where:
        yield Text(f"  {change.where}", "place")
        if change.where not in change.uses[1].lines:
            yield Text("  That is its place in the code before.", "muted")
        if change.only_joins_differ:
            yield Text("  Its joins may come from another line, such as a model's.", "muted")
    yield Ready(_SQL.format(change.text[:MOST_SQL]))


def _curve(fit: Fit, count: str) -> str:
    if fit.shape == "growing":
        return f"{fit.slope:,.3g} per item"
    return formula(fit, count) or shape(fit)
