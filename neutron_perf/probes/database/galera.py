"""What only a Galera cluster does: conflicts at commit, flow control and failovers."""

import functools
from contextlib import closing
from time import perf_counter_ns
from typing import Any, NamedTuple

from neutron_perf.counters.model import COMMIT_CONFLICTS, FAILOVERS, FLOW_CONTROL_US
from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import count, current
from neutron_perf.traces import tags as tag

NODE_ID, PAUSED_NS = "wsrep_gcomm_uuid", "wsrep_flow_control_paused_ns"
QUESTION = f"SHOW SESSION STATUS WHERE Variable_name IN ('{NODE_ID}', '{PAUSED_NS}')"
SLOW_COMMIT_NS = 50_000_000
# A commit renews its connection's reading at the first age. From the second, pauses that are long
# over could pass for this commit's.
RENEWED_NS, TRUSTED_NS = 10 * 10**9, 60 * 10**9
# A deadlock, and older servers' "error during COMMIT". One server alone has neither at a commit.
CONFLICTS = (1213, 1180)
# Attributes of ours: a driver's connection has its last reading, and an engine's dialect has the
# node that it reached last, and whether it has lost a connection since.
READING, NODE, HAS_LOST = "_neutron_perf_galera", "_neutron_perf_node", "_neutron_perf_has_lost"
# A busy pool connects for each request. An engine that never met Galera asks only this often.
ASK_AGAIN, ASK_AGAIN_NS = "_neutron_perf_ask_again", 600 * 10**9


class Reading(NamedTuple):
    node: str
    paused_ns: int  # by flow control, since the node started
    taken_ns: int


def _read(dialect: Any, connection: Any) -> Reading | None:
    """None if that is no Galera node, or if it does not answer."""
    try:
        with closing(connection.cursor()) as cursor:
            cursor.execute(QUESTION)
            status = {name.lower(): value for name, value in cursor.fetchall()}
    except dialect.loaded_dbapi.Error:
        return None  # Neutron's next statement meets it.
    if not status.keys() >= {NODE_ID, PAUSED_NS}:
        return None
    return Reading(status[NODE_ID], int(status[PAUSED_NS]), perf_counter_ns())


def _connected(dialect: Any, connection: Any) -> None:
    now = perf_counter_ns()
    if dialect.name not in ("mysql", "mariadb") or now < getattr(dialect, ASK_AGAIN, 0):
        return
    if not (reading := _read(dialect, connection)):
        if not hasattr(dialect, NODE):
            setattr(dialect, ASK_AGAIN, now + ASK_AGAIN_NS)
        return
    setattr(connection, READING, reading)
    has_moved = getattr(dialect, NODE, reading.node) != reading.node
    setattr(dialect, NODE, reading.node)
    if vars(dialect).pop(HAS_LOST, False) and has_moved and (ledger := current()) is not None:
        count(FAILOVERS)
        ledger.root.set(tag.FAILOVER, True)


def _committed(dialect: Any, connection: Any, started_ns: int) -> None:
    if not (before := getattr(connection, READING, None)):
        return
    age_ns, elapsed_ns = started_ns - before.taken_ns, perf_counter_ns() - started_ns
    is_slow = elapsed_ns >= SLOW_COMMIT_NS
    if not (is_slow or age_ns >= RENEWED_NS) or not (now := _read(dialect, connection)):
        return
    setattr(connection, READING, now)
    if not is_slow or age_ns >= TRUSTED_NS or (ledger := current()) is None:
        return
    paused_ns = min(now.paused_ns - before.paused_ns, elapsed_ns)
    if now.node == before.node and 2 * paused_ns >= elapsed_ns:
        ledger.events[FLOW_CONTROL_US] = ledger.events.get(FLOW_CONTROL_US, 0) + paused_ns // 1000
        ledger.current.add(tag.FLOW_CONTROL_US, paused_ns // 1000)


def note_failed_commit(error: Exception) -> None:
    if error.args and error.args[0] in CONFLICTS and (ledger := current()) is not None:
        count(COMMIT_CONFLICTS)
        ledger.current.set(tag.COMMIT_CONFLICT, True)


def _note_loss(context: Any) -> None:
    if context.is_disconnect:
        setattr(context.dialect, HAS_LOST, True)


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.engine import Engine

    def connecting(original: Function) -> Function:
        @functools.wraps(original)
        def connect(dialect: Any, /, *args: Any, **kwargs: Any) -> Any:
            connection = original(dialect, *args, **kwargs)
            probe.safely(_connected, dialect, connection)
            return connection

        return connect

    def committing(original: Function) -> Function:
        @functools.wraps(original)
        def commit(dialect: Any, pooled: Any) -> None:
            started = perf_counter_ns()
            try:
                original(dialect, pooled)
            except Exception as error:
                probe.safely(note_failed_commit, error)
                raise
            if hasattr(dialect, NODE):
                connection = getattr(pooled, "dbapi_connection", pooled)
                probe.safely(_committed, dialect, connection, started)

        return commit

    def failed(context: Any) -> None:
        probe.safely(_note_loss, context)

    probe.patch("sqlalchemy.engine.default:DefaultDialect.connect", connecting)
    probe.patch("sqlalchemy.engine.default:DefaultDialect.do_commit", committing)
    probe.plan(lambda: event.listen(Engine, "handle_error", failed))
