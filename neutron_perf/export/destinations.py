"""Turns an exporter URL into a destination, touching neither network nor disk."""

import base64
import re
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, unquote_to_bytes, urlsplit

from neutron_perf.basics.errors import UserError
from neutron_perf.export.base import Destination, ExportSettings
from neutron_perf.export.collector import Collector
from neutron_perf.export.endpoint import Address, Endpoint
from neutron_perf.export.folder import FolderDestination
from neutron_perf.export.otlp import OtlpDestination

_FORMS = "file:///DIR, otlp+http[s]://HOST:4318 or jaeger+http[s]://HOST:14268"
_DEFAULT_PATHS = {"otlp": "/v1/traces", "jaeger": "/api/traces"}
_SCHEME = re.compile(r"(otlp|jaeger)\+(https?)")
_HOST = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f]*:[0-9a-f:.]+(?:%\w+)?")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")


def parse(
    url: str, settings: ExportSettings, *, source: str = "the exporter", exact_path: bool = False
) -> Destination:
    """An error names `source`, never the URL: a mistyped one may hold a secret anywhere."""
    try:
        return _parse(url.strip(), settings, exact_path)
    except UserError as error:
        raise UserError(f"{source} {error}") from None


def _parse(url: str, settings: ExportSettings, exact_path: bool) -> Destination:
    scheme, separator, rest = url.partition("://")
    if not url.isprintable():
        raise UserError("has a line break or control character; separate URLs with commas")
    if separator and scheme.lower() == "file":
        return _folder(rest, settings)
    if separator and (match := _SCHEME.fullmatch(scheme.lower())):
        return _collector(url, match[1], match[2] == "https", settings, exact_path)
    raise UserError(f"is not of the form {_FORMS}")


def _folder(rest: str, settings: ExportSettings) -> Destination:
    path = unquote(rest[len("localhost") :] if rest.startswith("localhost/") else rest)
    if not path.startswith("/") or "\0" in path:
        raise UserError("needs an absolute path, as in file:///var/log/neutron/traces")
    if "://" in path:
        raise UserError("holds two URLs; separate them with a comma")
    return FolderDestination(Path(path), settings.folder_max_mb * 2**20)


def _collector(
    url: str, protocol: str, tls: bool, settings: ExportSettings, exact_path: bool
) -> Destination:
    if " " in url:
        raise UserError("has a space; separate URLs with commas")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        raise UserError("has a bad host or port") from None
    if "@" in parts.path + parts.query + parts.fragment:
        raise UserError("has an @ after its host; percent-encode the password or path")
    if not host or not _HOST.fullmatch(host) or port == 0:
        raise UserError("has a bad host or port")
    path = parts.path
    if exact_path:
        path = path or "/"
    else:
        # Collectors answer 404 to their own path with a slash after it.
        usual = _DEFAULT_PATHS[protocol]
        path = usual if path.rstrip("/") in ("", usual) else path
    target = quote(f"{path}?{parts.query}" if parts.query else path, safe="%/?&=:+,;$!*'()")
    address = Address(tls, host, port or (443 if tls else 80), target)
    endpoint = Endpoint(address, _headers(parts, settings), settings.timeout, settings.ca_file)
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return _collector_class(protocol)(name, endpoint)


def _collector_class(protocol: str) -> type[Collector]:
    if protocol == "otlp":
        return OtlpDestination
    try:
        # Only on demand: jaeger_client imports all of Tornado.
        from neutron_perf.export.jaeger import JaegerDestination
    except ImportError as error:
        raise UserError(f"needs the module {error.name}, which cannot be imported") from None
    return JaegerDestination


def _headers(parts: SplitResult, settings: ExportSettings) -> dict[str, str]:
    headers = {"User-Agent": "neutron-perf"}
    for position, (name, value) in enumerate(settings.headers.items(), 1):
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise UserError(
                f"cannot be used: its header {position} is not a plain ASCII Name:value"
            )
        headers[name.title()] = value
    if parts.username or parts.password:
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    return headers
