"""A client of Prometheus's query API. Times are whole milliseconds, as in Prometheus."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Final, Generic, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests

from neutron_perf.basics.errors import UserError

TIMEOUT_SECONDS: Final = 130  # Prometheus gives up on a query after 120
MAX_ANSWER_BYTES: Final = 2**30


class Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, float]]  # Unix seconds, and the value then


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
    def __init__(self, url: str) -> None:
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

    def query(self, expression: str, moments: range) -> list[Series]:
        """The expression's value at each of these moments."""
        return self._ask("query_range", expression, moments, _Answer[_Data]).result

    def exemplars(self, expression: str, moments: range) -> list[Exemplars]:
        return self._ask("query_exemplars", expression, moments, _Answer[list[Exemplars]])

    def _ask(self, what: str, expression: str, moments: range, shape: type[_Answer[T]]) -> T:
        form = {
            "query": expression.encode(errors="replace"),
            "start": moments[0] / 1000,
            "end": moments[-1] / 1000,
            "step": f"{moments.step}ms",
        }
        content = bytearray()
        try:
            with requests.post(
                f"{self._url}/{what}", form, timeout=TIMEOUT_SECONDS, stream=True
            ) as response:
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
            hint = "give the address of its web page, such as http://HOST:9090"
            if response.status_code == 401:
                hint = "give the login as http://USER:PASSWORD@HOST:PORT, or in ~/.netrc"
            status = f"HTTP {response.status_code}"
            raise UserError(f"{self.label} sent no query result ({status}); {hint}") from None
        if answer.status != "success" or answer.data is None:
            raise UserError(f"{self.label} refused a query: {answer.error[:300]}")
        self.warnings += (f"{self.label} warns: {text[:300]}" for text in answer.warnings)
        return answer.data


def _first_cause(error: BaseException) -> str:
    """The outer errors repeat the URL, which may hold a password."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) if not isinstance(error, requests.RequestException) else type(error).__name__
