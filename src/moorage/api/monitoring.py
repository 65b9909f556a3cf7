"""Readiness, and Prometheus's metrics. The metrics name no cluster and no project."""

import hmac
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from moorage.api import errors
from moorage.model.errors import StorageError
from moorage.services import site
from moorage.services.context import Context

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10.0, float("inf"))
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


class Monitor:
    """Requests are counted in plain dictionaries, so that an idle server need not load Prometheus's library."""

    paths = ("/readyz", "/metrics")

    def __init__(self, context: Context, token: str | None) -> None:
        self._context, self._token = context, token
        self._requests: Counter[tuple[str, str, str]] = Counter()
        self._durations: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * (len(_BUCKETS) + 1))

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        method = method if method in _METHODS else "other"
        self._requests[method, route, str(status)] += 1
        durations = self._durations[method, route]
        durations[bisect_left(_BUCKETS, seconds)] += 1
        durations[-1] += seconds

    def answer(self, request: Request) -> Response:
        if request.scope["path"] == "/readyz":
            try:
                site.check_ready(self._context)
            except StorageError:
                return JSONResponse({"ready": False, "reason": "The database cannot be used; see the log"}, 503)
            return JSONResponse({"ready": True})
        offered = request.headers.get("Authorization", "").encode()
        if self._token and not hmac.compare_digest(offered, f"Bearer {self._token}".encode()):
            return errors.error_reply(request, 403, "The metrics need the setting metrics_token as a bearer token")
        from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest

        registry = CollectorRegistry()
        registry.register(self)
        return Response(generate_latest(REGISTRY) + generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily as Counted
        from prometheus_client.core import GaugeMetricFamily as Gauge
        from prometheus_client.core import HistogramMetricFamily

        def family(kind: Any, name: str, words: str, labels: str, values: Mapping[Any, Any]) -> Any:
            made = kind(f"moorage_{name}", words, labels=labels.split())
            for key, value in dict(values).items():
                made.add_metric(key, *(value if isinstance(value, tuple) else (value,)))
            return made

        yield family(
            Counted, "requests", "Requests that this replica has served", "method route status", self._requests
        )
        bounds = [str(bound).replace("inf", "+Inf") for bound in _BUCKETS]
        timings = {
            key: (list(zip(bounds, accumulate(counts), strict=True)), total)
            for key, (*counts, total) in dict(self._durations).items()
        }
        yield family(HistogramMetricFamily, "request_seconds", "The time that they took", "method route", timings)
        try:
            (totals, beats), now = site.totals(self._context), datetime.now(UTC)
        except StorageError:
            yield Gauge("moorage_database_up", "Whether the database answers", 0)
            return
        yield Gauge("moorage_database_up", "Whether the database answers", 1)
        yield Gauge("moorage_replicas_up", "Servers whose heart beats", sum(beat.is_up(now) for beat in beats))
        yield family(Gauge, "operations", "Unfinished operations", "action state", totals.unfinished)
        age = (now - (totals.oldest_queued or now)).total_seconds()
        yield Gauge("moorage_queue_age_seconds", "How long the oldest queued operation has waited", age)
        yield family(Gauge, "clusters", "Clusters", "driver status health", totals.clusters)
        node = totals.oldest_node_certificate and totals.oldest_node_certificate + self._context.certificate_lifetime
        ends = {"authority": totals.first_authority_expiry, "node": node}
        soonest = {(kind,): moment.timestamp() for kind, moment in ends.items() if moment}
        yield family(Gauge, "certificate_expiry_timestamp_seconds", "When the first one ends", "kind", soonest)
