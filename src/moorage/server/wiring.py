"""Builds the parts from the settings."""

import socket
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING

from moorage.auth import policy
from moorage.auth.keystone import Keystone
from moorage.config.settings import Settings
from moorage.drivers.contract import DriverContext
from moorage.drivers.registry import Registry
from moorage.operations.chart_work import ChartWork
from moorage.server.chart_setup import chart_setup
from moorage.server.home import Home

if TYPE_CHECKING:
    from moorage.pki.sealing import Sealer
    from moorage.services.context import Context
    from moorage.store.database import Database


def context_maker(settings: Settings, database: "Database") -> "Callable[[Sealer], Context]":
    """Bad drivers, rules and certificates are refused here, before any file is made."""
    from moorage.auth.throttle import Throttle
    from moorage.operations.queue import Queue
    from moorage.operations.replica import Replica
    from moorage.services.context import Context

    machine = settings.machine_name or socket.gethostname()
    replica = Replica(
        database,
        name=f"{machine}:{settings.port}" if database.is_shared else machine,
        site=f"{machine}:{settings.home}",
        works=settings.role != "api",
        lease_seconds=settings.lease_seconds,
    )
    drivers, rules, keystone = load_drivers(settings), load_policy(settings), load_keystone(settings)
    return lambda sealer: Context(
        database=database,
        drivers=drivers,
        queue=Queue(database, replica),
        replica=replica,
        sealer=sealer,
        uploads=Home(settings.home).uploads,
        policy=rules,
        throttle=Throttle(settings.requests_per_second),
        keystone=keystone,
        token_lifetime=timedelta(seconds=settings.token_seconds),
        charts=ChartWork(chart_setup(settings, lambda *_: None, for_others=True), settings.armada_kubeconfig),
        certificate_lifetime=timedelta(seconds=settings.node_certificate_seconds),
        default_quota=settings.max_clusters_per_project,
    )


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
