"""The time, CPU time and page faults of one thread of control."""

import threading
from resource import RUSAGE_THREAD, getrusage
from time import clock_gettime_ns, perf_counter_ns, pthread_getcpuclockid, thread_time_ns, time_ns

from neutron_perf.recording.nodes import SpanLabel, new_node
from neutron_perf.runtime import green


class Clocks:
    """They run while the root span is open. Another thread may ask for the two times."""

    # Slots are for what each span or statement touches. They are the quickest to reach.
    __slots__ = ("__dict__", "cpu_elsewhere", "root")

    # The page faults and CPU time of other greenlets on this thread, and when they took over.
    faults_elsewhere = 0
    _paused: tuple[int, int] | None = None

    def __init__(self, label: SpanLabel) -> None:
        self.cpu_elsewhere = 0
        self.thread_id = threading.get_ident()
        self.real_thread = green.real_threads().get_ident()
        self._cpu_clock = pthread_getcpuclockid(self.real_thread)
        self.first_usage = self.last_usage = getrusage(RUSAGE_THREAD)
        self.root = root = new_node(label, None, perf_counter_ns())
        self.epoch_ns = time_ns() - root.start
        root.entered, root.cpu_entered = root.start, thread_time_ns()

    @property
    def native_thread(self) -> int:
        """Linux makes the id of a thread's CPU clock from the thread's."""
        return ~(self._cpu_clock >> 3)

    @property
    def has_its_thread(self) -> bool:
        """False while another greenlet has."""
        return self._paused is None

    @property
    def elapsed_ns(self) -> int:
        entered = self.root.entered
        return perf_counter_ns() - entered if entered else self.root.duration

    @property
    def cpu_ns(self) -> int:
        if not self.root.entered:
            return self.root.cpu
        paused = self._paused
        now = paused[0] if paused else clock_gettime_ns(self._cpu_clock)
        return now - self.cpu_elsewhere - self.root.cpu_entered

    @property
    def faults(self) -> int:
        """A running count of pages touched for the first time. Only its own thread may ask."""
        return getrusage(RUSAGE_THREAD).ru_minflt - self.faults_elsewhere

    def pause(self) -> None:
        self._paused = (thread_time_ns(), self.faults)

    def resume(self) -> None:
        if self._paused is not None:
            (cpu, faults), self._paused = self._paused, None
            self.cpu_elsewhere += thread_time_ns() - cpu
            self.faults_elsewhere += self.faults - faults
