"""Builds the parts from the settings."""

from moorage.drivers.contract import DriverContext
from moorage.drivers.registry import Registry
from moorage.server.home import Home
from moorage.server.settings import Settings


def load_drivers(settings: Settings) -> Registry:
    def context_for(name: str) -> DriverContext:
        return DriverContext(
            folder=Home(settings.home).driver_folder(name),
            options=settings.driver_options(name),
            toolbox=settings.toolbox(),
        )

    return Registry(settings.enabled_drivers, context_for)
