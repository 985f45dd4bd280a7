"""Where this process's traces go, and under what name: our options first, then OTEL_*."""

import dataclasses
import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from neutron_perf.basics.errors import UserError
from neutron_perf.export import destinations
from neutron_perf.export.base import Destination, ExportSettings
from neutron_perf.server import options
from neutron_perf.server.otel_variables import OtelVariables
from neutron_perf.server.values import Settings

Result = TypeVar("Result")


class ExportPlan:
    """Making one touches neither network nor disk. What it must leave out is in `problems`."""

    def __init__(self, settings: Settings) -> None:
        self.problems: list[str] = []
        self.destinations: list[Destination] = []
        self.settings = ExportSettings(
            timeout=settings["export_timeout"],
            ca_file=settings["export_ca_file"] or None,
            headers=settings["export_headers"],
            queue_spans=settings["export_queue_spans"],
            delay=settings["export_delay"],
            folder_max_mb=settings["trace_folder_max_mb"],
        )
        self._given = settings.given
        self._otel = OtelVariables(os.environ)
        self.process_tags = self._unless_refused(self._otel.resource) or {}
        in_resource = self.process_tags.pop("service.name", None)
        self.service_name = settings["service_name"] or self._otel.service_name() or in_resource

        for position, url in enumerate(settings["exporters"], 1):
            self._add(url, f"entry {position} of [{options.GROUP}] exporters")
        if settings["exporters"] or "exporters" in settings.faults:
            return
        if url := self._unless_refused(self._otel.endpoint):
            self._add(f"otlp+{url}", self._otel.exporter("ENDPOINT")[0], exact_path=True)
        elif "exporters" not in self._given:
            folder = (settings.default_folder / "traces").absolute()
            self._add(folder.as_uri(), "[DEFAULT] state_path")

    def _add(self, url: str, source: str, *, exact_path: bool = False) -> None:
        settings = self._for_otlp(url) if url.lower().startswith("otlp+") else self.settings
        parse = partial(destinations.parse, url, settings, source=source, exact_path=exact_path)
        if destination := self._unless_refused(parse):
            self.destinations.append(destination)

    def _for_otlp(self, url: str) -> ExportSettings:
        ours, otel = self.settings, self._otel
        timeout = None if "export_timeout" in self._given else self._unless_refused(otel.timeout)
        return dataclasses.replace(
            ours,
            timeout=timeout or ours.timeout,
            ca_file=ours.ca_file or otel.exporter("CERTIFICATE")[1] or None,
            headers=ours.headers or self._unless_refused(partial(otel.headers_for, url)) or {},
        )

    def _unless_refused(self, read: Callable[[], Result]) -> Result | None:
        try:
            return read()
        except UserError as error:
            self.problems.append(str(error))
            return None
