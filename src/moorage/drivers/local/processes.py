"""Starts and stops a cluster's runtime processes, from the server's side."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import moorage
from moorage.drivers.local.layout import ClusterFolder, Mode
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.init import COMMANDS_FILE
from moorage.model.errors import MoorageError
from moorage.util.files import write_private

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PYTHON = Path(sys.executable).resolve()
PACKAGE = Path(moorage.__file__).resolve().parent
_TIMEOUT_SECONDS = 120


class Backends(NamedTuple):
    api_servers: list[str]
    authorities: str


def command(module: str) -> list[str]:
    # Without site-packages a runtime process starts sooner, and cannot come to depend on it.
    return [str(PYTHON), "-S", "-P", "-m", f"moorage.drivers.local.runtime.{module}"]


def environment(libraries: Sequence[Path] = ()) -> dict[str, str]:
    variables = {"PATH": SYSTEM_PATH, "PYTHONPATH": str(PACKAGE.parent), "PYTHONUTF8": "1"}
    if libraries:
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    for folder in libraries:
        if (folder / "xtables").is_dir():  # iptables loads its extensions by hand.
            variables["XTABLES_LIBDIR"] = str(folder / "xtables")
    return variables


def login_session() -> dict[str, str]:
    """What systemd-run needs to reach the user's manager. A node must not get it: it has no such folder."""
    return {name: os.environ[name] for name in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS") if name in os.environ}


def run(module: str, spec: daemon.Spec, *, libraries: Sequence[Path] = (), prefix: Sequence[str] = ()) -> str | None:
    """Run a runtime module to its end, and return its complaint, if any."""
    result = subprocess.run(
        [*prefix, *command(module)],
        input=json.dumps(spec),
        env=environment(libraries) | login_session(),
        cwd="/",
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    return (result.stderr.strip() or f"exit status {result.returncode}") if result.returncode else None


def start_node(folder: ClusterFolder, spec: daemon.Spec, env: Mapping[str, str], backends: Backends) -> None:
    request = {**backends._asdict(), "argv": command("node"), "env": env, "input": json.dumps(spec)}
    if error := _ask_hub(folder, request):
        raise MoorageError(f"Could not start {spec['name']}: {error}")


def balance(folder: ClusterFolder, backends: Backends) -> None:
    if error := _ask_hub(folder, backends._asdict()):
        raise MoorageError(f"Could not change the API's balancer: {error}")


def change_commands(folder: ClusterFolder, node: str, commands: Mapping[str, Sequence[str]]) -> None:
    """Have a running node restart those programs whose command differs. An empty command stops its program."""
    if init := daemon.holder(folder.node_lock(node)):
        write_private(folder.logs(node) / COMMANDS_FILE, json.dumps(commands))
        os.kill(init, signal.SIGHUP)


def _ask_hub(folder: ClusterFolder, request: Mapping[str, object]) -> str | None:
    directory = os.open(folder.path, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
            connection.settimeout(_TIMEOUT_SECONDS)
            connection.connect(f"/proc/self/fd/{directory}/hub.sock")  # The real path may be too long.
            stream.write(json.dumps(request) + "\n")
            stream.flush()
            error: str | None = json.loads(stream.readline())["error"]
            return error
    except (OSError, ValueError) as cause:
        return f"the cluster's hub does not answer ({cause})"
    finally:
        os.close(directory)


def stop(lock: Path) -> None:
    """End the hub or init that holds `lock`. An init ends its programs first."""
    daemon.wait_for_starter(lock)
    started = time.monotonic()
    while pid := daemon.holder(lock):
        waited = time.monotonic() - started
        if waited > _TIMEOUT_SECONDS:
            raise MoorageError(f"Process {pid} does not end, even when killed; delete again once it has")
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM if waited < 5 else signal.SIGKILL)
        time.sleep(0.01)


def remove_folder(path: Path, mode: Mode) -> None:
    if not path.exists():
        return
    if mode is not Mode.ROOTLESS:
        shutil.rmtree(path)
    elif error := run("namespace_tasks", {"task": "remove", "rootless": True, "folder": str(path)}):
        raise MoorageError(f"Could not remove {path}: {error}")
