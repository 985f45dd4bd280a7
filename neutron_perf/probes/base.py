"""How a probe wraps Neutron, and how it keeps its own faults from Neutron."""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from neutron_perf.recording.callers import stack_of
from neutron_perf.recording.meter import METER
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.recording.outages import Switch
from neutron_perf.recording.recorder import CURRENT, Recording, current
from neutron_perf.recording.run import RUN, Run
from neutron_perf.recording.stack_room import with_room
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime import log

Function = Callable[..., Any]
Result = TypeVar("Result")
# Sees a call that has returned: its recording, span, arguments and result.
After = Callable[[Recording, Node, tuple[Any, ...], dict[str, Any], Any], None]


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
        choose: Any = label

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            recording = current()
            if recording is None or not self.on:
                return original(*args, **kwargs)
            anchor, node = recording.anchor, None
            try:
                chosen = fixed or choose(*args, **kwargs)
                if stack:
                    caller = sys._getframe(1)
                    recording.anchor = (caller, stack_of(caller, anchor))
                if chosen is not None:
                    node = recording.open(chosen, recording.anchor[1] if stack else None)
            except Exception:
                self.fail()
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                if node is not None:
                    self.safely(node.fail, type(error).__name__)
                raise
            finally:
                recording.anchor = anchor
                try:
                    if node is not None:
                        recording.close(node)
                except Exception:
                    self.fail()
            if after is not None and node is not None:
                self.safely(after, recording, node, args, kwargs, result)
            return result

        return wrapper

    def run(self, run: Run | None, work: Callable[[], Result]) -> Result:
        """Do `work` as the whole of `run`, or unmeasured if that is None."""
        recording = CURRENT.set(run.recording if run else None)
        meter = METER.set(run.meter if run and run.growth else None)
        running = RUN.set(run)
        try:
            if run is not None:
                self.safely(TRACER.watch, run)
            return with_room(work)
        except BaseException as error:
            if run is not None and not run.ended:
                self.safely(run.meter.root.fail, type(error).__name__)
            raise
        finally:
            RUN.reset(running)
            METER.reset(meter)
            CURRENT.reset(recording)
            if run is not None:
                self.finish(run)

    def finish(self, run: Run) -> None:
        # Even if the probe has failed since: an open run would be held for ever.
        try:
            TRACER.finish(run)
        except Exception:
            self.fail()
