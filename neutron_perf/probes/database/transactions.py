"""Transactions, commits, rollbacks and oslo.db's retries."""

import functools
import sys
from time import perf_counter_ns
from types import TracebackType
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.callers import stack_of
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.recording.recorder import Recording, current
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

READ = SpanLabel("transaction read", Layer.TRANSACTION)
WRITE = SpanLabel("transaction write", Layer.TRANSACTION)
COMMIT = SpanLabel("COMMIT", Layer.COMMIT)
ROLLBACK = SpanLabel("ROLLBACK", Layer.COMMIT)
RETRY = SpanLabel("db retry", Layer.RETRY)


class Transaction:
    """enginefacade's context manager for an outermost transaction, inside a span."""

    def __init__(self, probe: Probe, recording: Recording, block: Any, writes: bool) -> None:
        self._probe, self._recording, self._block, self._writes = probe, recording, block, writes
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
        if not self._writes:
            return self._recording.open(READ)
        return self._recording.open(WRITE, stack_of(sys._getframe(3), self._recording.anchor))

    def _close(self, error: type[BaseException] | None) -> None:
        if self._node is not None:
            if error is not None:
                self._probe.safely(self._node.fail, error.__name__)
            self._probe.safely(self._recording.close, self._node)


def _note_error(recording: Recording, error: BaseException) -> None:
    cause = getattr(error, "inner_exc", None) or error
    recording.retrying = (perf_counter_ns(), type(cause).__name__)


def _add_retry(recording: Recording) -> None:
    if recording.retrying is not None:
        (started, error_type), recording.retrying = recording.retrying, None
        node = recording.add_past(RETRY, stack_of(sys._getframe(3), recording.anchor), started)
        if node is not None:
            node.set(tag.ERROR_TYPE, error_type)


def install(probe: Probe) -> None:
    from oslo_db.sqlalchemy.enginefacade import _WRITER

    def spanned(recording: Recording, context: Any, block: Any) -> Transaction | None:
        if context.session is not None or context.connection is not None:
            return None
        return Transaction(probe, recording, block, context.mode is _WRITER)

    def outermost(original: Function) -> Function:
        @functools.wraps(original)
        def produce_block(context: Any, /, *args: Any, **kwargs: Any) -> Any:
            block = original(context, *args, **kwargs)
            recording = current()
            return (recording and probe.safely(spanned, recording, context, block)) or block

        return produce_block

    # oslo.db's retry loop has no hook. It judges the error, sleeps, then picks the next interval.
    def judging(original: Function) -> Function:
        @functools.wraps(original)
        def is_expected(retrier: Any, error: BaseException) -> Any:
            recording = current()
            if recording is not None:
                probe.safely(_note_error, recording, error)
            return original(retrier, error)

        return is_expected

    def slept(original: Function) -> Function:
        @functools.wraps(original)
        def next_interval(*args: Any, **kwargs: Any) -> Any:
            recording = current()
            if recording is not None:
                probe.safely(_add_retry, recording)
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
