"""OpenTelemetry's exporter. Only `tracing.start` imports this, since it needs the extra `traces`."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from opentelemetry import propagate
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span


class Tracer:
    def __init__(self, endpoint: str) -> None:
        self.provider = TracerProvider(resource=Resource.create({"service.name": "moorage"}))
        exporter = OTLPSpanExporter(f"{endpoint.rstrip('/')}/v1/traces", timeout=5)
        self.provider.add_span_processor(BatchSpanProcessor(exporter))

    def span(self, name: str, parent: str | None, attributes: Mapping[str, str]) -> AbstractContextManager[Span]:
        context = propagate.extract({"traceparent": parent} if parent else {})
        return self.provider.get_tracer("moorage").start_as_current_span(name, context, attributes=attributes)

    def traceparent(self) -> str | None:
        carrier: dict[str, str] = {}
        propagate.inject(carrier)
        return carrier.get("traceparent")
