"""Unpacks a package of the host's Debian or Ubuntu release into the cache, without installing it.

apt checks the signatures. It gets lists of its own and runs none of the host's hooks, so this needs
no root and changes nothing outside the cache.
"""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from moorage.binaries.catalog import DebianBundle, FetchError
from moorage.model.errors import MoorageError
from moorage.util.files import last_lines

_LISTS_LIFETIME_SECONDS = 3600
_TIMEOUT_SECONDS = 900
_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats")


def available() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb"))


def fetch(bundle: DebianBundle, state: Path, scratch: Path, report: Callable[[int, int], None]) -> None:
    """Fill `scratch/bundle` with the package, and those of its libraries that the host lacks."""
    target = scratch / "bundle"
    apt = _Apt(bundle, state, scratch)
    stamp = state / "updated"
    if not stamp.exists() or time.time() - stamp.stat().st_mtime > _LISTS_LIFETIME_SECONDS:
        # One broken source fails the update, yet the package may be in another.
        apt.run("update", tick=lambda: report(0, 0), check=False)
        stamp.touch()
    # A pattern, unlike a name, may match nothing.
    optional = [f"?exact-name({name})" for name in bundle.split_off]
    plan = apt.run("--simulate", "--no-install-recommends", "install", bundle.package, *optional)
    planned, installed = dict(re.findall(r"^Inst (\S+) \((\S+)", plan, re.MULTILINE)), _installed()
    # A second C library on the search path would not match the host's loader.
    libraries = [
        name for name in planned if re.match("lib(?!c6|c-)", name) and f"{name} {planned[name]}" not in installed
    ]
    packages = [bundle.package, *(name for name in bundle.split_off if name in planned), *libraries]
    sizes = re.findall(r"^'\S+' \S+ (\d+)", apt.run("--print-uris", "download", *packages), re.MULTILINE)
    total = sum(map(int, sizes))
    apt.run(
        "download", *packages, tick=lambda: report(sum(path.stat().st_size for path in scratch.glob("*.deb")), total)
    )
    for archive in scratch.glob("*.deb"):
        result = subprocess.run(["dpkg-deb", "--extract", archive, target], capture_output=True, text=True)
        if result.returncode:
            raise MoorageError(f"Could not unpack {archive.name}: {result.stderr.strip()}")


def _installed() -> set[str]:
    """Each as its name and version. apt is shown none, since a package such as docker-ce conflicts with ours."""
    command = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Version}\\n"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return {line.removeprefix("installed ") for line in lines}


class _Apt:
    def __init__(self, bundle: DebianBundle, state: Path, scratch: Path) -> None:
        self._bundle, self._scratch = bundle, scratch
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        self._config = state / "apt.conf"
        (state / "status").touch()
        self._config.write_text(
            "".join(f"#clear APT::Update::{hook};\n" for hook in _HOOKS)
            + f'#clear AptCli::Hooks;\nDir::State::Lists "{state}/lists";\nDir::Cache "{state}";\n'
            + 'Dir::Cache::pkgcache "pkgcache.bin";\nAcquire::Languages "none";\nAcquire::Retries "2";\n'
            + f'Dir::State::status "{state}/status";\nDebug::NoLocking "true";\n'
        )

    def run(self, *arguments: str, tick: Callable[[], None] = lambda: None, check: bool = True) -> str:
        log = self._scratch / "apt.log"
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        with (
            log.open("w") as output,
            subprocess.Popen(
                ["apt-get", "--quiet", "--config-file", self._config, *arguments],
                cwd=self._scratch,
                env={**os.environ, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            ) as process,
        ):
            try:
                while process.poll() is None and time.monotonic() < deadline:
                    tick()
                    time.sleep(0.05)
            finally:
                process.kill()
        if check and process.returncode:
            (self._config.parent / "updated").unlink(missing_ok=True)  # Stale lists are a common cause.
            cause = " ".join(last_lines(log, 3).split()) or "apt-get did not finish in 15 minutes"
            raise FetchError(self._bundle, cause)
        return log.read_text(errors="replace")
