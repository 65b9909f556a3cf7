"""Builds the parts from the settings."""

from moorage.auth import policy
from moorage.auth.keystone import Keystone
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


def load_policy(settings: Settings) -> policy.Policy:
    usual = Home(settings.home).policy
    return policy.load(settings.policy_file or (usual if usual.exists() else None))


def load_keystone(settings: Settings) -> Keystone | None:
    if settings.keystone_url is None:
        return None
    return Keystone(settings.keystone_url, settings.keystone_ca_file, settings.keystone_cache_seconds)
