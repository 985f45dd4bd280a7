"""OpenTelemetry's environment variables, as its specification defines them.

An empty variable counts as unset. No message here quotes a value.
"""

from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from neutron_perf.basics.errors import UserError
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags

MAX_TIMEOUT_SECONDS = 86_400


class OtelVariables:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._set = {name: text.strip() for name, text in environment.items() if text.strip()}

    def exporter(self, suffix: str) -> tuple[str, str]:
        """The name and value of an exporter's variable. The one for traces wins."""
        name = f"OTEL_EXPORTER_OTLP_TRACES_{suffix}"
        if name not in self._set:
            name = f"OTEL_EXPORTER_OTLP_{suffix}"
        return name, self._set.get(name, "")

    def endpoint(self) -> str | None:
        """The whole URL that traces are posted to, if there is one and it is turned on."""
        name, url = self.exporter("ENDPOINT")
        exporters = self._set.get("OTEL_TRACES_EXPORTER", "otlp").lower()
        disabled = self._set.get("OTEL_SDK_DISABLED", "").lower() == "true"
        if not url or disabled or "otlp" not in exporters:
            return None
        protocol_name, protocol = self.exporter("PROTOCOL")
        if protocol.lower() == "grpc":
            raise UserError(f"{protocol_name} asks for gRPC, but neutron-perf sends only HTTP")
        if not url.lower().startswith(("http://", "https://")):
            raise UserError(f"{name} does not start with http:// or https://")
        base, mark, query = url.partition("?")
        return url if "TRACES" in name else f"{base.rstrip('/')}/v1/traces{mark}{query}"

    def headers_for(self, url: str) -> dict[str, str]:
        """They often hold a key, so a collector that the variables do not name gets none."""
        name, text = self.exporter("HEADERS")
        _, named = self.exporter("ENDPOINT")
        return _pairs(name, text) if not named or _host(named) == _host(url) else {}

    def timeout(self) -> float | None:
        name, text = self.exporter("TIMEOUT")
        if not text:
            return None
        if not text.isdecimal():
            raise UserError(f"{name} is not a whole number of milliseconds")
        return min(float(text) / 1000, MAX_TIMEOUT_SECONDS) or MAX_TIMEOUT_SECONDS

    def service_name(self) -> str | None:
        return self._set.get("OTEL_SERVICE_NAME")

    def resource(self) -> Tags:
        """Less the tags that readers of our traces rely on."""
        name = "OTEL_RESOURCE_ATTRIBUTES"
        return {
            key: value
            for key, value in _pairs(name, self._set.get(name, "")).items()
            if key not in (tag.PID, tag.NEUTRON_VERSION) and not key.startswith("neutron_perf.")
        }


def _pairs(name: str, text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        raise UserError(f"{name} is not a list of name=value pairs")
    return {unquote(key.strip()): unquote(value.strip()) for key, _, value in pairs}


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
