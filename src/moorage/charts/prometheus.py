"""Armada's metrics, under its names and labels."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from moorage.charts.meter import Meter

_CHART = ("manifest", "chart")
_LABELS = {
    "apply": ("manifest",),
    **dict.fromkeys(("chart_handle", "chart_download", "chart_delete", "chart_test"), _CHART),
    "chart_deploy": (*_CHART, "action"),
}
_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600)
_LONGEST_LABEL = 253
LabelSet = tuple["PrometheusMeter", str, tuple[str, ...]]
"""The series that one meter has for one action and one set of label values."""


class PrometheusMeter(Meter):
    def __init__(self, on_use: Callable[[LabelSet], None] = lambda _: None) -> None:
        self._registry, self._on_use = CollectorRegistry(), on_use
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

        labels = tuple(label[:_LONGEST_LABEL] for label in labels)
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
            self._on_use((self, action, labels))

    def remove(self, action: str, labels: tuple[str, ...]) -> None:
        others = [metric for key, metric in (*self._counters.items(), *self._histograms.items()) if key[0] == action]
        for metric in (self._running[action], *others):
            with suppress(KeyError):  # It has not been observed with these.
                metric.remove(*labels)

    def _add(self, action: str, name: str, text: str, buckets: tuple[float, ...]) -> None:
        self._histograms[action, name] = Histogram(
            f"armada_{action}_{name}",
            f"{text}, for {action}",
            _LABELS[action],
            registry=self._registry,
            buckets=buckets,
        )


class ClusterMeters:
    """A meter for each cluster, since the labels name a project's manifests. None is the operator's kubeconfig.

    Callers choose those names, so only the meters and the series used last are kept. To Prometheus, a series that
    comes back is a counter that was reset.
    """

    def __init__(self, most_meters: int = 200, most_label_sets: int = 4000) -> None:
        self._most_meters, self._most_label_sets, self._lock = most_meters, most_label_sets, threading.Lock()
        self._meters: OrderedDict[str | None, PrometheusMeter] = OrderedDict()
        self._label_sets: OrderedDict[LabelSet, None] = OrderedDict()

    def of(self, cluster_id: str | None) -> PrometheusMeter:
        with self._lock:
            meter = self._meters[cluster_id] = self._meters.get(cluster_id) or PrometheusMeter(self._note_use)
            self._meters.move_to_end(cluster_id)
            if len(self._meters) > self._most_meters:
                _, oldest = self._meters.popitem(last=False)
                self._label_sets = OrderedDict.fromkeys(item for item in self._label_sets if item[0] is not oldest)
            return meter

    def text(self, cluster_id: str | None) -> bytes:
        """A scrape pushes no meter out."""
        return (self._meters.get(cluster_id) or PrometheusMeter()).text()

    def _note_use(self, label_set: LabelSet) -> None:
        with self._lock:
            self._label_sets[label_set] = None
            self._label_sets.move_to_end(label_set)
            if len(self._label_sets) > self._most_label_sets:
                (meter, action, labels), _ = self._label_sets.popitem(last=False)
                meter.remove(action, labels)
