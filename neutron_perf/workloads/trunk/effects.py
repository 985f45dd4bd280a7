"""Says in plain words what a trunk run shows. Every claim follows from its samples."""

from collections.abc import Sequence
from dataclasses import dataclass

from neutron_perf.basics.words import counted, duration, three_digits
from neutron_perf.explaining.blame import stack_of
from neutron_perf.explaining.finding import Finding
from neutron_perf.explaining.report.waterfall import waterfall
from neutron_perf.explaining.requests import split_requests
from neutron_perf.render.sections import Chart, Series
from neutron_perf.results.calls import points, typical
from neutron_perf.results.model import Result, Sample
from neutron_perf.results.report.tables import HEADINGS, figure, formula
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Trace
from neutron_perf.traces.tags import Layer
from neutron_perf.workloads import trunk as op

# A list must load this many times the objects of its twin to be called dearer.
DEAR_LIST = 1.5
# The answers list every subport, which takes one object each. Only more than this is a fault.
LISTED = 1.5
# A repeated call is a cascade if it has this share of its handler's time.
CASCADE_SHARE = 0.5
MOST_SUBPORTS = 4094  # one for each VLAN id

# Statement counts this close to each other hide the growth.
LEVEL_WITHIN = 1.25

LOADS_TOO_MUCH = ("growth", "over-fetch")


@dataclass(frozen=True)
class Effect:
    title: str
    growth: str  # all that the terminal says, unless it is asked for more
    sentences: list[str]
    charts: list[Chart]
    trace_id: str | None = None
    span_id: str = ""  # of the call that the line makes
    line: Frame | None = None


class Effects:
    """Each of the four gives None if its workflow did not run."""

    def __init__(
        self, result: Result, traces: Sequence[Trace] = (), findings: Sequence[Finding] = ()
    ) -> None:
        self._result = result
        self._samples = result.by_operation()
        self._traces = traces
        self._findings = findings

    def adding(self) -> Effect | None:
        if op.ADD_ALL not in self._samples:
            return None
        first, last = self._sizes(op.ADD_ONE)
        objects = self._result.fit(op.ADD_ONE, "objects")
        sentences = [
            f"Adding subport {first:,} loaded {self._text(op.ADD_ONE, first, 'objects')} ORM "
            f"objects in {self._text(op.ADD_ONE, first, 'seconds')}."
        ]
        if last > first:
            sentences.append(
                f"Adding subport {last:,} loaded {self._text(op.ADD_ONE, last, 'objects')} in "
                f"{self._text(op.ADD_ONE, last, 'seconds')}."
            )
        title = "Adding subports one by one"
        is_fault = bool(objects and objects.grows and objects.slope > LISTED)
        if objects and objects.shape == "linear":
            each = _objects(objects.slope)
            title = f"An add loads only {each} for each subport that its answer lists"
            if is_fault:
                title = "Each add loads more than the last, so adding N subports is quadratic"
            sentences.append(f"Each add loads {each} for every subport that the trunk has.")
        elif objects and objects.shape == "constant":
            title = "Adding a subport loads as much on a large trunk as on a small one"
        counts = points(self._samples[op.ADD_ONE], "statements")
        # The first subport skips some work, and the ORM loads relatives 500 rows at a time.
        later = [count for size, count in counts if size > 1]
        if is_fault and later[1:] and max(later) < LEVEL_WITHIN * min(later):
            span = " to ".join(f"{count:,.0f}" for count in sorted({min(later), max(later)}))
            sentences.append(
                f"Yet every add after the first takes {span} SQL statements, so counting queries "
                "would not show this."
            )
        if last > first:
            sentences.append(
                f"One `openstack network trunk set --subport` per subport, {last:,} in all, loads "
                f"{self._text(op.ADD_ALL, last, 'objects')} objects and spends "
                f"{self._text(op.ADD_ALL, last, 'seconds')} in these requests."
            )

        def per_add(*metrics: str) -> list[Series]:
            return [self._series(op.ADD_ONE, metric, HEADINGS[metric]) for metric in metrics]

        charts = [
            Chart("Work in one add", per_add("objects", "statements"), x_title="subports"),
            Chart("Time of one add", per_add("seconds", "cpu_seconds"), "s", "subports"),
            self._chart("Objects loaded by all adds so far", "objects", {op.ADD_ALL: "objects"}),
        ]
        growth = self._growth("One add loads", op.ADD_ONE, "objects")
        return Effect(title, growth, sentences, charts, *self._blame(op.ADD_ONE, LOADS_TOO_MUCH))

    def cascade(self) -> Effect | None:
        if op.BOOT_BIND in self._samples:
            operation, subports = op.BOOT_BIND, self._sizes(op.BOOT_BIND)[1]
        elif op.BATCH_BIND in self._samples:
            operation, subports = op.BATCH_BIND, self._sizes(op.BATCH_BIND)[0]
        else:
            return None
        size = self._sizes(operation)[1]
        title = "Binding subports"
        sentences = [
            f"To bind {counted(subports, 'subport')}, the agent makes the call "
            f"`{op.BIND_HANDLER.removeprefix('rpc ')}`, which ran "
            f"{self._text(operation, size, 'statements')} SQL statements in "
            f"{self._text(operation, size, 'seconds')}."
        ]
        if subports > 1 and (repeated := self._repeated_call(operation, subports)):
            name, calls, share = repeated
            if share >= CASCADE_SHARE:
                title = f"One RPC call sets off a cascade: {name} for each subport"
            sentences.append(
                f"It called `{name}` {calls:,} times, for {share * 100:.0f} % of that time."
            )
        statements = self._result.fit(op.BOOT_BIND, "statements")
        if statements and statements.shape == "linear":
            sentences.append(f"Each subport adds {three_digits(statements.slope)} statements.")
        charts = [
            self._chart("Statements in that call", "statements", {op.BOOT_BIND: "statements"}),
            self._chart(
                "Time at boot",
                "seconds",
                {op.BOOT_BIND: "that call", op.BOOT_SETTLED: "until the trunk is ACTIVE"},
            ),
        ]
        growth = sentences[0]
        if operation == op.BOOT_BIND:
            growth = self._growth("The call runs", operation, "statements")
        return Effect(title, growth, sentences, charts, *self._blame(operation, ("cascade",)))

    def listing(self) -> Effect | None:
        lists = (op.LIST_PARENT, op.LIST_UNRELATED, op.LIST_UNKNOWN, op.LIST_ALL)
        if not (sizes := set.intersection(*(set(self._samples.get(name, ())) for name in lists))):
            return None
        size = max(sizes)

        def cost(operation: str) -> str:
            objects, time = (self._text(operation, size, m) for m in ("objects", "seconds"))
            return f"{objects} objects in {time}"

        def ports(operation: str) -> str:
            items = self._samples[operation][size][0].items
            return "its ports" if items is None else counted(items, "port")

        parent, unrelated = (
            typical(self._samples[operation][size], "objects")
            for operation in (op.LIST_PARENT, op.LIST_UNRELATED)
        )
        fit = self._result.fit(op.LIST_PARENT, "objects")
        if parent is None or unrelated is None:
            title = "Listing a trunk's parent"
        elif fit and fit.shape == "linear" and fit.slope <= LISTED:
            title = f"Listing a trunk's parent loads only {_objects(fit.slope)} for each subport"
        elif parent > DEAR_LIST * unrelated:
            title = "Listing one port loads more when it is a trunk's parent"
        else:
            title = f"With {counted(size, 'subport')}, the parent lists as cheaply as any port"
        sentences = [
            f"With {counted(size, 'subport')}, `GET /v2.0/ports?device_id=` for the "
            f"parent's server returned {ports(op.LIST_PARENT)}, and loaded {cost(op.LIST_PARENT)}.",
            f"For an unrelated server it returned {ports(op.LIST_UNRELATED)}, and loaded "
            f"{cost(op.LIST_UNRELATED)}; for an unknown one, {cost(op.LIST_UNKNOWN)}.",
            f"The list of all ports returned {ports(op.LIST_ALL)}, and loaded {cost(op.LIST_ALL)}.",
        ]
        names = {
            op.LIST_PARENT: "parent's device",
            op.LIST_UNRELATED: "unrelated device",
            op.LIST_UNKNOWN: "unknown device",
            op.LIST_ALL: "all ports",
        }
        charts = [
            self._chart("Time of a port list", "seconds", names),
            self._chart("CPU time of a port list", "cpu_seconds", names),
            self._chart("Objects loaded by a port list", "objects", names),
        ]
        growth = self._growth("The list loads", op.LIST_PARENT, "objects")
        return Effect(
            title, growth, sentences, charts, *self._blame(op.LIST_PARENT, LOADS_TOO_MUCH)
        )

    def sizing(self) -> Effect | None:
        advice = self._result.advice
        if advice is None:
            return None
        is_guess = advice.largest_trunk > advice.measured_up_to
        basis = "extrapolated" if is_guess else "interpolated"
        each = duration(advice.seconds_per_subport * 1e6)
        is_full = advice.largest_trunk >= MOST_SUBPORTS
        trunk = f"All {MOST_SUBPORTS:,}" if is_full else f"About {advice.largest_trunk:,}"
        title = f"{trunk} subports {'may fit' if is_guess else 'fit'} the RPC timeout"
        sentences = [
            f"Binding {counted(advice.measured_up_to, 'subport')} took {each} for each on this "
            f"machine, and the agent waits {advice.rpc_timeout_s:g} s for the answer.",
            "No larger call was measured, so the limit is a guess: it assumes that the time goes "
            "on growing as it did."
            if is_guess
            else "The limit is interpolated from the measured calls.",
        ]
        if not is_full:
            sentences.append(
                f"Add more after the boot, in batches of {advice.batch:,}. By the same estimate, "
                "that leaves half of the timeout spare."
            )
        sentences += [
            f'The timeout really struck in "{sample.operation}" at {sample.size:,} subports.'
            for sample in self._result.samples
            if sample.outcome == "timeout"
        ]
        ways = {
            op.ADD_ALL_SETTLED: "one by one",
            op.BATCHES_SETTLED: f"in batches of {self._result.parameters.get('batch')}",
            op.BOOT_SETTLED: "at boot",
        }
        charts = [
            self._chart("Time until N subports are ACTIVE", "seconds", ways),
            self._chart("Server memory", "memory_mb", ways),
            self._chart("Garbage-collection pauses on the way", "gc_seconds", ways),
        ]
        growth = (
            f"{title} of {advice.rpc_timeout_s:g} s, {basis} from N = {advice.measured_up_to:,}."
        )
        return Effect(title, growth, sentences, charts)

    def _growth(self, subject: str, operation: str, metric: str) -> str:
        """Such as "One add loads 35 + 10 N objects: 45 at N = 1, 195 at N = 16."."""
        ends = dict.fromkeys(self._sizes(operation))
        measured = ", ".join(f"{self._text(operation, n, metric)} at N = {n:,}" for n in ends)
        fit = self._result.fit(operation, metric)
        if law := fit and formula(fit, metric):
            return f"{subject} {law} {metric}: {measured}."
        return f"{subject} {measured.replace(' at ', f' {metric} at ', 1)}."

    def _sizes(self, operation: str) -> tuple[int, int]:
        return min(self._samples[operation]), max(self._samples[operation])

    def _text(self, operation: str, size: int, metric: str) -> str:
        return figure(metric, typical(self._samples[operation].get(size, []), metric))

    def _series(self, operation: str, metric: str, name: str) -> Series:
        measured = points(self._samples.get(operation, {}), metric)
        return Series(name, measured, self._result.fit(operation, metric))

    def _chart(self, title: str, metric: str, names: dict[str, str]) -> Chart:
        series = [self._series(operation, metric, name) for operation, name in names.items()]
        unit = "s" if metric.endswith("seconds") else "MB" * (metric == "memory_mb")
        return Chart(title, series, unit, "subports")

    def _traced(self, operation: str) -> Sample | None:
        """The largest sample whose trace was kept."""
        samples = [s for repeats in self._samples[operation].values() for s in repeats]
        return next((sample for sample in reversed(samples) if sample.trace_id), None)

    def _trace_of(self, sample: Sample | None) -> Trace | None:
        return next((t for t in self._traces if sample and t.trace_id == sample.trace_id), None)

    def _repeated_call(self, operation: str, subports: int) -> tuple[str, int, float] | None:
        """The name, count and share of the call that the handler makes most dearly per subport."""
        if not (trace := self._trace_of(self._traced(operation))):
            return None
        rows = waterfall(trace).whole.walk()
        handler = next((row for row in rows if row.name == op.BIND_HANDLER), None)
        if handler is None:
            return None
        calls = (r for r in handler.walk()[1:] if r.calls >= subports and r.layer == Layer.PLUGIN)
        row = max(calls, key=lambda row: row.duration_us, default=None)
        if row is None or not handler.duration_us:
            return None
        return row.name, row.calls, row.duration_us / handler.duration_us

    def _blame(self, operation: str, kinds: Sequence[str]) -> tuple[str | None, str, Frame | None]:
        """The trace that shows the effect, and in it the call that a finding's line makes.

        A finding names only its worst request, which may be of another step or another size.
        """
        if (sample := self._traced(operation)) is None:
            return None, "", None
        requests = split_requests(filter(None, [self._trace_of(sample)]))
        spans = [
            span for each in requests if each.operation == sample.request for span in each.spans
        ]
        causes = [f for f in self._findings if f.kind in kinds and f.operation == sample.request]
        for cause in sorted(causes, key=lambda finding: finding.step != operation):
            calls = [s for s in spans if s.span_id == cause.span_id] or [
                s for s in spans if s.name == cause.subject and cause.where in stack_of(s)
            ]
            if calls and cause.where.file:
                return sample.trace_id, max(calls, key=lambda s: s.duration_us).span_id, cause.where
        return sample.trace_id, "", None


def _objects(count: float) -> str:
    number = three_digits(count)
    return f"{number} object{'s' * (number != '1')}"
