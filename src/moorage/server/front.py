"""Puts the API, the dashboard and the monitoring behind one door."""

from functools import cache
from typing import Any

from moorage.api.app import create_app
from moorage.api.monitoring import Monitor
from moorage.api.outer_door import Exposure, OuterDoor
from moorage.config.settings import Settings
from moorage.services.context import Context


def create_front(context: Context, settings: Settings) -> OuterDoor:
    @cache
    def dashboard() -> Any:
        """Built on its first request, to keep an idle server small."""
        from moorage.web import app

        return app.create_app(context)

    exposure = Exposure(serves_api=settings.role != "worker", public_url=settings.public_url)
    monitor = Monitor(context, settings.metrics_token)
    return OuterDoor(create_app(context, dashboard), context, monitor, exposure)
