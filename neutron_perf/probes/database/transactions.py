"""Transactions, commits, rollbacks and oslo.db's retries."""

import functools
import sys
from time import perf_counter_ns
from types import TracebackType
from typing import Any

from neutron_perf.counters.model import DATABASE_WAIT
from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.callers import stack_of, stack_of_error, stack_tags
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

READ = SpanLabel("transaction read", Layer.TRANSACTION)
WRITE = SpanLabel("transaction write", Layer.TRANSACTION)
COMMIT = SpanLabel("COMMIT", Layer.COMMIT, wait=DATABASE_WAIT)
ROLLBACK = SpanLabel("ROLLBACK", Layer.COMMIT, wait=DATABASE_WAIT)
RETRY = SpanLabel("db retry", Layer.RETRY)


class Transaction:
    """enginefacade's context manager for an outermost transaction, inside a span."""

    def __init__(self, probe: Probe, ledger: Ledger, block: Any, writes: bool) -> None:
        self._probe, self._ledger, self._block, self._writes = probe, ledger, block, writes
        self._node: Node | None = None

    def __enter__(self) -> Any:
        self._node = self._probe.safely(self._open)
        try:
            return self._block.__enter__()
        except BaseException as error:
            self._close(type(error))
            raise

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> Any:
        try:
            return self._block.__exit__(kind, error, trace)
        except BaseException as failed_commit:
            kind = type(failed_commit)
            raise
        finally:
            self._close(kind)

    def _open(self) -> Node | None:
        ledger = self._ledger
        if not self._writes:
            return ledger.open(READ)
        return ledger.open(WRITE, ledger.stack() if ledger.wants_stack(WRITE) else None)

    def _close(self, error: type[BaseException] | None) -> None:
        if self._node is not None:
            if error is not None:
                self._probe.safely(self._node.fail, error.__name__)
            self._probe.safely(self._ledger.close, self._node)
            if self._writes:
                self._probe.safely(self._ledger.note_stack_if_slow, self._node)


def _note_error(ledger: Ledger, error: BaseException) -> None:
    cause = getattr(error, "inner_exc", None) or error
    # A RetryRequest may carry an error that was caught, or one that was never raised.
    raised = stack_of_error(error.__traceback__, ledger.stack())
    if cause is not error and (inner := getattr(cause, "__traceback__", None)):
        raised = stack_of_error(inner, stack_of(inner.tb_frame.f_back))
    ledger.retrying = (perf_counter_ns(), type(cause).__name__, raised, ledger.begin_wait())


def _add_retry(ledger: Ledger) -> None:
    if ledger.retrying is not None:
        (started, error_type, raised, begun), ledger.retrying = ledger.retrying, None
        ledger.end_wait("retry", begun)
        node = ledger.add_past(RETRY, ledger.stack(sys._getframe(3)), started)
        if node is not None:
            node.set(tag.ERROR_TYPE, error_type)
            node.set(tag.ERROR_STACK, stack_tags(raised).get(tag.STACK, ""))


def install(probe: Probe) -> None:
    from oslo_db.sqlalchemy.enginefacade import _WRITER

    def outermost(original: Function) -> Function:
        @functools.wraps(original)
        def produce_block(context: Any, /, *args: Any, **kwargs: Any) -> Any:
            block = original(context, *args, **kwargs)
            try:
                is_outermost = context.session is None and context.connection is None
                if is_outermost and probe.on and (ledger := current()) is not None:
                    return Transaction(probe, ledger, block, context.mode is _WRITER)
            except Exception:
                probe.fail()
            return block

        return produce_block

    # oslo.db's retry loop has no hook. It judges the error, sleeps, then picks the next interval.
    def judging(original: Function) -> Function:
        @functools.wraps(original)
        def is_expected(retrier: Any, error: BaseException) -> Any:
            # Each 404 passes several of these loops, and none of them retries it.
            if (will_retry := original(retrier, error)) and (ledger := current()) is not None:
                probe.safely(_note_error, ledger, error)
            return will_retry

        return is_expected

    def slept(original: Function) -> Function:
        @functools.wraps(original)
        def next_interval(*args: Any, **kwargs: Any) -> Any:
            ledger = current()
            if ledger is not None:
                probe.safely(_add_retry, ledger)
            return original(*args, **kwargs)

        return next_interval

    def after_error(connection: Any) -> SpanLabel | None:
        # Every read transaction ends in a rollback too; those are only noise.
        return ROLLBACK if sys.exc_info()[0] is not None else None

    probe.patch("oslo_db.sqlalchemy.enginefacade:_TransactionContext._produce_block", outermost)
    probe.patch("sqlalchemy.engine:Connection._commit_impl", lambda f: probe.spanned(f, COMMIT))
    probe.patch(
        "sqlalchemy.engine:Connection._rollback_impl", lambda f: probe.spanned(f, after_error)
    )
    probe.patch("oslo_db.api:wrap_db_retry._is_exception_expected", judging)
    probe.patch("oslo_db.api:wrap_db_retry._get_inc_interval", slept)
