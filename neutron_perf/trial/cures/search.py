"""Writes the candidates for findings, screens them, and gives the winners the whole trial."""

import dataclasses
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.words import counted
from neutron_perf.trial.change import Build, Change, apply
from neutron_perf.trial.costs import Pair
from neutron_perf.trial.cures import indexing, loading, regression, screening, source
from neutron_perf.trial.cures.candidate import INDEXES, Candidate, Lead
from neutron_perf.trial.recorded import Side
from neutron_perf.trial.requests.model import Scene
from neutron_perf.trial.requests.shapes import SHAPES
from neutron_perf.trial.scratch import scratch_folder
from neutron_perf.trial.side import record
from neutron_perf.trial.trying import LABS_AT_ONCE, try_changes
from neutron_perf.trial.verdict import BETTER, BREAKS, SAME, Outcome, judge
from neutron_perf.workloads.audit.conclusions import CURED

PROVED, UNPROVED, NONE = "proved", "unproved", "none"


@dataclass
class Attempt:
    candidate: Candidate
    change: Change
    screened: Outcome
    pairs: list[Pair]  # of the screening, for the finding's own operation
    tried: Outcome | None = None  # only for one that passed the screening

    def moved(self, pair: Pair) -> list[str]:
        """The counts that are worth showing."""
        shown = ["examined"] * self._is_index
        return [name for name, more in pair.added.items() if more or name in shown]

    @property
    def _is_index(self) -> bool:
        return self.candidate.measure == INDEXES

    def _gain(self, pair: Pair) -> float:
        """A verdict overlooks the scan of a table as small as the screening's. This does not."""
        if not self._is_index:
            return -pair.added_work
        old, new = pair.stock.counts["examined"], pair.changed.counts["examined"]
        return old - new if new <= CURED * old else 0

    @property
    def is_promising(self) -> bool:
        return self.screened.verdict != BREAKS and sum(map(self._gain, self.pairs)) > 0

    @property
    def telling(self) -> Pair:
        return (max if self.is_promising else min)(self.pairs, key=self._gain)


@dataclass
class Cure:
    lead: Lead
    is_whole: bool  # The trial had all of its requests.
    screen: screening.Screen
    attempts: list[Attempt] = field(default_factory=list)
    problem: str = ""  # why no candidate could be tried
    test: regression.Test | None = None
    why_no_test: str = ""
    is_on_patches: bool = False

    @property
    def best(self) -> Attempt | None:
        # The trial's cloud is too small for an index to gain in it.
        good = (BETTER, SAME) if self.lead.is_column else (BETTER,)
        ranks = [
            (each.tried.safe, each.tried.saving, -number)
            for number, each in enumerate(self.attempts)
            if each.tried and each.tried.verdict in good
        ]
        return self.attempts[-max(ranks)[-1]] if ranks else None

    @property
    def status(self) -> str:
        if not (self.best and self.best.tried):
            return NONE
        return PROVED if self.is_whole and self.best.tried.safe else UNPROVED


@dataclass
class Search:
    stock: Build
    every_scene: Sequence[Scene]  # The screening chooses among these.
    scenes: Sequence[Scene]  # for the winners
    rounds: int = 0
    tell: Callable[[str], None] = lambda progress: None

    def __post_init__(self) -> None:
        self._files = source.server_files(self.stock)
        self._stock_sides: dict[tuple[int, frozenset[str]], Side] = {}

    def cures(self, leads: Sequence[Lead]) -> list[Cure]:
        is_whole = list(self.scenes) == list(self.every_scene)
        patched = self.stock.has_indexes  # Only all our patches bring them.
        cures = [
            Cure(it, is_whole, screening.screen_for(it, self.every_scene), is_on_patches=patched)
            for it in leads
        ]
        with scratch_folder() as scratch:
            for cure in cures:
                try:
                    cure.attempts = self._screen(cure, Path(tempfile.mkdtemp(dir=scratch)))
                except UserError as error:
                    cure.problem = str(error)
            self._try(cures)
            for cure in cures:
                if best := cure.best:
                    self._write_test(cure, best)
        return cures

    def _screen(self, cure: Cure, folder: Path) -> list[Attempt]:
        lead, screen, stock = cure.lead, cure.screen, self.stock
        # A wrong name is refused before a lab starts.
        (indexing.model_of if lead.is_column else loading.declaration)(self._files, lead)
        self.tell(f"Screening the cures for {lead.name} on {lead.operation}.")
        if lead.is_column:
            fill = max(stock.settings.fill, screening.FILL)
            settings = dataclasses.replace(stock.settings, fill=fill)
            stock = dataclasses.replace(stock, settings=settings)
        before = self._stock_side(stock, screen)
        own = [
            each for each in before.steps.values() if each.request.operation in screen.operations
        ]
        if all(step.status >= 300 for step in own):
            raise UserError(f"the lab's Neutron refuses {own[0].sent if own else lead.operation}")
        if lead.is_column:
            candidates = [indexing.candidate(stock, self._files, lead)]
        else:
            ran = {line for step in own for use in step.uses.values() for line in use.lines}
            candidates = list(loading.candidates(self._files, lead, ran))

        stopping = threading.Event()

        def attempt(number: int, candidate: Candidate) -> Attempt:
            diff = folder / f"{number}.diff"
            diff.write_text(candidate.diff, encoding="utf-8")
            change = Change(diffs=[diff])
            with tempfile.TemporaryDirectory(dir=folder) as copy:
                build = apply(stock, change, Path(copy, "changed"))
                after = record(build, screen.scenes, stopping=stopping)
            outcome = judge(before, after, {})
            its = (each for each in outcome.operations if each.name in screen.operations)
            return Attempt(candidate, change, outcome, [p for each in its for p in each.pairs])

        with ThreadPoolExecutor(LABS_AT_ONCE) as pool:
            try:
                return list(pool.map(attempt, range(len(candidates)), candidates))
            finally:  # Ctrl-C reaches only this thread.
                stopping.set()

    def _stock_side(self, stock: Build, screen: screening.Screen) -> Side:
        key = stock.settings.fill, frozenset(screen.operations)
        if key not in self._stock_sides:
            self._stock_sides[key] = record(stock, screen.scenes)
        if failure := self._stock_sides[key].failure:
            raise UserError(f"Neutron fails without a change: {failure.cause}")
        return self._stock_sides[key]

    def _try(self, cures: list[Cure]) -> None:
        winners = [each for cure in cures for each in cure.attempts if each.is_promising]
        # Findings in several operations may lead to the same diff.
        changes = {each.candidate.diff: each.change for each in winners}
        if not changes:
            return
        # A narrowed trial must not leave out what gains.
        wanted = [*self.scenes, *(scene for cure in cures for scene in cure.screen.scenes)]
        scenes = [scene for scene in self.every_scene if scene in wanted]
        requests = counted(sum(len(scene.requests) for scene in scenes), "request")
        self.tell(f"Trying {counted(len(changes), 'candidate')} on {requests}.")
        outcomes = try_changes(self.stock, list(changes.values()), scenes, rounds=self.rounds)
        by_diff = dict(zip(changes, outcomes, strict=True))
        for each in winners:
            each.tried = outcome = by_diff[each.candidate.diff]
            # Only its migration makes an index on MariaDB, so the gain shows that it ran.
            # On SQLite, the outcome has a doubt that says that it did not.
            outcome.unreached = [
                lines for lines in outcome.unreached if not lines.file.startswith(indexing.VERSIONS)
            ]

    def _write_test(self, cure: Cure, best: Attempt) -> None:
        self.tell(f"Writing a test for {cure.lead.name}.")
        with scratch_folder() as scratch:
            builds = self.stock, apply(self.stock, best.change, Path(scratch, "changed"))
            try:
                if cure.lead.is_column:
                    cure.test = regression.for_index(cure.lead, *builds)
                else:
                    script, measure = _script(cure, best), best.candidate.measure
                    cure.test = regression.for_cost(cure.lead, measure, script, *builds)
            except regression.NoTest as reason:
                cure.why_no_test = str(reason)


def _script(cure: Cure, best: Attempt) -> regression.Script:
    """What leads up to the request that gained most."""
    step, scenes = best.telling.stock, cure.screen.scenes
    built = [request for scene in scenes if scene.builds for request in scene.requests]
    own = next(scene.requests for scene in scenes if step.request in scene.requests)
    return regression.Script(
        SHAPES[step.shape], [*built, *own[: own.index(step.request)]], step.request
    )
