"""Starts the server, and stops it. Stopping is a courtesy: all state is as safe after kill -9."""

import ipaddress
import logging
import os
import signal
import socket
import ssl
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

import anyio.to_thread
import uvicorn
import uvloop

from moorage.api import app as api
from moorage.config.settings import Settings
from moorage.model.errors import MoorageError, StorageError
from moorage.operations.engine.workers import Workers
from moorage.operations.kinds import load_image
from moorage.operations.monitors.health import HealthMonitor
from moorage.operations.monitors.restarts import RestartMonitor
from moorage.operations.monitors.retention import RetentionMonitor
from moorage.operations.monitors.schedules import ScheduleMonitor
from moorage.server import listener, logs, memory, storage, wiring
from moorage.server.autoscaler import AutoscalerDoor
from moorage.server.home import Home, RunningServer
from moorage.services import templates, users
from moorage.services.context import Context
from moorage.util import tracing
from moorage.util.files import locked
from moorage.util.retry import Backoff
from moorage.web import app as web

log = logging.getLogger(__name__)
_REQUEST_THREADS = 200
_RESTARTED = "_MOORAGE_RESTARTED"


def serve(settings: Settings, *, background: bool) -> None:
    """Returns after SIGTERM or SIGINT. A step that outlasts our patience may still hold a thread."""
    memory.share_one_heap()
    logs.set_up(settings.log_level, settings.log_format, Home(settings.home).server_log if background else None)
    home, url = Home(settings.home), listener.url_for(settings.host, settings.port, tls=bool(settings.tls_certificate))
    database = storage.database_of(settings)
    if settings.role != "both" and not database.is_shared:
        raise MoorageError(f"The role {settings.role} needs other replicas, and so a PostgreSQL database_url")
    if database.is_shared and not settings.snapshot_store:
        log.warning("Only this replica can read the snapshots that it takes; set snapshot_store to one that all share")
    _check_tls(settings)
    _wait_for_database(database.revision)
    with_sealer = wiring.context_maker(settings, database)
    if server := home.running_server():
        raise MoorageError(f"A server is already using {home.path}: process {server.pid}, at {server.url}")
    with ExitStack() as stack:
        if settings.otlp_endpoint:
            tracing.start(settings.otlp_endpoint)
            stack.callback(tracing.stop)
        # Before any file is made, so that a taken port leaves nothing behind.
        listening = stack.enter_context(listener.listen(settings.host, settings.port))
        _claim(home, stack)
        stack.callback(database.close)
        context = with_sealer(storage.prepare(settings, database))
        # Under Keystone nobody can log in as this admin, who only owns the built-in templates.
        admin, password = users.ensure_admin(context, home.admin_password(), settings.admin_password)
        if context.keystone is None and password:
            home.write_clouds(url, admin, password)
        templates.ensure_builtin_templates(context, admin.as_caller())
        _start_operations(context, settings, stack)

        http = uvicorn.Server(_http_config(context, settings))
        # uvicorn raises the signal again once it has stopped, which would skip our own stopping.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, http.handle_exit)
        if not (settings.tls_certificate or ipaddress.ip_address(listening.getsockname()[0]).is_loopback):
            log.warning("Listening beyond loopback in plain HTTP: set tls_certificate, or put a TLS proxy in front")
        memory.settle()
        home.announce(RunningServer(os.getpid(), url, background))
        stack.callback(home.server_record.unlink, missing_ok=True)
        keystone = context.keystone
        way_in = f"tokens come from {keystone.url}" if keystone else f"the admin's credentials are in {home.clouds}"
        log.info("Serving at %s; %s", url, way_in if keystone or password else "another replica made the admin")
        uvloop.run(_serve(http, listening))
        log.info("Stopping; clusters keep running")


async def _serve(http: uvicorn.Server, listening: socket.socket) -> None:
    anyio.to_thread.current_default_thread_limiter().total_tokens = _REQUEST_THREADS
    await http.serve(sockets=[listening])


def _http_config(context: Context, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        api.create_app(context, settings, web.create_app(context), partial(_trouble, settings)),
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=5,
        # Longer than clients and proxies keep an idle connection: a request sent as we close it would be lost.
        timeout_keep_alive=75,
        forwarded_allow_ips=settings.trusted_proxies,
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key,
    )


def _trouble(settings: Settings) -> str | None:
    """For /readyz, which anyone may read, so it names no path."""
    try:
        Home(settings.home).check_disk()
    except MoorageError:
        return "The disk of the server's home is full"
    is_lost = not storage.key_path_of(settings).exists()
    return "The encryption key's file is missing; put it back before the server restarts" if is_lost else None


def _check_tls(settings: Settings) -> None:
    if settings.tls_key and not settings.tls_certificate:
        raise MoorageError("The setting tls_key needs tls_certificate too")
    if settings.tls_certificate:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
        except OSError as error:
            raise MoorageError(
                f"Cannot use the tls_certificate {settings.tls_certificate} with its key: {error}"
            ) from None


def _claim(home: Home, stack: ExitStack) -> None:
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A command that only asks whether a server runs holds the lock for an instant.
    lock = partial(locked, home.server_lock, wait=False)
    try:
        Backoff(first=0.05, longest=0.05, tries=20).call(lambda: stack.enter_context(lock()), on=BlockingIOError)
    except BlockingIOError:
        raise MoorageError(f"Another server is starting in {home.path}") from None
    home.server_record.unlink(missing_ok=True)


def _start_operations(context: Context, settings: Settings, stack: ExitStack) -> None:
    load_image.sweep_uploads(context)
    workers = Workers(context, on_idle=memory.give_back)
    context.replica.register()
    stack.callback(context.replica.stop)
    context.replica.start(context.queue.adopt_orphans, _restart)
    context.queue.start(workers.run)
    stack.callback(context.queue.stop)
    stack.callback(workers.stop, settings.stop_seconds)
    door = AutoscalerDoor(context, settings.host if settings.autoscaler_host else None)
    door.start()
    stack.callback(door.stop)
    if not context.replica.works:
        return
    restarts = RestartMonitor(context)
    restarts.check()  # Before any request, so that none sees a dead cluster called complete.
    health = HealthMonitor(context, settings.health_seconds, heal_after_seconds=settings.heal_after_seconds)
    retention = RetentionMonitor(
        context,
        keep_operations=timedelta(days=settings.keep_operations_days),
        keep_audit=timedelta(days=settings.keep_audit_days),
    )
    schedules = ScheduleMonitor(context, min(settings.health_seconds, 10))
    for monitor in (restarts, health, retention, schedules):
        monitor.start()
        stack.callback(monitor.stop)


def _restart(reason: str) -> None:
    """Nothing that this process is doing is its own any more."""
    log.warning("%s; starting afresh", reason)
    signal.setitimer(signal.ITIMER_REAL, 0)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_RESTARTED: "1"})


def _wait_for_database(revision: Callable[[], object]) -> None:
    """A replica that an outage has restarted outlasts it. At a first start, the address is likelier to be wrong."""

    def sleep(seconds: float) -> None:
        log.warning("Waiting for the database")
        time.sleep(seconds)

    if os.environ.pop(_RESTARTED, None):
        Backoff(first=0.5, longest=10).call(revision, on=StorageError, sleep=sleep)
