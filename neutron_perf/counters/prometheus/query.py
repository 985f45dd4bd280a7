"""A client of Prometheus's query API. Times are whole milliseconds, as in Prometheus.

It makes only instant queries. The frontends of Thanos and Mimir round a range query to its step.
"""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any, Final, Generic, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.login import NO_LOGIN, Login

TIMEOUT_SECONDS: Final = 130  # Prometheus gives up on a query after 120
MAX_ANSWER_BYTES: Final = 2**30


class Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, float]] = []  # Unix seconds, and the value then
    value: tuple[float, float] | None = None  # in place of `values`, in an answer for one moment


class _Data(msgspec.Struct):
    result: list[Series]


class Exemplar(msgspec.Struct):
    labels: dict[str, str]
    value: float
    timestamp: float


class Exemplars(msgspec.Struct):
    series: dict[str, str] = msgspec.field(name="seriesLabels")
    exemplars: list[Exemplar]


T = TypeVar("T")


class _Answer(msgspec.Struct, Generic[T]):
    status: str
    data: T | None = None
    error: str = ""
    warnings: list[str] = []


def selector(labels: Mapping[str, Collection[str]]) -> str:
    """PromQL for the series in which each of these labels has one of its values."""
    matchers = (
        f"{label}=~{json.dumps('|'.join(map(re.escape, sorted(values))), ensure_ascii=False)}"
        for label, values in labels.items()
    )
    return f"{{{','.join(matchers)}}}"


class Prometheus:
    def __init__(self, url: str, login: Login = NO_LOGIN) -> None:
        try:
            parts = urlsplit(url.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise UserError("the Prometheus URL must look like http://HOST:9090")
        # People paste the address of the page that they have open.
        path = re.sub(r"/(graph|query|targets|alerts|api/v1)?/?$", "", parts.path)
        self._url = f"{parts.scheme}://{parts.netloc}{path}/api/v1"
        self.label = f"Prometheus at {parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self.warnings: list[str] = []
        self._login = login

    def query(self, expression: str, moments: range) -> list[Series]:
        """The expression's value at each of these moments. For several, it must be a selector."""
        if len(moments) == 1:
            found = self._instant(expression, moments[0])
            return [Series(each.metric, [each.value]) for each in found if each.value]
        # A subquery's steps are multiples of its step. The offset moves them to our moments.
        late = moments[0] % moments.step
        offset = f" offset -{late}ms" if late else ""
        length = moments[-1] - moments[0] + late + 1  # Prometheus 3 leaves out a range's start
        found = self._instant(f"({expression}{offset})[{length}ms:{moments.step}ms]", moments[-1])
        for each in found:
            moved = ((round(at * 1000) + late, value) for at, value in each.values)
            each.values = [(at / 1000, value) for at, value in moved if at >= moments[0]]
        return found

    def exemplars(self, expression: str, moments: range) -> list[Exemplars]:
        times = {"start": moments[0] / 1000, "end": moments[-1] / 1000}
        return self._ask("query_exemplars", expression, times, _Answer[list[Exemplars]])

    def _instant(self, expression: str, moment: int) -> list[Series]:
        return self._ask("query", expression, {"time": moment / 1000}, _Answer[_Data]).result

    def _ask(self, what: str, expression: str, times: dict[str, Any], shape: type[_Answer[T]]) -> T:
        form = {"query": expression.encode(errors="replace"), **times}
        content = bytearray()
        try:
            with (
                self._login.session() as session,
                session.post(
                    f"{self._url}/{what}", form, timeout=TIMEOUT_SECONDS, stream=True
                ) as response,
            ):
                for chunk in response.iter_content(2**20):
                    content += chunk
                    if len(content) > MAX_ANSWER_BYTES:
                        raise UserError(f"{self.label} answered with over 1 GiB; add a filter")
        except requests.RequestException as error:
            raise UserError(f"cannot reach {self.label}: {_first_cause(error)}") from None
        try:
            # Not strict, because Prometheus writes numbers as strings.
            answer = msgspec.json.decode(content, type=shape, strict=False)
        except msgspec.DecodeError:
            if not response.ok and response.status_code != 404:
                reason = self._login.reason(response.status_code, bytes(content[: 2**16]))
                raise UserError(f"{self.label} refused a query with {reason}") from None
            raise UserError(
                f"{self.label} sent no query result (HTTP {response.status_code}); give its "
                "address, such as http://HOST:9090, or for Mimir http://HOST:8080/prometheus"
            ) from None
        if answer.status != "success" or answer.data is None:
            reason = self._login.reason(response.status_code, answer.error.encode())
            raise UserError(f"{self.label} refused a query with {reason}")
        self.warnings += (f"{self.label} warns: {text[:300]}" for text in answer.warnings)
        return answer.data


def _first_cause(error: BaseException) -> str:
    """The outer errors repeat the URL, which may hold a password."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) if not isinstance(error, requests.RequestException) else type(error).__name__
