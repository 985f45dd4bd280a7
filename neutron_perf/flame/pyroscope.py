"""Folded stacks, which Pyroscope takes at /ingest."""

import re
from collections import Counter
from collections.abc import Iterable
from urllib.parse import quote, urlencode, urlsplit

from neutron_perf.basics.errors import UserError, printable
from neutron_perf.basics.groups import group_by
from neutron_perf.export.base import ExportError
from neutron_perf.export.endpoint import Address, Endpoint
from neutron_perf.flame.samples import Stack, heading
from neutron_perf.flame.store import Round
from neutron_perf.traces.frames import Frame

FOLDED_FILE = "stacks.folded"
# At a line of 64 kB, Pyroscope stops reading, and reports success.
MAX_STACK_BYTES = 60_000
TIMEOUT_SECONDS = 3


def folded(counts: Iterable[tuple[Stack, int]]) -> bytes:
    """A line for each stack: its frames from the outermost, parted by semicolons, and a count."""
    lines: Counter[bytes] = Counter()
    names: dict[Frame, bytes] = {}
    for stack, count in counts:
        line = b";".join([names.get(f) or names.setdefault(f, _name(f)) for f in stack])
        if len(line) > MAX_STACK_BYTES:
            line = line[:MAX_STACK_BYTES].rpartition(b";")[0]
        lines[line] += count
    return b"".join(b"%s %d\n" % entry for entry in lines.items() if entry[1])


def _name(frame: Frame) -> bytes:
    """Without the line, by which Pyroscope would split a function's box."""
    name = f"{frame.function} ({frame.file})" if frame.file else frame.function
    return printable(name).replace(";", ",").encode()


class Pyroscope:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            tls, host, port = parts.scheme == "https", parts.hostname, parts.port
            if parts.scheme not in ("http", "https") or not host or not host.isprintable():
                raise ValueError
            if " " in host or "@" in parts.netloc or parts.query:
                raise ValueError
        except ValueError:
            raise UserError(
                "--pyroscope takes a URL like http://HOST:4040, with no login"
            ) from None
        path = quote(parts.path.rstrip("/").removesuffix("/ingest"), safe="%/")
        self._address = Address(tls, host, port or (443 if tls else 80), f"{path}/ingest")

    def send(self, since: int, until: int, samples: Round) -> None:
        """One profile for each program. Its stacks start with their operations."""
        for role, processes in group_by(samples.processes, lambda each: each.role).items():
            body = folded(
                ((heading(row.operation), *samples.stack(row)), row.samples)
                for process in processes
                for row in process.rows
            )
            labels = f"host={_label(samples.host)},program={_label(role)}"
            query = {"name": f"neutron.cpu{{{labels}}}", "from": since, "until": until}
            query |= {"sampleRate": samples.rate, "spyName": "pyspy", "format": "folded"}
            if body:
                self._post(urlencode(query), body)

    def _post(self, query: str, body: bytes) -> None:
        address = self._address._replace(target=f"{self._address.target}?{query}")
        endpoint = Endpoint(address, {}, TIMEOUT_SECONDS, None)
        try:
            status = endpoint.post(body, "text/plain").status
        finally:
            endpoint.disconnect()
        if not 200 <= status < 300:
            raise ExportError(f"it answered {status}")


def _label(value: str) -> str:
    return re.sub(r"[^\w.-]", "_", value)
