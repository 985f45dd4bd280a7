"""The CPU time of logging: making each record, formatting it, and its handlers."""

import functools
import logging
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.code import LOGGING
from neutron_perf.recording.ledger import Ledger, count, current

# Code asks whether a logger is enabled, builds its message, and logs it. Longer than this after
# the question, it was doing something else.
LONGEST_BUILDING_NS = 2_000_000


def _began(ledger: Ledger, logger: logging.Logger) -> int:
    """When the work on this logger's next record began, by the ledger's code clock."""
    now = ledger.code_clock()
    asked, since = ledger.log_question
    if asked is not logger or not 0 <= now - since <= LONGEST_BUILDING_NS:
        ledger.log_question, since = (logger, now), now
    return since


def _ended(ledger: Ledger, began: int) -> None:
    ledger.log_question = None, 0
    ledger.book_code(LOGGING, began, ledger.current)


def install(probe: Probe) -> None:
    @functools.cache
    def watch_questions() -> None:
        """Not before the first debug record: without those, most questions are for nothing."""
        original = logging.Logger.isEnabledFor

        @functools.wraps(original)
        def is_enabled(logger: logging.Logger, level: int) -> bool:
            enabled = original(logger, level)
            if enabled and (ledger := current()) is not None:
                probe.safely(_began, ledger, logger)
            return enabled

        logging.Logger.isEnabledFor = is_enabled  # type: ignore[method-assign,assignment]

    # A wrapper further out would be taken for the line that logged.
    def timing(original: Function) -> Function:
        @functools.wraps(original)
        def handle(logger: logging.Logger, record: logging.LogRecord) -> Any:
            if (ledger := current()) is None:
                return original(logger, record)
            if (record.levelno or logging.INFO) < logging.INFO:
                probe.safely(watch_questions)
                probe.safely(count, "debug_lines")
            began = probe.safely(_began, ledger, logger)
            try:
                return original(logger, record)
            finally:
                if began is not None:
                    probe.safely(_ended, ledger, began)

        return handle

    probe.patch("logging:Logger.handle", timing)
