"""A machine is a folder, and one process group that runs the programs of a node's description."""

import fcntl
import os
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from moorage.nodes import Description


def start(folder: Path, node: Description, programs: Path) -> None:
    """The processes outlive the server. They inherit a lock, which shows for as long as any of them runs."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, text in node.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    link = Path(node.programs_folder)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(programs)

    script = ["echo $$ >pid"]
    for process in node.processes:
        clean = shlex.join(["rm", "-f", *process.stale_files])
        run = shlex.join(["env", *(f"{key}={value}" for key, value in process.env.items()), *process.argv])
        # A program that starts before those that it needs fails, and is started again.
        script.append(f"while :; do {clean}; {run} >>{process.name}.log 2>&1; sleep 1; done &")
    script.append("exec sleep infinity")

    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / "pid").unlink(missing_ok=True)
        subprocess.run(
            ["setsid", "--fork", "sh", "-c", "\n".join(script)],
            cwd=folder,
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock.fileno()],
            check=True,
        )


def is_running(folder: Path) -> bool:
    try:
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def destroy(folder: Path) -> None:
    while is_running(folder):
        with suppress(FileNotFoundError, ValueError, ProcessLookupError):  # It is only just starting, or ending.
            os.killpg(int((folder / "pid").read_text()), signal.SIGKILL)
        time.sleep(0.05)
    shutil.rmtree(folder, ignore_errors=True)
