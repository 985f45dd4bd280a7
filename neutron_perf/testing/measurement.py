"""What a block of code cost."""

from functools import cached_property

from neutron_perf.compare.fingerprints import Counts, StatementCost, tally
from neutron_perf.results.model import noun_of
from neutron_perf.traces.examined import UNITS, unit_of
from neutron_perf.traces.model import Trace


class CannotCount(AssertionError):
    """Some of a block's work was out of sight, so that passing would prove nothing."""


class Measurement:
    """Its figures are ready once the block has ended."""

    def __init__(self) -> None:
        self._trace: Trace | None = None
        self.seconds = 0.0
        # What the counts depend on, as in "29 patched" and "sqlite". Either may be empty.
        self.release = self.database = ""

    def complete(self, trace: Trace) -> None:
        self._trace = trace

    @property
    def trace(self) -> Trace:
        if self._trace is None:
            raise RuntimeError("a measurement has no figures until its block has ended")
        return self._trace

    @cached_property
    def counts(self) -> Counts:
        return Counts(*self.trace.costs[:3])._replace(**self.trace.ovsdb_counts)

    @property
    def statements(self) -> int:
        return self.counts.statements

    @property
    def rows(self) -> int:
        return self.counts.rows

    @property
    def objects(self) -> int:
        return self.counts.objects

    @property
    def examined(self) -> int:
        """The rows that the database examined. On SQLite, the steps of its virtual machine."""
        examined = self.trace.examined
        if examined is None and any(use.table for use in self.uses.values()):
            raise CannotCount(
                "The database did not say how much it examined. That takes MariaDB or MySQL with "
                "no proxy that shares sessions, or a SQLite that has the table sqlite_stmt."
            )
        return examined or 0

    @property
    def ovsdb_commands(self) -> int:
        return self._with_ovsdb().ovsdb_commands

    @property
    def idl_rows(self) -> int:
        """The rows that it looked through, in the server's copy of an OVSDB database."""
        return self._with_ovsdb().idl_rows

    def _with_ovsdb(self) -> Counts:
        if "ovsdb" in self.trace.probes_off:
            raise CannotCount("The ovsdb probe was off; the log's warning says why.")
        return self.counts

    def noun(self, count: str) -> str:
        """What a count is of."""
        if count != "examined":
            return noun_of(count)
        return UNITS[unit_of(self.trace.spans)].words

    @cached_property
    def uses(self) -> dict[str, StatementCost]:
        return tally(self.trace.spans)

    def __repr__(self) -> str:
        if self._trace is None:
            return "<Measurement running>"
        counts = ", ".join(f"{name}={count}" for name, count in self.counts.named.items())
        return f"<Measurement Counts({counts})>"
