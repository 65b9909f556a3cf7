"""Other projects' programs, each in an environment of its own beside ours, at pinned versions."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from moorage.util.files import locked

FOLDER = Path(sys.prefix) / "counterparts"
_UV = Path(sys.executable).with_name("uv")


def made_once(name, version, fill):
    """The folder of an environment that `fill` has filled. Suites that run side by side wait for one another."""
    folder = FOLDER / name
    FOLDER.mkdir(exist_ok=True)
    with locked(FOLDER / f"{name}.lock"):
        if not (folder / version).exists():
            subprocess.run([_UV, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
            fill(folder)
            (folder / version).touch()
    return folder


def install(folder, *arguments):
    subprocess.run([_UV, "pip", "install", "--quiet", "--python", folder, *arguments], check=True)


def environment(name, *, tuned=True):
    """The folder of its programs. `tuned` ones seldom collect garbage, which is much of what they do as they start."""
    pins = Path(__file__).with_name("pins") / f"{name}.txt"

    def fill(folder):
        install(folder, "--requirement", pins)
        if tuned:
            (packages,) = folder.glob("lib/*/site-packages")
            (packages / "lazy-collector.pth").write_text("import gc; gc.set_threshold(200_000)\n")

    return made_once(name, hashlib.sha256(pins.read_bytes()).hexdigest(), fill) / "bin"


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
