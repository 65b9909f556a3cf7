"""Other projects' programs, each in an environment of its own beside ours, at pinned versions."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from moorage.util.files import locked

FOLDER = Path(sys.prefix) / "counterparts"
_UV = Path(sys.executable).with_name("uv")


def environment(name, *, tuned=True):
    """The folder of its programs. `tuned` ones seldom collect garbage, which is much of what they do as they start."""
    pins, folder = Path(__file__).with_name("pins") / f"{name}.txt", FOLDER / name
    stamp = folder / hashlib.sha256(pins.read_bytes()).hexdigest()
    FOLDER.mkdir(exist_ok=True)
    with locked(FOLDER / f"{name}.lock"):
        if not stamp.exists():
            subprocess.run([_UV, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
            subprocess.run([_UV, "pip", "install", "--quiet", "--python", folder, "--requirement", pins], check=True)
            if tuned:
                (packages,) = folder.glob("lib/*/site-packages")
                (packages / "lazy-collector.pth").write_text("import gc; gc.set_threshold(200_000)\n")
            stamp.touch()
    return folder / "bin"


def variables(home, **more):
    """A clean slate: no proxy, no cloud of the developer's, and bytecode kept, without which each start is slow."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "SHELL": "/bin/sh",
        **{k: str(v) for k, v in more.items()},
    }


def run(*command, env, status=0, **options):
    result = subprocess.run(
        list(map(str, command)), env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert status in (None, result.returncode), result.stdout[-6000:] + result.stderr[-6000:]
    return result
