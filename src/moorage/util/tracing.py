"""Optional OpenTelemetry traces. Until `start` is called, nothing here imports or does anything."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from moorage.model.errors import MoorageError

_providers: list[Any] = []


def start(endpoint: str) -> None:
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise MoorageError("The setting otlp_endpoint needs Moorage's extra `traces`; install that") from None
    provider = TracerProvider(resource=Resource.create({"service.name": "moorage"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint.rstrip('/')}/v1/traces", timeout=5)))
    _providers.append(provider)


def stop() -> None:
    for provider in _providers:
        provider.shutdown()


@contextmanager
def span(name: str, parent: str | None, attributes: Mapping[str, str]) -> Iterator[Any]:
    """`parent` is a W3C traceparent. It yields None while tracing is off."""
    if not _providers:
        yield None
        return
    from opentelemetry.propagate import extract

    context = extract({"traceparent": parent} if parent else {})
    with _providers[0].get_tracer("moorage").start_as_current_span(name, context, attributes=attributes) as started:
        yield started


def parent_for_later() -> str | None:
    carrier: dict[str, str] = {}
    if _providers:
        from opentelemetry.propagate import inject

        inject(carrier)
    return carrier.get("traceparent")
