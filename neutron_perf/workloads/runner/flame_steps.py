"""For `run --flame`: a py-spy recording of each step of a workload."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import write_whole
from neutron_perf.flame.discovery import Target, target_of
from neutron_perf.flame.flamegraph import flamegraph
from neutron_perf.flame.sample_files import SPEEDSCOPE_FILE, speedscope, write_steps
from neutron_perf.flame.sampler import Sampler
from neutron_perf.flame.samples import Profile

RATE = 50


class StepFlames:
    """Steps whose names differ only in a number are added together."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._warn = warn
        self._targets: list[Target] = []
        self._profiles: dict[str, Profile] = {}
        self._step = ""
        self._recording = contextlib.ExitStack()

    @contextlib.contextmanager
    def watching(self, pids: Iterable[int]) -> Iterator[None]:
        self._targets = [target_of(pid) for pid in pids]
        try:
            with self._recording:
                yield
        finally:
            self._targets = []

    def begin(self, step: str) -> None:
        step = re.sub(r"\d[\d,]*", "N", step)
        if self._targets and step != self._step:
            self._recording.close()
            self._step = step
            sampler = Sampler(self._targets, self._warn, rate=RATE)
            self._recording.enter_context(sampler)
            self._recording.callback(self._keep, step, sampler)

    def publish(self) -> dict[str, str]:
        """Writes the files, and returns the SVG of each step, the busiest first."""
        if not self._profiles:
            return {}
        profiles = dict(sorted(self._profiles.items(), key=lambda item: -item[1].samples))
        self._folder.mkdir(exist_ok=True)
        write_steps(profiles, self._folder.parent)
        write_whole(self._folder / SPEEDSCOPE_FILE, speedscope(profiles))
        graphs = {step: flamegraph(profile, step) for step, profile in profiles.items()}
        for step, svg in graphs.items():
            name = "-".join(re.findall(r"\w+", step))
            write_whole(self._folder / f"{name}.svg", svg.encode())
        return graphs

    def _keep(self, step: str, sampler: Sampler) -> None:
        try:
            if times := sampler.profile().time_us:
                self._profiles.setdefault(step, Profile(RATE)).time_us.update(times)
        except UserError as error:
            self._warn(f"{step}: {error}")
