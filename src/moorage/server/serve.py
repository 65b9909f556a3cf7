"""Starts the server, and stops it. Stopping is a courtesy: all state is as safe after kill -9."""

import ipaddress
import logging
import os
import signal
import time
from contextlib import ExitStack
from datetime import timedelta

import uvicorn

from moorage.model.errors import MoorageError
from moorage.operations.heartbeat import Heart
from moorage.operations.queue import Queue
from moorage.operations.runner import Runner
from moorage.operations.watcher import Watcher
from moorage.pki.sealing import Sealer
from moorage.server import listener, memory, wiring
from moorage.server.front import create_front
from moorage.server.home import Home, RunningServer
from moorage.server.settings import Settings
from moorage.services import templates, users
from moorage.services.context import Context
from moorage.store.database import Database
from moorage.tools.files import locked, write_private

log = logging.getLogger(__name__)
_STOP_PATIENCE_SECONDS = 10


def serve(settings: Settings, *, background: bool) -> None:
    """Returns after SIGTERM or SIGINT. A step that outlasts our patience may still hold a thread."""
    memory.share_one_heap()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("moorage").setLevel(settings.log_level.upper())
    home, url = Home(settings.home), listener.url_for(settings.host, settings.port)
    drivers, policy, keystone = (
        wiring.load_drivers(settings),
        wiring.load_policy(settings),
        wiring.load_keystone(settings),
    )
    if server := home.running_server():
        raise MoorageError(f"A server is already using {home.path}: process {server.pid}, at {server.url}")
    with ExitStack() as stack:
        # Before any file is made, so that a taken port leaves nothing behind.
        socket = stack.enter_context(listener.listen(settings.host, settings.port))
        _claim(home, stack)
        database = Database(home.database)
        stack.callback(database.close)
        database.migrate()
        queue = Queue(database.url)
        context = Context(
            database=database,
            drivers=drivers,
            queue=queue,
            sealer=_open_sealer(home, database),
            uploads=home.uploads,
            policy=policy,
            keystone=keystone,
            token_lifetime=timedelta(seconds=settings.token_seconds),
            charts=wiring.lazy_chart_work(settings),
            certificate_lifetime=timedelta(seconds=settings.node_certificate_seconds),
            default_quota=settings.max_clusters_per_project,
        )
        # Under Keystone nobody can log in as this admin, who only owns the built-in templates.
        admin, password = users.ensure_admin(context, home.admin_password())
        if keystone is None:
            home.write_clouds(url, admin, password)
        templates.ensure_builtin_templates(context, admin.as_caller())
        _start_operations(context, settings, stack)

        config = uvicorn.Config(
            create_front(context),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        http = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which would skip our own stopping.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, http.handle_exit)
        if not ipaddress.ip_address(socket.getsockname()[0]).is_loopback:
            log.warning("Listening beyond loopback, in plain HTTP: put a TLS proxy in front, or tokens travel in clear")
        memory.settle()
        home.announce(RunningServer(os.getpid(), url, background))
        stack.callback(home.server_record.unlink, missing_ok=True)
        way_in = f"tokens come from {keystone.url}" if keystone else f"the admin's credentials are in {home.clouds}"
        log.info("Serving at %s; %s", url, way_in)
        http.run(sockets=[socket])
        log.info("Stopping; clusters keep running")


def _claim(home: Home, stack: ExitStack) -> None:
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A command that only asks whether a server runs holds the lock for an instant.
    for _ in range(20):
        try:
            stack.enter_context(locked(home.server_lock, wait=False))
        except BlockingIOError:
            time.sleep(0.05)
        else:
            home.server_record.unlink(missing_ok=True)
            return
    raise MoorageError(f"Another server is starting in {home.path}")


def _open_sealer(home: Home, database: Database) -> Sealer:
    path = home.encryption_key
    with database.read() as tx:
        sample = tx.keys.any_sealed()
    if not path.exists():
        if sample:
            raise MoorageError(f"{path} is missing, and the database holds keys encrypted with it; put it back")
        write_private(path, Sealer.new_key() + "\n")
    try:
        sealer = Sealer(path.read_text())
        if sample:
            sealer.unseal(sample)
    except (ValueError, MoorageError):
        raise MoorageError(f"{path} is not the key that the database was encrypted with; put that one back") from None
    return sealer


def _start_operations(context: Context, settings: Settings, stack: ExitStack) -> None:
    runner = Runner(context)
    runner.sweep_uploads()

    def take_step(operation_id: str) -> bool:
        if has_ended := runner.take_step(operation_id):
            memory.give_back()
        return has_ended

    context.queue.start(take_step)
    watcher = Watcher(context, health_seconds=settings.health_seconds, heal_after_seconds=settings.heal_after_seconds)
    watcher.start()
    heart = Heart(context.database)
    heart.start()

    @stack.callback
    def stop() -> None:
        heart.stop()
        watcher.stop()
        context.queue.refuse_new_steps()
        runner.stop(_STOP_PATIENCE_SECONDS)
        context.queue.stop()
