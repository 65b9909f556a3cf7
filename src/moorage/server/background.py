"""The server that `moorage up` leaves running."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.server import listener, logs
from moorage.server.home import Home, RunningServer
from moorage.util.files import last_lines, locked

_START_SECONDS = 300
_STOP_SECONDS = 30


def start(settings: Settings) -> RunningServer:
    """Start a server unless one runs, and return once it listens."""
    home = Home(settings.home)
    home.check_disk()
    if not home.path.exists():
        listener.listen(settings.host, settings.port).close()
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(home.path / "start.lock"):
        process = None
        deadline = time.monotonic() + _START_SECONDS
        while not (server := home.running_server()):
            if process is None and not home.is_in_use():
                process = _spawn(home)
            if process and process.poll() is not None:
                cause = last_lines(home.server_log, 1).removeprefix("Error: ")
                raise MoorageError(f"The server did not start: {cause} (its log is {home.server_log})")
            if time.monotonic() > deadline:
                raise MoorageError(f"The server did not start in {_START_SECONDS} s; its log is {home.server_log}")
            time.sleep(0.03)
    return server


def stop(home: Home, server: RunningServer) -> None:
    started = time.monotonic()
    with suppress(ProcessLookupError):
        os.kill(server.pid, signal.SIGTERM)
        while home.is_in_use():
            if time.monotonic() - started > _STOP_SECONDS:
                os.kill(server.pid, signal.SIGKILL)
            time.sleep(0.03)


def _spawn(home: Home) -> subprocess.Popen[bytes]:
    home.server_record.unlink(missing_ok=True)
    with logs.open_file(home.server_log) as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "moorage", "serve", "--background"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
