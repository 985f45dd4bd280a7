"""Runs a cloud's load without and with a change, and then with the few patches that give most."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from neutron_perf.basics.errors import UserError, printable
from neutron_perf.patching.patch_files import Patch
from neutron_perf.trial import lines
from neutron_perf.trial.change import Build, Change, apply
from neutron_perf.trial.like import shares
from neutron_perf.trial.like.demand import Load
from neutron_perf.trial.like.mix import Mix, weigh
from neutron_perf.trial.like.plan import Plan
from neutron_perf.trial.scratch import scratch_folder
from neutron_perf.trial.trying import require_sound, sides
from neutron_perf.trial.verdict import BREAKS, Outcome, judge

USUAL_ROUNDS = 3
CPU_SECONDS = 300  # for one request, which may be a long list


class Few(NamedTuple):
    patches: list[Patch]
    outcome: Outcome
    mix: Mix

    @property
    def ratio(self) -> float | None:
        return None if _has_failed(self.outcome) else self.mix.ratio


@dataclass
class Study:
    load: Load
    outcome: Outcome
    mix: Mix
    has_change: bool
    saved_us: dict[Patch, float] = field(default_factory=dict)  # estimates
    unreached: list[Patch] = field(default_factory=list)
    few: Few | None = None

    @property
    def predicts(self) -> bool:
        return self.has_change and bool(self.mix.rebuilt) and not self.has_failed

    @property
    def has_failed(self) -> bool:
        return _has_failed(self.outcome)


def _has_failed(outcome: Outcome) -> bool:
    """A server that broke did other work."""
    return bool(outcome.failure) or outcome.verdict == BREAKS


def run(
    stock: Build,
    change: Change,
    load: Load,
    plan: Plan,
    rounds: int = USUAL_ROUNDS,
    *,
    confirms: bool = True,
) -> Study:
    """An empty change only shows what can be rebuilt. `confirms` runs the few patches."""
    if len(plan.left_out) == len(load.demands):
        name, reason = next(iter(plan.left_out.items()))
        why = printable(f"{name} took the most time, but {reason}")
        raise UserError(f"none of this cloud's calls can be rebuilt: {why}")
    has_change = change != Change()
    with scratch_folder() as scratch:
        changed = apply(stock, change, Path(scratch, "all"))
        edits = lines.edits(stock, changed)
        how = {"watch": set(edits), "rounds": rounds, "cpu_seconds": CPU_SECONDS, "by_step": True}
        with closing(sides([stock, *[changed] * has_change], plan.scenes, **how)) as recorded:
            require_sound(before := next(recorded))
            outcome = judge(before, next(recorded, before), edits, changed.untried)
        study = Study(load, outcome, weigh(load.demands, plan.left_out, outcome), has_change)
        # With anything else in the change, the saving is not the patches' alone.
        has_more = change.release or change.checkout or change.diffs or change.config
        if has_more or not study.predicts:
            return study

        patches = shares.applied(stock, change)
        study.saved_us = shares.estimate(study.mix, shares.authors(patches, changed, edits))
        study.unreached = [patch for patch in patches if patch not in study.saved_us]
        few = shares.few(patches, study.saved_us)
        if confirms and study.mix.saved_us > 0 and 0 < len(few) < len(patches):
            only = Change(patched=True, only=",".join(map(shares.label, few)))
            build = apply(stock, only, Path(scratch, "few"))
            [after] = sides([build], plan.scenes, **how)
            its = judge(before, after, lines.edits(stock, build))
            study.few = Few(few, its, weigh(load.demands, plan.left_out, its))
    return study
