"""What a search found: the diff with its evidence, the terminal's report, and JSON."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neutron_perf.basics.files import write_whole
from neutron_perf.basics.words import counted
from neutron_perf.render.sections import Block, Section, Text
from neutron_perf.trial import report
from neutron_perf.trial.cures.search import PROVED, Attempt, Cure
from neutron_perf.trial.cures.source import diff_of
from neutron_perf.trial.verdict import BREAKS, Outcome

COMMIT_WIDTH = 72


def write(cure: Cure, folder: Path) -> Path | None:
    """The text above the diff can serve as the commit's message."""
    if not (best := cure.best):
        return None
    paragraphs = (textwrap.fill(each, COMMIT_WIDTH) for each in _evidence(cure, best))
    test = diff_of(cure.test.file, None, cure.test.code) if cure.test else ""
    text = "\n\n".join([best.candidate.title, *paragraphs]) + f"\n---\n{best.candidate.diff}{test}"
    name = "-".join(re.findall(r"[\w.]+", " ".join(cure.lead).replace("/v2.0/", "")))
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(path := folder / f"{name:.150}.diff", text.encode())
    return path


def _evidence(cure: Cure, best: Attempt) -> Iterator[str]:
    assert best.tried
    yield f"Measured: {_figures(best)}."
    requests = counted(best.tried.compared, "request")
    yield f"{requests} behaved the same without and with the change. Verdict: {best.tried.verdict}."
    if cure.is_on_patches:
        yield "Both sides had neutron-perf's patches, so the diff may need them."
    if reordered := best.tried.mismatches:
        yield (
            f"In {len(reordered):,} of them an order differed that Neutron does not promise, "
            f"such as in {reordered[0].step.sent:.100}."
        )
    if losses := _harm(best.tried):
        yield f"Slight losses: {losses}."
    if cure.screen.remark:
        yield cure.screen.remark
    if not cure.is_whole:
        yield "Not proved: the trial was narrowed. Leave out --operations and --shapes."
    if best.tried.unreached:
        files = ", ".join(dict.fromkeys(each.file for each in best.tried.unreached))
        yield f"Not proved: no request reached some changed lines of {files}."
    yield from (f"Not proved: {doubt}" for doubt in best.tried.doubts)
    if cure.test:
        yield f"The diff adds {cure.test.file}. {cure.test.evidence}"
    else:
        yield f"No test is written, because {cure.why_no_test}."
    if "+++ b/neutron_lib/" in best.candidate.diff:
        yield "The change is to neutron-lib. Apply it there with `git apply --exclude='neutron/*'`."
        if cure.test:
            yield "Apply the rest to Neutron with `git apply --include='neutron/*'`."


def _figures(attempt: Attempt) -> str:
    if not attempt.pairs or not attempt.moved(pair := attempt.telling):
        return "no count of the finding's operation moved"
    old, new = pair.stock.counts, pair.changed.counts
    moved = (f"{name} {old[name]:,} -> {new[name]:,}" for name in attempt.moved(pair))
    step = pair.stock
    return f"{step.request.operation}, as {step.role} on {step.shape} data: {', '.join(moved)}"


def _harm(outcome: Outcome) -> str:
    if failure := outcome.failure:
        return f"the server failed at {failure.request or 'its start'}: {failure.cause:.200}"
    if broken := [each for each in outcome.mismatches if each.breaks]:
        first = next((each for each in broken if each.traceback), broken[0])
        error = re.findall(r"^[\w.]+Error\b", first.traceback, re.MULTILINE)[-1:]
        return ", ".join([f"{first.step.sent:.100}: {first.differences[0]}", *error])
    losers = [each for each in outcome.operations if 1 in each.directions]
    names = [each.name for each in sorted(losers, key=lambda each: -each.telling.added_work)]
    return f"{counted(len(names), 'operation')} lost, such as {names[0]}" if names else ""


def section(cure: Cure, diff: Path | None) -> Section:
    title = f"Cures for {cure.lead.name} in {cure.lead.operation}"
    return Section("cures", title, list(_blocks(cure, diff)))


def _blocks(cure: Cure, diff: Path | None) -> Iterator[Block]:
    if cure.problem:
        yield Text(f"Not tried: {cure.problem}.", "warn")
        return
    if cure.screen.remark and not cure.best:  # A winner's evidence has it.
        yield Text(cure.screen.remark, "warn")
    for each in cure.attempts:
        outcome = each.tried or each.screened
        stage = "in the trial" if each.tried else "in the screening"
        yield Text(f"{each.candidate.title}: {outcome.verdict} {stage}")
        details = [_figures(each)] * (each.screened.verdict != BREAKS) + [_harm(outcome)]
        yield from (Text(f"  {detail}", "aside") for detail in details if detail)
    yield Text("")
    if not (best := cure.best):
        yield Text(f"None helps, of {counted(len(cure.attempts), 'candidate')}.", "strong")
        return
    is_proved = cure.status == PROVED
    word = "Proved" if is_proved else "Best"
    yield Text(f"{word}: {best.candidate.title}.", "good" if is_proved else "warn")
    yield from map(Text, _evidence(cure, best))
    yield Text(f"Diff: {diff}", "place")


def document(cure: Cure, diff: Path | None) -> dict[str, Any]:
    best = cure.best
    return {
        "format": report.FORMAT,
        "finding": cure.lead._asdict(),
        "cure": cure.status,
        "verdict": best.tried.verdict if best and best.tried else None,
        "operations": report.document(best.tried)["operations"] if best and best.tried else [],
        "diff": diff and str(diff),
        "test": cure.test and cure.test.file,
        "stand_in": cure.screen.remark or None,
        "problem": cure.problem or cure.why_no_test or None,
        "candidates": [
            {
                "title": each.candidate.title,
                "diff": each.candidate.diff,
                "screening": report.document(each.screened),
                "trial": each.tried and report.document(each.tried),
            }
            for each in cure.attempts
        ],
    }
