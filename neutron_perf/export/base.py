"""What the pipeline asks of a destination, and the settings that both follow."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from neutron_perf.traces.model import Trace


@dataclass(frozen=True)
class ExportSettings:
    """What the export_* options say, without oslo.config."""

    timeout: float = 10.0
    ca_file: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    queue_spans: int = 20_000
    delay: float = 2.0
    folder_max_mb: int = 1024


class ExportError(Exception):
    """A delivery failed. The message is safe to log: no credentials, no remote text."""

    def __init__(self, reason: str, *, retry: bool = False, wait: float = 0.0) -> None:
        super().__init__(reason)
        self.retry = retry
        self.wait = wait


class Delivery(NamedTuple):
    """One attempt's worth of work."""

    # Raises ExportError, or returns how many spans the receiver turned down.
    send: Callable[[], int]
    # How many traces are complete once it is sent.
    traces: int
    # Seconds that the receiver needs before the next one.
    rest: float = 0.0


class Destination(ABC):
    """A place for traces. One thread in each process uses it."""

    name: str  # safe to log
    signed_only = False

    @abstractmethod
    def deliveries(self, traces: Sequence[Trace]) -> Iterator[Delivery]:
        """Encodes lazily: nothing more is asked for once a delivery has failed."""

    def disconnect(self) -> None:  # noqa: B027
        """Forgets any connection, such as one inherited through a fork."""


def describe(error: BaseException) -> str:
    """The cause, without an exception's free text, which may quote a secret."""
    return (error.strerror if isinstance(error, OSError) else None) or type(error).__name__
