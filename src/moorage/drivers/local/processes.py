"""Starts and stops a cluster's runtime processes, from the server's side."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import moorage
from moorage.binaries.resolver import Program
from moorage.drivers.local.layout import ClusterFolder, Mode
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.edge import Port
from moorage.drivers.local.runtime.init import COMMANDS_FILE
from moorage.model.errors import MoorageError
from moorage.nodes.retry import NotReadyError, wait_until
from moorage.util.files import write_private
from moorage.util.retry import Backoff

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PYTHON = Path(sys.executable).resolve()
PACKAGE = Path(moorage.__file__).resolve().parent
_TIMEOUT_SECONDS = 120


class Backends(NamedTuple):
    """The names are those that running hubs read."""

    api_servers: list[str]
    authorities: str
    credential: str | None = None
    """The hub's own certificate and key."""
    host_ports: Sequence[tuple[str, int]] = ()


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


def login_environment() -> dict[str, str]:
    """What systemd-run needs to find the user's manager. A node must not get it: it has no such folder."""
    return {name: os.environ[name] for name in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS") if name in os.environ}


def run(module: str, spec: daemon.Spec, *, libraries: Sequence[Path] = (), prefix: Sequence[str] = ()) -> str | None:
    """Run a runtime module to its end, and return its complaint, if any."""
    return daemon.complaint([*prefix, *command(module)], json.dumps(spec), environment(libraries) | login_environment())


def run_program(program: Program, *arguments: str | Path, seconds: float, cwd: Path | None = None) -> str:
    """Its output. Raises NotReadyError with its complaint."""
    argv, env = [program.path, *arguments], environment(program.library_folders)
    try:
        result = subprocess.run(
            argv, env=env, cwd=cwd, capture_output=True, text=True, errors="replace", timeout=seconds
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NotReadyError(str(error)) from error
    if result.returncode:
        raise NotReadyError(result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}")
    return result.stdout


def start_node(folder: ClusterFolder, spec: daemon.Spec, env: Mapping[str, str], backends: Backends) -> None:
    request = {**backends._asdict(), "argv": command("node"), "env": env, "input": json.dumps(spec)}
    if error := _ask_hub(folder, request):
        raise MoorageError(f"Could not start {spec['name']}: {error}")


def balance(folder: ClusterFolder, backends: Backends) -> None:
    if error := _ask_hub(folder, backends._asdict()):
        raise MoorageError(f"Could not change the API's balancer: {error}")


def open_ports(folder: ClusterFolder, ports: Sequence[Port]) -> None:
    if error := _ask_hub(folder, {"ports": ports}):
        raise MoorageError(f"Could not open the cluster's ports: {error}")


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

    def has_ended(how: signal.Signals) -> bool:
        if pid := daemon.holder(lock):
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        return not pid

    for how, seconds in ((signal.SIGTERM, 5), (signal.SIGKILL, _TIMEOUT_SECONDS)):
        if wait_until(partial(has_ended, how), Backoff(first=0.01, longest=0.05, seconds=seconds)):
            return
    raise MoorageError(f"Process {daemon.holder(lock)} does not end, even when killed; delete again once it has")


def remove_folder(path: Path, mode: Mode) -> None:
    if not path.exists():
        return
    if mode is not Mode.ROOTLESS:
        shutil.rmtree(path)
    elif error := run("namespace_tasks", {"task": "remove", "rootless": True, "folder": str(path)}):
        raise MoorageError(f"Could not remove {path}: {error}")
