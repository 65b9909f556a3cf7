"""Builds the parts from the settings."""

from functools import cache
from typing import TYPE_CHECKING

from moorage.auth import policy
from moorage.auth.keystone import Keystone
from moorage.drivers.contract import DriverContext
from moorage.drivers.registry import Registry
from moorage.operations.parts import GetChartWork
from moorage.server.home import Home
from moorage.server.settings import Settings

if TYPE_CHECKING:
    from moorage.operations.chart_work import ChartWork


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


def lazy_chart_work(settings: Settings) -> GetChartWork:
    @cache
    def chart_work() -> "ChartWork":
        from moorage.operations.chart_work import ChartWork
        from moorage.server.chart_setup import chart_setup

        return ChartWork(chart_setup(settings, lambda *_: None, for_others=True), settings.armada_kubeconfig)

    return chart_work
