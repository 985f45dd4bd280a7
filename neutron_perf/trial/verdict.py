"""Judges a change by what the two sides did."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from neutron_perf.trial import costs, lines
from neutron_perf.trial.differences import Difference, differences, whatever_the_order
from neutron_perf.trial.recorded import Failure, Side, Step

BETTER, SAME, MIXED, WORSE, BREAKS = "better", "same", "mixed", "worse", "breaks"
_BY_DIRECTIONS = {(): SAME, (-1,): BETTER, (1,): WORSE, (-1, 1): MIXED}
POLICIES = ("neutron/conf/policies/", "neutron_lib/policy/")
MAX_DIFFERENCES = 8  # of one request
# Gains may pay for losses, if each is at most so many statements or this share of its request...
SLIGHT_WORK, SLIGHT_SHARE = 3, 0.05
# ...and the gains together are this many times the losses.
OUTWEIGHS = 20


class Mismatch(NamedTuple):
    """A request that the two sides did not treat alike."""

    step: Step  # the changed side's
    differences: list[Difference]
    traceback: str  # of an error that only the changed server logged
    breaks: bool  # Otherwise only an order differs, or what an upgrade may well change.


@dataclass
class Outcome:
    compared: int  # requests
    mismatches: list[Mismatch]
    failure: Failure | None
    operations: list[costs.Operation]
    cpu: costs.Cpu
    unreached: list[lines.Unreached]
    # What else the trial does not cover, in sentences.
    doubts: list[str] = field(default_factory=list)
    changed_lines: int = 0
    is_upgrade: bool = False

    @property
    def verdict(self) -> str:
        if any(mismatch.breaks for mismatch in self.mismatches):
            return BREAKS
        if self.failure:
            return WORSE if self.failure.too_slow else BREAKS
        directions = {self.cpu.direction}.union(*(each.directions for each in self.operations))
        if self._are_losses_slight:
            directions.discard(1)
        return verdict_of(directions)

    @property
    def safe(self) -> bool:
        """Nothing differed but orders that Neutron does not promise, and nothing went untried."""
        return self.verdict != BREAKS and not (self.failure or self.unreached or self.doubts)

    @property
    def saving(self) -> float:
        """The share of the counted work that the change saves. Rank candidates by it."""
        whole = sum(pair.work * pair.stock.request.weight for pair in self._pairs)
        return -sum(each.added_work for each in self.operations) / whole if whole else 0

    @property
    def _pairs(self) -> list[costs.Pair]:
        return [pair for operation in self.operations for pair in operation.pairs]

    @property
    def _are_losses_slight(self) -> bool:
        if 1 in (self.cpu.direction, *(each.cpu_direction for each in self.operations)):
            return False
        added = [pair.added_work * pair.stock.request.weight for pair in self._pairs]
        lost, gained = sum(max(each, 0) for each in added), -sum(min(each, 0) for each in added)
        return gained >= OUTWEIGHS * lost and all(
            pair.added_work <= max(SLIGHT_WORK, SLIGHT_SHARE * pair.work) for pair in self._pairs
        )


def verdict_of(directions: set[int]) -> str:
    return _BY_DIRECTIONS[tuple(sorted(directions - {0}))]


def judge(
    stock: Side, changed: Side, edits: Mapping[str, lines.Edit], untried: Sequence[str] = ()
) -> Outcome:
    """`untried` are changed files that no lab reads."""
    if (stock.scenes, stock.rounds) != (changed.scenes, changed.rounds):
        raise ValueError("the two sides did not get the same requests")
    is_upgrade = stock.release != changed.release
    both = [(step, changed.steps[n]) for n, step in stock.steps.items() if n in changed.steps]
    unit = stock.examined_unit if stock.examined_unit == changed.examined_unit else ""
    pairs = [
        costs.Pair(old, new, unit)
        for old, new in both
        if old.counts and new.counts and old.status == new.status and not _is_refused(old)
    ]
    unreached = [] if changed.failure else [*lines.unreached(edits, stock.covered, changed.covered)]
    return Outcome(
        compared=len(both),
        mismatches=[found for old, new in both if (found := _mismatch(old, new, is_upgrade))],
        failure=changed.failure,
        operations=costs.operations(pairs),
        cpu=costs.total_cpu(pairs),
        unreached=[*unreached, *(lines.Unreached(file, [], False) for file in untried)],
        doubts=list(_doubts(stock, changed, edits)),
        changed_lines=sum(len(edit.added) + len(edit.removed) for edit in edits.values()),
        is_upgrade=is_upgrade,
    )


def _is_refused(step: Step) -> bool:
    return step.status >= 300 and not step.request.may_fail


def _mismatch(stock: Step, changed: Step, is_upgrade: bool) -> Mismatch | None:
    if json.dumps(stock.seen, sort_keys=True) == json.dumps(changed.seen, sort_keys=True):
        return None
    is_sorted = stock.request.is_sorted
    old, new = (whatever_the_order(step.seen, is_sorted=is_sorted) for step in (stock, changed))
    found = list(islice(differences(old, new), MAX_DIFFERENCES))
    # Another release has other fields, tables and messages. It must only not start to fail.
    has_failed = any(stock.status < least <= changed.status for least in (300, 500))
    breaks = has_failed if is_upgrade else bool(found)
    found = found or list(islice(differences(stock.seen, changed.seen), MAX_DIFFERENCES))
    if not found:
        return None
    new_errors = [text for kind, text in changed.errors.items() if kind not in stock.errors]
    return Mismatch(changed, found, next(iter(new_errors), ""), breaks)


def _doubts(stock: Side, changed: Side, edits: Mapping[str, lines.Edit]) -> Iterator[str]:
    if stock.release != changed.release:
        yield (
            f"Neutron {changed.release} is not compared with {stock.release} line by line, "
            "and only a request that starts to fail counts as broken."
        )
    if changed.failure:
        return
    for option in changed.unknown_options:
        yield f"The server never declared the option {option}. Check its spelling."
    for option, value in changed.unread_options.items():
        if stock.unread_options.get(option) != value and option not in changed.unknown_options:
            yield f"No request read the option {option}."
    if lost := [name for name, count in stock.guards.items() if changed.guards[name] < count]:
        yield f"The change has fewer uses of {', '.join(lost)}. No request ran beside another."
    if any(file.startswith(POLICIES) for file in edits):
        yield "A policy rule has changed. The requests do not try each rule in each role."
    if refused := [step for step in stock.steps.values() if _is_refused(step)]:
        first = refused[0]
        yield (
            f"Stock Neutron refused {len(refused)} of the requests, which leaves their code "
            f"untried. The first got {first.status}: {first.sent:.200}"
        )
    if any("alembic_migrations" in file for file in edits):
        if changed.on_sqlite:
            yield "SQLite gets its schema from the models, so no migration ran. Give --database."
    elif edits and (tables := sorted({name for name, _ in stock.schema ^ changed.schema})):
        yield f"The models change the schema of {', '.join(tables)}, and no migration does."
