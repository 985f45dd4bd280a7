"""Upper limits on what a block may cost."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from neutron_perf.compare.fingerprints import changes, total
from neutron_perf.results.model import ALL_COUNTS
from neutron_perf.testing.failure import failure, listing, worst_first
from neutron_perf.testing.measurement import Measurement
from neutron_perf.testing.measuring import measure

Function = TypeVar("Function", bound=Callable[..., Any])


def checked_limits(*limits: float | None) -> dict[str, float]:
    """The limits that are set, by the name of their count."""
    given = {n: limit for n, limit in zip(ALL_COUNTS, limits, strict=True) if limit is not None}
    if not given:
        raise ValueError(f"give a limit for {', '.join(ALL_COUNTS[:-1])} or {ALL_COUNTS[-1]}")
    for name, limit in given.items():
        if isinstance(limit, bool) or not isinstance(limit, int | float) or not limit >= 0:
            raise ValueError(f"{name} must be a number from 0 up, not {limit!r}")
    return given


class budget:
    """Raise AssertionError if a block or a function costs more. With `table`, count only the
    statements on that table."""

    def __init__(
        self,
        *,
        statements: int | None = None,
        rows: int | None = None,
        objects: int | None = None,
        examined: int | None = None,
        ovsdb_commands: int | None = None,
        idl_rows: int | None = None,
        table: str | None = None,
    ) -> None:
        self._limits = checked_limits(statements, rows, objects, examined, ovsdb_commands, idl_rows)
        if table is not None and (ovsdb_commands, idl_rows) != (None, None):
            raise ValueError("table is for SQL; give the counts of OVSDB a budget of their own")
        self._table = table
        self._entered: list[contextlib.AbstractContextManager[Measurement]] = []

    def __enter__(self) -> Measurement:
        block = self._block("budget")
        measurement = block.__enter__()
        self._entered.append(block)
        return measurement

    def __exit__(self, *exception: Any) -> None:
        __tracebackhide__ = True
        self._entered.pop().__exit__(*exception)

    def __call__(self, function: Function) -> Function:
        returns_at_once = (
            inspect.isclass,
            inspect.isgeneratorfunction,
            inspect.iscoroutinefunction,
            inspect.isasyncgenfunction,
        )
        if any(test(function) for test in returns_at_once):
            raise TypeError("budget decorates plain functions; elsewhere use `with budget(...)`")
        return self._block(getattr(function, "__name__", "budget"))(function)

    @contextlib.contextmanager
    def _block(self, name: str) -> Iterator[Measurement]:
        __tracebackhide__ = True
        with measure(name) as measurement:
            yield measurement
        if error := self._verdict(measurement):
            raise error

    def _verdict(self, measurement: Measurement) -> AssertionError | None:
        uses, scope = measurement.uses, ""
        used = {name: getattr(measurement, name) for name in self._limits}
        if self._table is not None:
            uses = {key: use for key, use in uses.items() if use.table == self._table}
            used = total(use.counts for use in uses.values())._asdict()
            used["examined"] = sum(use.examined for use in uses.values())
            scope = f" on {self._table}"
            if not uses and any(self._limits.values()):
                tables = sorted({use.table for use in measurement.uses.values()} - {""})
                return AssertionError(
                    f"No statement was on the table {self._table!r}. If that is right, give it a "
                    f"budget of 0. The block's tables: {', '.join(tables) or 'none'}."
                )
        over = {n: limit for n, limit in self._limits.items() if used[n] > limit}
        if not over:
            return None
        verdict = [
            f"Over budget by {used[name] - limit:,}: {used[name]:,} {measurement.noun(name)}"
            f"{scope}, and the limit is {limit:,}."
            for name, limit in over.items()
        ]
        dearest = worst_first(changes({}, uses, examined="examined" in self._limits), list(over))
        return failure(verdict, listing(dearest, compared=False), measurement)
