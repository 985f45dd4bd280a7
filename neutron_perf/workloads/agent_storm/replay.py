"""Estimates how a storm would go with other numbers of RPC workers.

RabbitMQ deals each topic's messages to the workers in turn. A worker is one Python process: it
has a pool of threads for each topic, and those that are busy share its one core equally.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean

from neutron_perf.results.storm import Replay, RpcCost
from neutron_perf.workloads.agent_storm.journal import HEARTBEAT, Call

THREADS = 64  # oslo.messaging's executor_thread_pool_size
MOST_WORKERS = 128


@dataclass
class Job:
    topic: str
    cpu_seconds: float
    timeout: float
    at: float | None = None  # when it is sent, unless it follows another
    followers: list[int] = field(default_factory=list)  # sent as soon as it is answered
    heartbeat: bool = False  # no agent waits for it


def jobs_of(calls: Sequence[Call], costs: Sequence[RpcCost], total_cpu: float) -> list[Job]:
    """Each call that an agent needed, once. Its cost is its method's, shared out by size.

    `total_cpu` is the workers'. It includes the messaging round the handlers.
    """
    if not (calls and (in_handlers := sum(cost.cpu_seconds for cost in costs))):
        return []
    scale = max(total_cpu / in_handlers, 1)
    mean_cpu = {cost.method: scale * cost.cpu_seconds / cost.calls for cost in costs}
    began = min(call.sent for call in calls)
    needed = [call for call in calls if call.outcome == "ok" or call.method == HEARTBEAT]
    sizes: dict[str, list[int]] = defaultdict(list)
    first_timeouts: dict[str, float] = {}  # before any was doubled
    for call in needed:
        sizes[call.method].append(max(call.items, 1))
    for call in calls:
        first_timeouts[call.method] = min(call.timeout, first_timeouts.get(call.method, 1e9))
    mean_size = {method: fmean(each) for method, each in sizes.items()}

    jobs: list[Job] = []
    answered: dict[int, list[tuple[float, int]]] = defaultdict(list)  # by agent: when, which job
    beating: set[int] = set()
    for call in sorted(needed, key=lambda call: call.sent + call.seconds):
        cpu = mean_cpu.get(call.method, 0) * max(call.items, 1) / mean_size[call.method]
        job = Job(call.topic, cpu, first_timeouts[call.method], heartbeat=call.method == HEARTBEAT)
        earlier = answered[call.agent]
        before = bisect_right(earlier, (call.sent, len(jobs)))
        if job.heartbeat and call.agent in beating:
            job.at = call.sent - began
        elif before:
            jobs[earlier[before - 1][1]].followers.append(len(jobs))
        else:
            job.at = 0
        if job.heartbeat:
            beating.add(call.agent)
        else:
            earlier.append((call.sent + call.seconds, len(jobs)))
        jobs.append(job)
    return jobs


class _Worker:
    def __init__(self, jobs: Sequence[Job], cores: float) -> None:
        self._jobs, self._cores = jobs, cores
        self._now = 0.0
        self._given = 0.0  # the CPU that a job would have had, if it had run from the start
        self._running: list[tuple[float, int]] = []  # a heap, by the _given at which each ends
        self._taken: dict[str, int] = Counter()  # running or waiting, by topic
        self._waiting: dict[str, deque[int]] = defaultdict(deque)

    def next_end(self) -> float:
        if not self._running:
            return float("inf")
        return self._now + (self._running[0][0] - self._given) * len(self._running) / self._cores

    def take(self, number: int, now: float) -> None:
        self._advance(now)
        topic = self._jobs[number].topic
        self._taken[topic] += 1
        if self._taken[topic] > THREADS:
            self._waiting[topic].append(number)
        else:
            self._run(number)

    def finish(self, now: float) -> int:
        self._advance(now)
        _, number = heapq.heappop(self._running)
        topic = self._jobs[number].topic
        self._taken[topic] -= 1
        if self._waiting[topic]:
            self._run(self._waiting[topic].popleft())
        return number

    def _run(self, number: int) -> None:
        heapq.heappush(self._running, (self._given + self._jobs[number].cpu_seconds, number))

    def _advance(self, now: float) -> None:
        if self._running:
            self._given += (now - self._now) * self._cores / len(self._running)
        self._now = now


def replay(jobs: Sequence[Job], workers: int, cores_each: float = 1) -> Replay:
    """No call is given up here, so a wait can be longer than its timeout."""
    pool = [_Worker(jobs, cores_each) for _ in range(workers)]
    ends = [float("inf")] * workers
    arrivals = sorted((job.at, number) for number, job in enumerate(jobs) if job.at is not None)
    dealt: Counter[str] = Counter()
    sent: dict[int, float] = {}
    left = sum(not job.heartbeat for job in jobs)
    now = worst = 0.0
    while left:
        if arrivals and arrivals[0][0] <= min(ends):
            now, number = heapq.heappop(arrivals)
            sent[number], topic = now, jobs[number].topic
            turn = dealt[topic] % workers
            dealt[topic] += 1
            pool[turn].take(number, now)
        else:
            now = min(ends)
            turn = ends.index(now)
            job = jobs[number := pool[turn].finish(now)]
            worst = max(worst, (now - sent.pop(number)) / job.timeout)
            left -= not job.heartbeat
            for follower in job.followers:
                heapq.heappush(arrivals, (now, follower))
        ends[turn] = pool[turn].next_end()
    return Replay(
        workers=workers, cores_each=cores_each, seconds=round(now, 3), worst_wait=round(worst, 4)
    )


def estimates(jobs: Sequence[Job], workers: int) -> list[Replay]:
    """For the run's number of workers, for powers of two, and for the fewest that are enough."""
    replayed = cache(lambda count: replay(jobs, count))
    most = 1
    while replayed(most).worst_wait > 1 and most < MOST_WORKERS:
        most *= 2
    counts = {workers, *(2**power for power in range(max(most, 8).bit_length()))}
    between = range(most // 2 + 1, most)
    enough = bisect_left(between, True, key=lambda count: replayed(count).worst_wait <= 1)
    return [replayed(count) for count in sorted({*counts, *between[enough : enough + 1]})]
