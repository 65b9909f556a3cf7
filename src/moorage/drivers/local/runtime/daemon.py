"""How a hub or a node starts in the background, and how anyone can tell that it runs.

A running one holds a POSIX lock on a file. Unlike a pid file, that cannot be stale after a crash or a
reboot, and the kernel names the holder.
"""

import fcntl
import json
import os
import struct
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

Spec = dict[str, Any]
_RUNNING_BYTE, _STARTING_BYTE = 0, 1
_FLOCK = struct.Struct("hhqqi4x")


def holder(lock: Path) -> int | None:
    """The pid of the process that runs under `lock`. The holder itself must not ask: it would let go."""
    try:
        with lock.open("rb") as file:
            return _holder(file.fileno())
    except FileNotFoundError:
        return None


def wait_for_starter(lock: Path) -> None:
    """Let a start that a killed server left under way run to its end."""
    if lock.exists():
        with lock.open("r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX, 1, _STARTING_BYTE)


def launch(lock: Path, log: Path, prepare: Callable[[], None], start: Callable[[], Callable[[], None]]) -> None:
    """Run `prepare`, fork, and in the child run `start` and then the function that it returns.

    Returns once `start` has, or at once if the daemon already runs. The child's failure is raised here.
    """
    descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, _STARTING_BYTE)
    if _holder(descriptor) is not None:
        return
    prepare()
    answer_read, answer_write = os.pipe()
    if os.fork():
        os.close(answer_write)
        answer = os.read(answer_read, 65536).decode()
        if answer != "ok":
            raise OSError(answer or f"it died as it started; see {log}")
        return
    try:
        os.setsid()
        detach(log)
        serve = start()
        fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, _RUNNING_BYTE)
    except Exception as error:
        os.write(answer_write, str(error).encode())
        os._exit(1)
    os.write(answer_write, b"ok")
    serve()
    os._exit(0)


def detach(log: Path) -> None:
    """Let go of the caller's pipes, which it reads to their end."""
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)


def run_batch(command: Iterable[str], lines: Iterable[str], before: Callable[[], None] | None = None) -> None:
    argv = list(command)
    result = subprocess.run(argv, input="\n".join(lines) + "\n", capture_output=True, text=True, preexec_fn=before)
    if result.returncode:
        raise OSError(f"{Path(argv[0]).name} failed: {' '.join(result.stderr.split())}")


def complaint(argv: list[str], spec: str, env: Mapping[str, str]) -> str | None:
    """Run a runtime module to its end. None if it succeeds."""
    try:
        result = subprocess.run(
            argv, input=spec, env=env, cwd="/", capture_output=True, text=True, start_new_session=True
        )
    except OSError as cause:
        return str(cause)
    return (result.stderr.strip() or f"exit status {result.returncode}") if result.returncode else None


def main(function: Callable[[Spec], None]) -> NoReturn:
    """The spec comes on standard input, so that its keys touch neither the disk nor a command line."""
    os.umask(0o022)
    try:
        function(json.load(sys.stdin))
    except OSError as error:
        sys.exit(str(error))
    sys.exit(0)


def _holder(descriptor: int) -> int | None:
    question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, _RUNNING_BYTE, 1, 0)
    kind, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
    return None if kind == fcntl.F_UNLCK else int(pid)
