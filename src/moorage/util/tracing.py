"""Optional OpenTelemetry traces. Until `start` is called, nothing here does anything."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from moorage.model.errors import MoorageError

if TYPE_CHECKING:
    from moorage.util.otlp import Tracer

_tracer: "Tracer | None" = None


def start(endpoint: str) -> None:
    global _tracer
    try:
        from moorage.util import otlp
    except ImportError:
        raise MoorageError("The setting otlp_endpoint needs Moorage's extra `traces`; install that") from None
    _tracer = otlp.Tracer(endpoint)


def stop() -> None:
    if _tracer:
        _tracer.provider.shutdown()


def span(name: str, parent: str | None, attributes: Mapping[str, str]) -> AbstractContextManager[Any]:
    """`parent` is a W3C traceparent. It yields None while tracing is off."""
    return _tracer.span(name, parent, attributes) if _tracer else nullcontext()


def parent_for_later() -> str | None:
    return _tracer.traceparent() if _tracer else None
