"""Builds the server's dependencies from the settings."""

import socket
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial

from moorage.auth import policy
from moorage.auth.keystone import Keystone
from moorage.auth.throttle import Throttle
from moorage.binaries.resolver import Binaries
from moorage.config.settings import Settings
from moorage.drivers.contract import DriverContext
from moorage.drivers.registry import Registry
from moorage.model.errors import UnavailableError
from moorage.operations.chart_work import ChartWork
from moorage.operations.dependencies import Autoscalers
from moorage.operations.queue import Queue
from moorage.operations.replica import Replica
from moorage.pki.sealing import Sealer
from moorage.server import storage
from moorage.server.chart_setup import chart_setup
from moorage.server.home import Home
from moorage.services.context import Context
from moorage.store import migrations
from moorage.store.database import Database
from moorage.store.driver_state import OpenStore, StoredState
from moorage.store.snapshot_files import SnapshotFiles


def context_maker(settings: Settings, database: Database) -> Callable[[Sealer], Context]:
    """Bad drivers, rules and certificates are refused here, before any file is made."""
    machine = settings.machine_name or socket.gethostname()
    replica = Replica(
        database,
        name=f"{machine}:{settings.port}" if database.is_shared else machine,
        host=f"{machine}:{settings.home}",
        works=settings.role != "api",
        lease_seconds=settings.lease_seconds,
    )
    opened: list[Sealer] = []

    def open_store() -> tuple[Database, Sealer]:
        if not opened:
            raise UnavailableError("A driver cannot use its state while it is being loaded")
        return database, opened[0]

    drivers, rules, keystone = load_drivers(settings, open_store), load_policy(settings), load_keystone(settings)

    def make(sealer: Sealer) -> Context:
        opened.append(sealer)
        return Context(
            database=database,
            drivers=drivers,
            queue=Queue(database, replica),
            replica=replica,
            sealer=sealer,
            uploads=Home(settings.home).uploads,
            snapshot_files=SnapshotFiles(
                str(settings.snapshot_store or Home(settings.home).snapshots),
                settings.snapshot_s3_url,
                settings.snapshot_s3_access_key,
                settings.snapshot_s3_secret_key,
            ),
            autoscalers=Autoscalers(
                settings.autoscaler_port, settings.autoscaler_image, settings.autoscaler_idle_seconds
            ),
            policy=rules,
            throttle=Throttle(settings.requests_per_second),
            keystone=keystone,
            token_lifetime=timedelta(seconds=settings.token_seconds),
            charts=ChartWork(chart_setup(settings, lambda *_: None, for_others=True), settings.armada_kubeconfig),
            certificate_lifetime=timedelta(seconds=settings.node_certificate_seconds),
            default_quota=settings.max_clusters_per_project,
        )

    return make


def load_drivers(settings: Settings, open_store: OpenStore | None = None) -> Registry:
    """Without `open_store`, as for `moorage doctor`, the database is opened only if a driver reads its state."""
    settings.check_driver_keys()
    store = open_store or cache(partial(_open_existing_store, settings))

    def context_for(name: str) -> DriverContext:
        return DriverContext(
            folder=Home(settings.home).driver_folder(name),
            options=settings.driver_options(name),
            toolbox=Binaries.from_settings(settings),
            settings=settings.of_driver(name),
            state=StoredState(store, name),
            autoscaler_host=settings.autoscaler_host,
        )

    return Registry(settings.enabled_drivers, context_for)


def _open_existing_store(settings: Settings) -> tuple[Database, Sealer]:
    database = storage.database_of(settings)
    if database.revision() != migrations.NEWEST:
        raise UnavailableError(f"{database} is not set up for this release yet; start the server")
    return database, storage.prepare(settings, database)


def load_policy(settings: Settings) -> policy.Policy:
    usual = Home(settings.home).policy
    return policy.load(settings.policy_file or (usual if usual.exists() else None))


def load_keystone(settings: Settings) -> Keystone | None:
    if settings.keystone_url is None:
        return None
    return Keystone(settings.keystone_url, settings.keystone_ca_file, settings.keystone_cache_seconds)
