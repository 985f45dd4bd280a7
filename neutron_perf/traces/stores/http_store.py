"""What the clients of Jaeger and Tempo share: the address, the requests and their errors."""

import abc
import contextlib
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, Final
from urllib.parse import urlsplit

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.login import NO_LOGIN, Login
from neutron_perf.traces.model import Trace
from neutron_perf.traces.selection import Selection

MOST_TRACES: Final = 100
MAX_ANSWER_BYTES: Final = 8 * 2**30
CLOCK_SLACK_S: Final = 3600
_TIMEOUT_S = 60


class HttpStore(abc.ABC):
    name: str
    port: int
    search_days: int  # how far back a search goes, unless it is told
    too_new = ""  # why a search can miss the newest traces

    def __init__(self, url: str, login: Login = NO_LOGIN) -> None:
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise UserError(f"the {self.name} URL is not valid: {error}") from error
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UserError(f"the {self.name} URL must look like http://HOST:{self.port}")
        # People paste the address of the page that they have open.
        path = re.sub(r"/(search|trace/\w+)?/?$", "", parts.path)
        self.url = f"{parts.scheme}://{parts.netloc}{path}"
        self.label = f"{self.name} at {parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self._login = login
        self.session = login.session()

    def fetch(self, wanted: str) -> list[Trace]:
        """The trace with this id, or the traces of this request id. UserError if there is none."""
        wanted = wanted.lower()
        is_request = wanted.startswith("req-")
        with self.session:
            traces = self._request(wanted) if is_request else self._trace(wanted.replace("-", ""))
        if not traces:
            within = f" in the last {self.search_days} days{self.too_new}" if is_request else ""
            raise UserError(f"{self.label} has no trace for {wanted}{within}")
        return traces

    @abc.abstractmethod
    def search(
        self, selection: Selection, limit: int, on_problem: Callable[[str], None]
    ) -> Iterator[Trace]:
        """It may give more than was asked for, and a trace twice. So check what comes."""

    @abc.abstractmethod
    def _trace(self, trace_id: str) -> list[Trace]: ...

    @abc.abstractmethod
    def _request(self, request_id: str) -> list[Trace]: ...

    def warning_of_limit(self, limit: int) -> str:
        return (
            f"{self.label} may have more than the {limit:,} traces that one search gave; "
            "raise --limit, or narrow the search"
        )

    def json(self, path: str, query: dict[str, str] | None = None) -> Any:
        answer = self.get(path, query)
        with self.reading(answer):
            return answer and json.load(answer)

    @contextlib.contextmanager
    def reading(self, answer: io.BufferedRandom | None) -> Iterator[None]:
        try:
            with answer or contextlib.nullcontext():
                yield
        except (UserError, ValueError, RecursionError) as error:
            raise UserError(f"the answer of {self.label} cannot be used: {error}") from error

    def get(self, path: str, query: dict[str, Any] | None = None) -> io.BufferedRandom | None:
        """The body in a temporary file, or None where this store has no such trace or API."""
        try:
            with self.session.get(
                self.url + path, params=query, timeout=_TIMEOUT_S, stream=True
            ) as response:
                # Jaeger answers a path that it does not know with its UI's page.
                is_page = "html" in response.headers.get("Content-Type", "")
                if response.status_code in (404, 405, 501) or (response.ok and is_page):
                    return None
                if not response.ok:
                    said = next(response.iter_content(2**16), b"")
                    reason = self._login.reason(response.status_code, said)
                    raise UserError(f"{self.label} answered {path} with {reason}")
                body = tempfile.TemporaryFile()  # noqa: SIM115
                for chunk in response.iter_content(1 << 20):
                    if body.tell() + body.write(chunk) > MAX_ANSWER_BYTES:
                        raise UserError(f"{self.label} sent more than {MAX_ANSWER_BYTES >> 30} GiB")
                body.seek(0)
                return body
        except OSError as error:  # which requests' errors are
            raise UserError(f"cannot reach {self.label} ({type(error).__name__})") from error
