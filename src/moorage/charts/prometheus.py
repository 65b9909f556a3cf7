"""Armada's metrics, under its names and labels."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from moorage.charts.workspace import Meter

_CHART = ("manifest", "chart")
_LABELS = {
    "apply": ("manifest",),
    **dict.fromkeys(("chart_handle", "chart_download", "chart_delete", "chart_test"), _CHART),
    "chart_deploy": (*_CHART, "action"),
}
_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600)
_RATIOS, _COUNTS = (0.1, 0.25, 0.5, 0.75, 0.9, 1), (1, 2, 4, 8, 16, 32, 64)
_LONGEST_LABEL = 253
LabelSet = tuple["PrometheusMeter", str, tuple[str, ...]]
"""The series that one meter has for one action and one set of label values."""


class PrometheusMeter(Meter):
    def __init__(self, on_use: Callable[[LabelSet], None] = lambda _: None) -> None:
        self._registry, self._on_use, self._handling = CollectorRegistry(), on_use, 0
        self._metrics: dict[str, dict[str, Any]] = {action: {} for action in _LABELS}
        for action in _LABELS:
            self._add(Counter, action, "attempt", "Attempts")
            self._add(Counter, action, "failure", "Failures")
            self._add(Gauge, action, "attempt_inprogress", "Attempts under way")
            self._add(Histogram, action, "duration_seconds", "Time taken", buckets=_SECONDS)
        for action in ("chart_deploy", "chart_test"):
            self._add(Histogram, action, "timeout_duration_seconds", "Time allowed", buckets=_SECONDS)
            self._add(Histogram, action, "timeout_usage_ratio", "Share of the allowed time taken", buckets=_RATIOS)
        self._add(Histogram, "chart_handle", "concurrency_count", "Charts in hand at once", buckets=_COUNTS)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    @contextmanager
    def measuring(self, action: str, *labels: str, timeout: float | None = None) -> Iterator[None]:
        labels = tuple(label[:_LONGEST_LABEL] for label in labels)
        series = {name: metric.labels(*labels) for name, metric in self._metrics[action].items()}
        started, is_chart = time.monotonic(), action == "chart_handle"
        series["attempt"].inc()
        self._handling += is_chart
        if is_chart:
            series["concurrency_count"].observe(self._handling)
        try:
            with series["attempt_inprogress"].track_inprogress(), series["failure"].count_exceptions():
                yield
        finally:
            self._handling -= is_chart
            series["duration_seconds"].observe(taken := time.monotonic() - started)
            if timeout:
                series["timeout_duration_seconds"].observe(timeout)
                series["timeout_usage_ratio"].observe(taken / timeout)
            self._on_use((self, action, labels))

    def remove(self, action: str, labels: tuple[str, ...]) -> None:
        for metric in self._metrics[action].values():
            with suppress(KeyError):  # It was removed while it was in use.
                metric.remove(*labels)

    def _add(self, kind: type[Any], action: str, name: str, text: str, **options: object) -> None:
        described = (f"armada_{action}_{name}", f"{text}, for {action}", _LABELS[action])
        self._metrics[action][name] = kind(*described, registry=self._registry, **options)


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
