"""How a probe wraps Neutron, and how it keeps its own faults from Neutron."""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from neutron_perf.recording.ledger import CURRENT, Ledger, count_failure, current
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.recording.outages import Switch
from neutron_perf.recording.run import RUN, Run
from neutron_perf.recording.stack_room import run_named, with_room
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime import log

Function = Callable[..., Any]
Result = TypeVar("Result")
# Sees a call that has returned: its ledger, span, arguments and result.
After = Callable[[Ledger, Node, tuple[Any, ...], dict[str, Any], Any], None]


class Probe(Switch):
    """A probe plans its changes first, so one that does not fit changes nothing."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._steps: list[Callable[[], object]] = []

    def patch(self, target: str, wrap: Callable[[Any], Any]) -> None:
        """Plan to replace "module:name" or "module:Class.name" by wrap(original)."""
        module, _, path = target.partition(":")
        owner_path, _, name = path.rpartition(".")
        owner = pkgutil.resolve_name(f"{module}:{owner_path}")
        original = inspect.getattr_static(owner, name)
        self.plan(lambda: setattr(owner, name, wrap(original)))

    def plan(self, step: Callable[[], object]) -> None:
        self._steps.append(step)

    def apply(self) -> None:
        for step in self._steps:
            step()

    def fail(self) -> None:
        """Call while handling an exception."""
        error = sys.exc_info()[1]
        if self.on and error is not None:
            seconds = self.rest()
            log.warn(f"turned its {self.name} probe off for {seconds} s: {log.describe(error)}")

    def attach(self, function: Function, *args: Any) -> None:
        """Hook into something that is made only once: a rest would miss it for ever."""
        if not self.for_good:
            try:
                function(*args)
            except Exception as error:
                self.leave_off()
                log.warn(f"turned its {self.name} probe off for good: {log.describe(error)}")

    def safely(self, function: Callable[..., Result], *args: Any) -> Result | None:
        if self.on or self.wake_if_due():
            try:
                return function(*args)
            except Exception:
                self.fail()
        return None

    def spanned(
        self,
        original: Function,
        label: SpanLabel | Callable[..., SpanLabel | None],
        *,
        stack: bool = False,
        after: After | None = None,
    ) -> Function:
        """`original` with a span round it. `label` may be a function of its arguments."""
        fixed = label if isinstance(label, SpanLabel) else None
        is_summed = fixed is not None and fixed.summed
        choose: Any = label

        # This runs for most calls of every request, so it spells out what `safely` does.
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            ledger = current()
            if ledger is None or (is_summed and not ledger.sums_calls) or not self.on:
                return original(*args, **kwargs)
            anchor, node, wait = ledger.anchor, None, None
            try:
                if (chosen := fixed or choose(*args, **kwargs)) is not None:
                    if stack:
                        ledger.anchor = [caller := sys._getframe(1), None, anchor]
                        walked = ledger.stack(caller) if ledger.wants_stack(chosen) else None
                        node = ledger.open(chosen, walked)
                    else:
                        node = ledger.open(chosen)
                    if chosen.wait:
                        wait = chosen.wait, ledger.begin_wait()
            except Exception:
                self.fail()
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                if node is not None:
                    self.safely(node.fail, type(error).__name__)
                if wait is not None:
                    self.safely(count_failure, wait[0])
                raise
            finally:
                ledger.anchor = anchor
                try:
                    if wait is not None:
                        ledger.end_wait(*wait)
                    if node is not None:
                        ledger.close(node)
                        if stack:
                            ledger.note_stack_if_slow(node)
                except Exception:
                    self.fail()
            if after is not None and node is not None:
                self.safely(after, ledger, node, args, kwargs, result)
            return result

        return wrapper

    def run(self, run: Run | None, work: Callable[[], Result]) -> Result:
        """Do `work` as the whole of `run`, or unmeasured if that is None."""
        ledger = CURRENT.set(run.ledger if run else None)
        running = RUN.set(run)
        try:
            if run is not None:
                self.safely(TRACER.watch, run)
                if run.growth is not None:  # Counted. That property would run unguarded.
                    return run_named(run.ledger.operation, work)
            return with_room(work)
        except BaseException as error:
            # A thread may be told to end, and that is no error.
            if run and not run.ended and (run.history or isinstance(error, Exception)):
                self.safely(run.ledger.root.fail, type(error).__name__)
            raise
        finally:
            RUN.reset(running)
            CURRENT.reset(ledger)
            if run is not None:
                self.finish(run)

    def finish(self, run: Run) -> None:
        # Even if the probe has failed since: an open run would be held for ever.
        try:
            TRACER.finish(run)
        except Exception:
            self.fail()
