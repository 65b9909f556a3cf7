"""Readiness, and Prometheus's metrics. The metrics name no cluster and no project."""

import hmac
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily

from moorage.api import errors
from moorage.model.errors import StorageError
from moorage.services import stats
from moorage.services.context import Context

PATHS = ("/readyz", "/metrics")
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_REQUESTS = Counter("moorage_requests", "Requests that this replica has served", ["method", "route", "status"])
_REQUEST_SECONDS = Histogram(
    "moorage_request_seconds", "The time that they took", ["method", "route"], buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10)
)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    """`route` is a pattern, never a path: no caller may choose a label's value, or the series would have no bound."""
    method = method if method in _METHODS else "other"
    _REQUESTS.labels(method, route, status).inc()
    _REQUEST_SECONDS.labels(method, route).observe(seconds)


class Monitoring:
    """It is also the collector of the gauges, which are read from the database at each scrape."""

    def __init__(self, context: Context, token: str | None, trouble: Callable[[], str | None]) -> None:
        self._context, self._token, self._trouble = context, token, trouble
        self._gauges = CollectorRegistry()
        self._gauges.register(self)

    def answer(self, request: Request) -> Response:
        if request.scope["path"] == "/readyz":
            if reason := self._trouble():
                return JSONResponse({"ready": False, "reason": reason}, 503)
            try:
                stats.check_ready(self._context)
            except StorageError:
                return JSONResponse({"ready": False, "reason": "The database cannot be used; see the log"}, 503)
            return JSONResponse({"ready": True})
        sent = request.headers.get("Authorization", "").encode()
        if self._token and not hmac.compare_digest(sent, f"Bearer {self._token}".encode()):
            return errors.error_reply(request, 403, "The metrics need the setting metrics_token as a bearer token")
        return Response(generate_latest(REGISTRY) + generate_latest(self._gauges), media_type=CONTENT_TYPE_LATEST)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            (totals, beats), now = stats.totals(self._context), datetime.now(UTC)
        except StorageError:
            totals = None
        yield GaugeMetricFamily("moorage_database_up", "Whether the database answers", totals is not None)
        if totals is None:
            return
        yield GaugeMetricFamily("moorage_replicas_up", "Live replicas", sum(beat.is_up(now) for beat in beats))
        yield _gauge("moorage_operations", "Unfinished operations", ["action", "state"], totals.unfinished)
        age = (now - (totals.oldest_queued or now)).total_seconds()
        yield GaugeMetricFamily("moorage_queue_age_seconds", "How long the oldest queued operation has waited", age)
        yield _gauge("moorage_clusters", "Clusters", ["driver", "status", "health"], totals.clusters)
        yield GaugeMetricFamily("moorage_clusters_stopped", "Clusters that hibernate", totals.stopped)
        problems = {("failed",): totals.failed_snapshots, ("overdue",): totals.overdue_snapshots}
        yield _gauge("moorage_snapshot_problems", "Clusters whose last snapshot is so", ["problem"], problems)
        node = totals.oldest_node_certificate and totals.oldest_node_certificate + self._context.certificate_lifetime
        expiries = {"authority": totals.first_ca_expiry, "node": node}
        soonest = {(kind,): moment.timestamp() for kind, moment in expiries.items() if moment}
        yield _gauge("moorage_certificate_expiry_timestamp_seconds", "When the first one ends", ["kind"], soonest)


def _gauge(name: str, description: str, labels: Sequence[str], values: Mapping[Any, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, description, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, value)
    return gauge
