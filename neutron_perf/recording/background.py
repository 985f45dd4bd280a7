"""Books all of a process's CPU time, once. What no counted call used goes to its thread's row.

At any moment a thread's CPU clock runs for one payer: a call, or a row. When the payer changes,
or the counters' thread asks, the time since the last reading is booked to it.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import Context, ContextVar

from neutron_perf.counters.model import (
    BACKGROUND,
    BUSY_THREAD,
    ENDED_THREADS,
    NATIVE,
    NO_CALLER,
    START_UP,
    VERY_BUSY_THREAD,
    Counted,
    worker_kind,
)
from neutron_perf.recording import procfs
from neutron_perf.recording.ledger import Ledger
from neutron_perf.runtime import green, process, threads

MAIN, OTHERS = "main thread", "other threads"
MAX_ROWS = 200
# A task or thread may never end. From this age on, its CPU time is reported as it passes.
LASTING_NS = 10 * 10**9
# Work that nobody waits for keeps a worker busy if it has these shares of a core and of its CPU.
BUSY_CORE, VERY_BUSY_CORE, BUSY_SHARE = 0.05, 0.25, 1 / 3
# These come in bursts, and end by themselves.
NEVER_BUSY = (START_UP, f"{BACKGROUND}neutron-perf merge", f"{BACKGROUND}neutron-perf leak search")

is_on = False  # Nothing is booked unless the counters will come and take it.
follows_green_threads = False


class Row:
    """What the threads of one name have done since the counters last asked."""

    def __init__(self, name: str) -> None:
        self.name, self.ns, self.row = name, 0, self
        self.events: Counter[str] = Counter()


class Claim:
    """A stretch of one thread's CPU time that belongs to a call."""

    __slots__ = ("_books", "_clock", "_is_loan", "_is_over", "_outer", "ledger", "ns", "row")

    def __init__(self, ledger: Ledger | None, thread: int, since: int, *, is_loan: bool) -> None:
        self._books = books = _books()
        self.ledger, self.ns, self._is_loan, self._is_over = ledger, 0, is_loan, False
        with books.lock:
            self._clock = clock = books.clock_of(thread)
            self._outer: Payer = clock.payer
            self.row: Row = clock.payer.row
            books.switch(clock, self, since)
            if not is_loan:
                books.claims.add(self)

    def end(self, now: int | None = None) -> int:
        """On its own thread. Returns its CPU time."""
        books, clock, outer, ledger = self._books, self._clock, self._outer, self.ledger
        if books is not _books():  # It began before a fork.
            return 0
        with books.lock:
            books.claims.discard(self)
            self._is_over = True
            while isinstance(outer, Claim) and outer._is_over:  # They ended out of order.
                outer = outer._outer
            if clock.payer is self:
                books.switch(clock, outer, time.thread_time_ns() if now is None else now)
            used, self.ledger = self.ns, None
            if self._is_loan and (ledger is None or ledger.finished or not ledger.is_counted):
                outer.ns += used
                return used
            if self._is_loan and ledger:
                ledger.borrowed_cpu_ns += used
            elif ledger:
                # The counters' thread may have read the clock just after the call's end.
                own = min(used, ledger.root.duration)
                self.row.ns += used - own
                ledger.others_cpu_ns = ledger.root.cpu - own
                if not worker_kind(ledger.operation):
                    books.unattended_us[ledger.operation] += own // 1000 - ledger.reported_cpu_us
        return used


Payer = Row | Claim
# Who pays when a green thread gets its turn again.
_GREEN_PAYER: ContextVar[Payer | None] = ContextVar("neutron_perf.payer", default=None)


class _Clock:
    """One real thread's."""

    __slots__ = ("payer", "read_ns")

    def __init__(self, payer: Payer) -> None:
        self.payer, self.read_ns = payer, 0


class _Books:
    def __init__(self) -> None:
        self.lock = threads.lock()
        self.clocks: dict[int, _Clock] = {}  # by the kernel's id of the thread
        self.green_clock: _Clock | None = None
        self.rows: dict[str, Row] = {}
        self.claims: set[Claim] = set()
        self.booked_ns = self.unseen_ns = 0
        self.unattended_us: Counter[str] = Counter()  # by tasks, events and threads that ended
        self.last_taken: tuple[int, int] | None = None  # when, and booked_ns then
        self.main_thread = process.own_id()

    def row(self, name: str) -> Row:
        if name not in self.rows and len(self.rows) >= MAX_ROWS:
            name = OTHERS
        return self.rows.get(name) or self.rows.setdefault(name, Row(name))

    def clock_of(self, thread: int, name: str = "") -> _Clock:
        if (clock := self.clocks.get(thread)) is None:
            if not name:
                name = MAIN if thread == self.main_thread else NATIVE + procfs.name_of(thread)
            clock = self.clocks[thread] = _Clock(self.row(name))
        return clock

    def book(self, clock: _Clock, now: int) -> None:
        if (used := now - clock.read_ns) > 0:
            clock.read_ns = now
            clock.payer.ns += used
            self.booked_ns += used

    def switch(self, clock: _Clock, payer: Payer, now: int) -> None:
        self.book(clock, now)
        clock.payer = payer
        if follows_green_threads:
            _GREEN_PAYER.set(payer)

    def book_all(self) -> None:
        """The process's clock also has the last moments of threads that are gone."""
        whole, listed = time.process_time_ns(), procfs.threads()
        with self.lock:
            for thread in listed | self.clocks.keys():
                if (now := procfs.cpu_ns_of(thread)) is None:
                    self.clocks.pop(thread, None)
                else:
                    self.book(self.clock_of(thread), now)
            if (unseen := whole - self.booked_ns - self.unseen_ns) > 0:
                self.unseen_ns += unseen
                self.row(ENDED_THREADS).ns += unseen


_books = process.per_process(_Books)


def _can_tell_threads_apart() -> bool:
    return is_on and (follows_green_threads or not green.under_eventlet())


def _this_thread() -> int:
    return int(green.real_threads().get_native_id())


def claim(ledger: Ledger) -> Callable[[], object]:
    """From now on this thread works for that counted call. Call the result once it is finished."""
    ledger.is_counted = True
    if not _can_tell_threads_apart():
        return tuple
    root, thread = ledger.root, ledger.native_thread
    began = root.cpu_entered + ledger.cpu_elsewhere
    its = Claim(ledger, thread, began, is_loan=False)
    return lambda: its.end(root.cpu_entered + root.cpu + ledger.cpu_elsewhere)


def lend(ledger: Ledger) -> Claim | None:
    """Until the result's end(), this thread works for a call that runs on another."""
    if not _can_tell_threads_apart():
        return None
    return Claim(ledger, _this_thread(), time.thread_time_ns(), is_loan=True)


def claim_past(ledger: Ledger) -> int:
    """Gives this thread's call what the thread used before it, and no counter has yet."""
    books = _books()
    with books.lock:
        row = books.clock_of(ledger.native_thread).payer.row
        used, row.ns = row.ns, 0
    ledger.borrowed_cpu_ns += used
    return used


def count(event: str, more: int = 1) -> None:
    """For this thread's row, whatever it works for just now."""
    if is_on:
        books = _books()
        with books.lock:
            books.clock_of(_this_thread()).payer.row.events[event] += more


def enter(name: str) -> Callable[[], object]:
    """This thread goes by that name until the result is called."""
    if not _can_tell_threads_apart():
        return tuple
    books = _books()
    with books.lock:
        is_new = (thread := _this_thread()) not in books.clocks and thread != books.main_thread
        clock = books.clock_of(thread, name if is_new else "")
        before = clock.payer
        books.switch(clock, books.row(name), time.thread_time_ns())

    def leave() -> None:
        if books is _books():
            with books.lock:
                books.switch(clock, before, time.thread_time_ns())

    return leave


def name_thread(thread: int, name: str) -> None:
    """For one that was started before we were loaded."""
    books = _books()
    with books.lock:
        books.clock_of(thread, name)


def keep_payer_in(context: Context | None) -> None:
    """For a green thread that is about to enter that context."""
    if context is not None and follows_green_threads:
        context.run(_GREEN_PAYER.set, _GREEN_PAYER.get())


def green_thread_resumes(name_of: Callable[[object], str], greenlet: object) -> None:
    """`name_of` gives the row of one that has had no payer yet."""
    books = _books()
    with books.lock:
        # This runs at every switch, and only ever on one real thread.
        clock = books.green_clock = books.green_clock or books.clock_of(_this_thread())
        books.book(clock, time.thread_time_ns())
        clock.payer = _GREEN_PAYER.get() or books.row(name_of(greenlet))


def take(*, with_ids: bool = True) -> list[Counted]:
    """All CPU time since the last call that no call has brought, or will bring when it ends."""
    if not _can_tell_threads_apart():  # The calls' time would be counted twice.
        return []
    books = _books()
    books.book_all()
    with books.lock:
        taken = [*_of_rows(books), *_of_lasting_work(books, with_ids)]
        return [*taken, *_if_busy(books, taken)]


def _if_busy(books: _Books, taken: list[Counted]) -> list[Counted]:
    """Only a worker can tell: a host's sum is the same for one that spins and many that idle."""
    used, books.unattended_us = books.unattended_us, Counter()
    before, books.last_taken = books.last_taken, (time.monotonic_ns(), books.booked_ns)
    for each in taken:
        used[each.operation] += each.cpu_us
    judged = {name: us for name, us in (+used).items() if not name.startswith(NEVER_BUSY)}
    if before is None:
        return []
    passed_ns, used_ns = max(books.last_taken[0] - before[0], 10**9), sum(judged.values()) * 1000
    if used_ns < max(BUSY_CORE * passed_ns, BUSY_SHARE * (books.booked_ns - before[1])):
        return []
    events = [BUSY_THREAD, *[VERY_BUSY_THREAD] * (used_ns >= VERY_BUSY_CORE * passed_ns)]
    return [Counted(n, events=dict.fromkeys(events, us), is_call=False) for n, us in judged.items()]


def _of_rows(books: _Books) -> Iterator[Counted]:
    for row in list(books.rows.values()):
        if row.ns >= 1000 or row.events:
            (used_us, row.ns), events, row.events = divmod(row.ns, 1000), row.events, Counter()
            names = BACKGROUND + row.name, "", NO_CALLER, NO_CALLER
            yield Counted(*names, cpu_us=used_us, events=events, is_call=False)


def _of_lasting_work(books: _Books, with_ids: bool) -> Iterator[Counted]:
    for its in list(books.claims):
        ledger = its.ledger
        if ledger and ledger.elapsed_ns >= LASTING_NS and not worker_kind(ledger.operation):
            used_us = its.ns // 1000 - ledger.reported_cpu_us
            ledger.reported_cpu_us += used_us
            if used_us:
                project, client = (ledger.project, ledger.client) if with_ids else ("", "")
                yield Counted(ledger.operation, "", project, client, cpu_us=used_us, is_call=False)
