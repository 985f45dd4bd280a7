"""Made-up traffic through a queue and workers, written as a server writes its counters."""

import heapq
import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from neutron_perf.counters.model import Counted, Load
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import Header, encode
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.tally import Tally
from tests.counters.simulated_counters import MIDNIGHT

START = MIDNIGHT + 12 * 3600
SLOT = layout.SLOTS.seconds
UPDATE, LIST = "PUT /v2.0/ports/{id}", "GET /v2.0/ports"
TASK = "task check_agents"
# Share of the calls, milliseconds of CPU, and statements.
MIX = {
    UPDATE: (20, 60, {"SELECT ports": 10, "SELECT networks": 10, "UPDATE ports": 1}),
    LIST: (40, 20, {"SELECT ports": 2, "SELECT networks": 3, "SELECT subnets": 2}),
    "GET /v2.0/networks": (30, 15, {"SELECT networks": 2, "SELECT subnets": 3}),
    "POST /v2.0/routers": (1, 300, {"SELECT networks": 50, "INSERT routers": 2}),
    "rpc get_devices": (9, 80, {"SELECT ports": 20}),
}
FACTS = {"processes": 4, "threads": 1, "cores": 16, "pool_size": 5, "pool_overflow": 50}


@dataclass
class Call:
    """Times are milliseconds, but `at` is in seconds from the start. A fault changes these."""

    at: float
    operation: str
    project: str
    cpu: float
    runs: dict
    each: dict  # by statement
    waits: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    code: Counter = field(default_factory=Counter)
    items: int = 1
    rows: int = 10
    errors: int = 0
    refusals: int = 0

    def enlarge(self, times):
        self.cpu, self.items, self.rows = self.cpu * times, self.items * times, self.rows * times
        self.each = {name: ms * times**0.7 for name, ms in self.each.items()}


class Cloud:
    def __init__(self, seed=0, seconds=600, rate=5, **facts):
        self.random, self.seconds, self.facts = random.Random(seed), seconds, FACTS | facts
        self.calls = []
        self.add(0, seconds, rate)

    def add(self, since, until, rate, operation=None, project=None):
        at = since
        while (at := at + self.random.expovariate(rate)) < until:
            (usual,) = self.random.choices(list(MIX), [each[0] for each in MIX.values()])
            self.calls.append(self._call(at, operation or usual, project))

    def during(self, since, until, operation=None):
        return [c for c in self.calls if since <= c.at < until and operation in (None, c.operation)]

    def _call(self, at, operation, project):
        """Noisy: every figure has a long tail, and the machine's speed drifts."""
        spread, chance = self.random.lognormvariate, self.random.random
        _, cpu, runs = MIX.get(operation, (0, 5, {"SELECT agents": 1}))
        drift = 1 + 0.3 * (at // 40 % 3) / 2
        each = {name: 0.5 * spread(0, 0.7) for name in runs}
        project = project or f"p{self.random.randrange(8)}"
        call = Call(at, operation, project, cpu * drift * spread(0, 0.3), dict(runs), each)
        call.waits.update(token_cache=spread(-1, 1), core=spread(0, 1), rest=spread(-1, 1))
        if chance() < 0.1:
            call.waits["keystone"] = 60 * spread(0, 0.5)
            call.events["token_validations"] = 1
        else:
            call.events["token_cache_hits"] = 1
        if operation == UPDATE:
            call.waits["ovsdb"] = 8 * spread(0, 0.8)
            call.code["notify"] = 2 * spread(0, 0.5) + 15 * (chance() < 0.2)
        if operation == LIST:
            call.enlarge(round(min(self.random.paretovariate(1.5), 40)))
        if chance() < 0.003:  # a garbage collection
            call.cpu += 400 * chance()
        if chance() < 0.001:  # a slow disk
            call.each[min(runs)] += 1200 * chance() / runs[min(runs)]
        call.errors = int(chance() < 0.001)
        call.refusals = int(operation == "GET /v2.0/networks" and chance() < 0.4)
        return call

    def write(self, folder, **how):
        for _ in self.writing(folder, **how):
            pass

    def writing(
        self, folder, *, start=START, listen_limit=100, shows_queue=True, running=(), edit=None
    ):
        """Pauses at the end of each minute, and gives its time. `edit` changes what is counted."""
        slots, busy, waiting, deepest = defaultdict(list), defaultdict(Counter), [], Counter()
        count = self.facts["processes"] * self.facts["threads"]
        free = {"api": [0.0] * count, "rpc": [0.0] * 64}
        for number, call in enumerate(sorted(self.calls, key=lambda call: call.at)):
            kind = "rpc" if call.operation.startswith(("rpc", "task")) else "api"
            began = max(call.at, heapq.heappop(free[kind]))
            counted = _counted(call, number, start, began, shows_queue)
            ended = began + counted.time_us / 1e6
            heapq.heappush(free[kind], ended)
            slots[int(ended // SLOT)].append(edit(counted) if edit else counted)
            if kind == "api":
                waiting = [at for at in (*waiting, began) if at > call.at]
                deepest[int(call.at // SLOT)] = max(deepest[int(call.at // SLOT)], len(waiting))
                busy[int(ended // SLOT)].update(time=counted.time_us, cpu=counted.cpu_us)
        root = folder / layout.ROOT
        for index in range(max(slots) + 1):
            at = start + index * SLOT
            if index * SLOT % 60 == 0:
                yield at
            if index not in slots:
                continue
            tally, used = Tally.of(slots[index], at), busy[index]
            full = count * SLOT * 10**6 * (used["time"] > 0.9e6 * count * SLOT)
            peak = min(deepest[index], listen_limit)
            tally.tables["workers"] = {
                ("api",): [*Load(peak, listen_limit, full, used["time"], used["cpu"])]
            }
            facts = self.facts | {"listen_limit": listen_limit}
            header = Header(folder.name, at, facts={"api": facts})
            if running and index == max(slots):
                header.running = {"abc": (at + SLOT, list(running))}
            name = f"{at}-{folder.name.encode().hex()[-12:]}-{next(_numbers)}.zip"
            layout.write(root / layout.INBOX / name, encode(header, tally))
        Merger(root, 2**30, print).run()


_numbers = itertools.count()


def _counted(call, number, start, began, shows_queue):
    sql = [(name, n, round(n * call.each[name] * 1000), n, 0) for name, n in call.runs.items()]
    waits = {name: round(ms * 1000) for name, ms in call.waits.items()}
    waits["database"] = sum(each[2] for each in sql)
    cpu_us = round((call.cpu + call.code.total()) * 1000)
    time_us = cpu_us + sum(waits.values())
    del waits["rest"]
    return Counted(
        call.operation,
        project=call.project,
        client="terraform",
        errors=call.errors,
        client_errors=call.refusals,
        time_us=time_us,
        cpu_us=cpu_us,
        db_us=waits["database"],
        statements=sum(call.runs.values()),
        rows=call.rows,
        items=call.items,
        sql=sql,
        request_id=f"req-{number}",
        started_us=round((start + began) * 1e6),
        slow=time_us >= 10**6,
        waits_us=waits | ({"queue": round((began - call.at) * 1e6)} if shows_queue else {}),
        events=call.events,
        code=[
            (name, "logging" if name == "logging" else "callback", 1, round(ms * 1000))
            for name, ms in call.code.items()
        ],
    )
