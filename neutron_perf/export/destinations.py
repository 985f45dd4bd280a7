"""Turns an exporter URL into a destination, touching neither network nor disk."""

import base64
import re
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, unquote_to_bytes, urlsplit

from neutron_perf.export.base import Destination
from neutron_perf.export.collector import Collector
from neutron_perf.export.endpoint import Address, Endpoint
from neutron_perf.export.folder import FolderDestination
from neutron_perf.export.otlp import OtlpDestination
from neutron_perf.export.settings import ExportSettings
from neutron_perf.model.errors import UserError

_FORMS = "file:///DIR, otlp+http[s]://HOST:4318 or jaeger+http[s]://HOST:14268"
_DEFAULT_PATHS = {"otlp": "/v1/traces", "jaeger": "/api/traces"}
_SCHEME = re.compile(r"(otlp|jaeger)\+(https?)")
_HOST = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f]*:[0-9a-f:.]+(?:%\w+)?")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")


def parse(url: str, settings: ExportSettings) -> Destination:
    url = url.strip()
    scheme, separator, rest = url.partition("://")
    if not url.isprintable():
        raise _mistyped(url, "has a line break or control character; separate URLs with commas")
    if separator and scheme.lower() == "file":
        return _folder(url, rest, settings)
    if separator and (match := _SCHEME.fullmatch(scheme.lower())):
        return _collector(url, match[1], match[2] == "https", settings)
    raise _mistyped(url, f"is not of the form {_FORMS}")


def _folder(url: str, rest: str, settings: ExportSettings) -> Destination:
    path = unquote(rest[len("localhost") :] if rest.startswith("localhost/") else rest)
    if not path.startswith("/") or "\0" in path:
        raise _mistyped(url, "needs an absolute path, as in file:///var/log/neutron/traces")
    if "://" in path:
        raise _mistyped(url, "holds two URLs; separate them with a comma")
    return FolderDestination(Path(path), settings.folder_max_mb * 2**20)


def _collector(url: str, protocol: str, tls: bool, settings: ExportSettings) -> Destination:
    if " " in url:
        raise _mistyped(url, "has a space; separate URLs with commas")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        raise _mistyped(url, "has a bad host or port") from None
    if "@" in parts.path + parts.query + parts.fragment:
        raise _mistyped(url, "has an @ after its host; percent-encode the password or path")
    if not host or not _HOST.fullmatch(host) or port == 0:
        raise _mistyped(url, "has a bad host or port")
    path = parts.path or _DEFAULT_PATHS[protocol]
    target = quote(f"{path}?{parts.query}" if parts.query else path, safe="%/?&=:+,;$!*'()")
    address = Address(tls, host, port or (443 if tls else 80), target)
    endpoint = Endpoint(address, _headers(parts, settings), settings.timeout, settings.ca_file)
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return _collector_class(protocol)(name, endpoint)


def _collector_class(protocol: str) -> type[Collector]:
    if protocol == "otlp":
        return OtlpDestination
    # Only on demand: jaeger_client imports all of Tornado.
    from neutron_perf.export.jaeger import JaegerDestination

    return JaegerDestination


def _headers(parts: SplitResult, settings: ExportSettings) -> dict[str, str]:
    headers = {"User-Agent": "neutron-perf"}
    for position, (name, value) in enumerate(settings.headers.items(), 1):
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise UserError(f"entry {position} of export_headers is not an ASCII Name:value pair")
        headers[name.title()] = value
    if parts.username or parts.password:
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    return headers


def _mistyped(url: str, problem: str) -> UserError:
    return UserError(f"exporter {_without_secrets(url)!r} {problem}")


def _without_secrets(url: str) -> str:
    """Even in a URL too broken to parse, or one that a comma in its password cut in two."""
    scheme = re.match(r"[\w+.-]*:?/+|", url)
    assert scheme
    _, at, rest = url[scheme.end() :].rpartition("@")
    rest = re.sub(r"[?#].*", "", rest, flags=re.DOTALL)
    if not at:
        rest = re.sub(r":(?!\d+(/|$)).+", ":***", rest, flags=re.DOTALL)
    return f"{scheme[0]}{'***@' if at else ''}{rest}"[:200]
