"""Notices machines that have stopped with their host, and has them started again or replaced."""

from functools import partial

from moorage.drivers.contract import Capability, Target
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.kind import Request
from moorage.operations.kinds import heal
from moorage.operations.kinds.restart import Restart
from moorage.operations.monitors.monitor import Monitor
from moorage.reconcile import health
from moorage.util.retry import Backoff

_SECONDS, _SECONDS_TO_CONFIRM = 2, 0.5
_RETRY = Backoff(first=5, longest=640)


class RestartMonitor(Monitor):
    def __init__(self, deps: Dependencies) -> None:
        super().__init__(deps, _SECONDS)
        drivers = deps.drivers.enabled
        self._drivers = [name for name, driver in drivers.items() if Capability.RESTART in driver.capabilities]
        self._stopped_before: dict[str, set[str]] = {}
        self._to_confirm: dict[str, set[str]] = {}

    def check(self) -> None:
        self._stopped_before, self._to_confirm = self._to_confirm, {}
        for page in self.idle_clusters(self._drivers):
            for target in page:
                self.guarded(self._check_cluster, target)
        self.seconds = _SECONDS_TO_CONFIRM if self._to_confirm else _SECONDS

    def _check_cluster(self, target: Target) -> None:
        cluster, restart = target.cluster, Request(Restart(), "Found machines stopped")
        stopped_before = self._stopped_before.pop(cluster.uuid, None)
        if (seconds := self.seconds_until_retry(cluster, Restart, _RETRY)) is not None:
            if not seconds:
                self.submit(cluster, lambda _: restart)
            return
        observed = self.deps.drivers.get(cluster.driver).observe(target)
        stopped = {machine.name for machine in observed.machines if not machine.running}
        if chosen := health.to_heal(cluster, stopped, stopped):
            # A host that is shutting down stops its nodes one by one, so a second check must agree.
            if stopped == stopped_before:
                self.submit(cluster, partial(heal.request, chosen))
            else:
                self._to_confirm[cluster.uuid] = stopped
        elif stopped or not observed.infrastructure_ready:
            self.submit(cluster, lambda _: restart)
