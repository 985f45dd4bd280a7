"""Waits for a database connection, and for the round trips that are not statements."""

import functools
from typing import Any

from neutron_perf.counters.model import DATABASE_WAIT
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.waiting import waiting
from neutron_perf.recording.ledger import count
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces.tags import Layer

CONNECTION = SpanLabel("wait db connection", Layer.WAIT, wait="pool")
ROUND_TRIP = SpanLabel("wait database", Layer.WAIT, wait=DATABASE_WAIT)


def install(probe: Probe) -> None:
    from sqlalchemy.exc import TimeoutError as PoolTimeout

    def checking_out(original: Function) -> Function:
        @functools.wraps(original)
        def connect(pool: Any) -> Any:
            try:
                return original(pool)
            except Exception as error:
                is_full = isinstance(error, PoolTimeout)
                probe.safely(count, "pool_timeouts" if is_full else "database_failures")
                raise

        return waiting(probe, CONNECTION, connect)

    probe.patch("sqlalchemy.pool:Pool.connect", checking_out)
    # The ping is a part of each checkout, so a distant database would pass for a small pool.
    for method in ("_do_ping_w_event", "do_rollback"):
        target = f"sqlalchemy.engine.default:DefaultDialect.{method}"
        probe.patch(target, functools.partial(waiting, probe, ROUND_TRIP))
