"""Opens the autoscalers' port once some cluster has been given an autoscaler, on any replica."""

import logging
from collections.abc import Callable

from moorage.model.errors import MoorageError
from moorage.operations import autoscaling
from moorage.operations.monitors.monitor import Monitor
from moorage.services.context import Context

log = logging.getLogger(__name__)
_SECONDS, _SECONDS_AFTER_FAILURE = 3, 60


class AutoscalerDoor(Monitor):
    def __init__(self, context: Context, host: str | None) -> None:
        """It listens on loopback, which local clusters are relayed to, and on `host`."""
        super().__init__(context, _SECONDS)
        self._context, self._hosts = context, {"127.0.0.1", host or "127.0.0.1"}
        self._close: Callable[[], object] = lambda: None

    def check(self) -> None:
        if not (ca := autoscaling.existing_ca(self.deps)):
            return
        from moorage.api.autoscaler import provider

        try:
            self._close = provider.serve(self._context, ca, self._hosts & {"0.0.0.0", "::"} or self._hosts)
        except MoorageError as error:
            log.warning("%s", error)
            self.seconds = _SECONDS_AFTER_FAILURE
        else:
            self.stopping.set()

    def stop(self) -> None:
        super().stop()
        self._close()
