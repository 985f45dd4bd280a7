"""Instruments a lab's Neutron with the OpenTelemetry SDK, for record.py."""

from neutron_lib.db import api as db_api
from neutron_lib.services import base
from opentelemetry import trace
from opentelemetry.instrumentation.sqlalchemy import SQLAlchemyInstrumentor
from opentelemetry.instrumentation.wsgi import OpenTelemetryMiddleware
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, export
from paste.urlmap import URLMap

from tests.traces.others.record import SPANS_FILE, otlp_line


class FileExporter(export.SpanExporter):
    def export(self, spans):
        with open(SPANS_FILE, "a") as file:
            file.write(otlp_line(spans))


class Plugin(base.ServicePluginBase):
    supported_extension_aliases = ()

    def __init__(self):
        provider = TracerProvider(resource=Resource({"service.name": "neutron-api"}))
        provider.add_span_processor(export.BatchSpanProcessor(FileExporter(), 20_000, 200))
        trace.set_tracer_provider(provider)
        engine = db_api.CONTEXT_WRITER.get_engine()
        SQLAlchemyInstrumentor().instrument(engine=engine, skip_dep_check=True)
        route = URLMap.__call__
        URLMap.__call__ = lambda urls, *call: OpenTelemetryMiddleware(route.__get__(urls))(*call)

    def get_plugin_type(self):
        return "otel"

    def get_plugin_description(self):
        return "OpenTelemetry"
