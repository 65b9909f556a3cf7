"""Armada's metrics, under its names and labels."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from moorage.charts.meter import Meter

_CHART = ("manifest", "chart")
_LABELS = {
    "apply": ("manifest",),
    **dict.fromkeys(("chart_handle", "chart_download", "chart_delete", "chart_test"), _CHART),
    "chart_deploy": (*_CHART, "action"),
}
_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600)


class PrometheusMeter(Meter):
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._handling = 0
        self._counters = {
            (action, end): Counter(f"armada_{action}_{end}", f"{text} of {action}", labels, registry=self._registry)
            for action, labels in _LABELS.items()
            for end, text in (("attempt", "Attempts"), ("failure", "Failures"))
        }
        self._running = {
            action: Gauge(f"armada_{action}_attempt_inprogress", f"{action} under way", labels, registry=self._registry)
            for action, labels in _LABELS.items()
        }
        self._histograms: dict[tuple[str, str], Histogram] = {}
        for action in _LABELS:
            self._add(action, "duration_seconds", "Time taken", _SECONDS)
        for action in ("chart_deploy", "chart_test"):
            self._add(action, "timeout_duration_seconds", "Time allowed", _SECONDS)
            self._add(action, "timeout_usage_ratio", "Share of the allowed time taken", (0.1, 0.25, 0.5, 0.75, 0.9, 1))
        self._add("chart_handle", "concurrency_count", "Charts in hand at once", (1, 2, 4, 8, 16, 32, 64))

    def text(self) -> bytes:
        return generate_latest(self._registry)

    @contextmanager
    def measuring(self, action: str, *labels: str, timeout: float | None = None) -> Iterator[None]:
        def observe(name: str, value: float) -> None:
            self._histograms[action, name].labels(*labels).observe(value)

        started, is_chart = time.monotonic(), action == "chart_handle"
        self._counters[action, "attempt"].labels(*labels).inc()
        failures = self._counters[action, "failure"].labels(*labels)
        self._handling += is_chart
        if is_chart:
            observe("concurrency_count", self._handling)
        try:
            with self._running[action].labels(*labels).track_inprogress(), failures.count_exceptions():
                yield
        finally:
            self._handling -= is_chart
            observe("duration_seconds", taken := time.monotonic() - started)
            if timeout:
                observe("timeout_duration_seconds", timeout)
                observe("timeout_usage_ratio", taken / timeout)

    def _add(self, action: str, name: str, text: str, buckets: tuple[float, ...]) -> None:
        self._histograms[action, name] = Histogram(
            f"armada_{action}_{name}",
            f"{text}, for {action}",
            _LABELS[action],
            registry=self._registry,
            buckets=buckets,
        )
