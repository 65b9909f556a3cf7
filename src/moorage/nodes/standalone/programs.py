"""The files that put a node's programs on another machine."""

import hashlib
import io
import platform
import re
import shlex
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from moorage.binaries import catalog, debian, makers
from moorage.binaries.resolver import Binaries, Program
from moorage.images import base_images
from moorage.images.docker import for_docker
from moorage.model.errors import MoorageError
from moorage.nodes.retry import Progress

KUBERNETES_VERSIONS = {minor: f"v{version}" for minor, version in catalog.KUBERNETES_VERSIONS.items()}
"""By a minor version, the release that Moorage has programs for."""
BASE_IMAGES = "base-images.tar"
# Their makers publish no static build, so a machine that cannot take ours must have its own.
SYSTEM_TOOLS = ("ip", "bridge", "nft", "iptables")
_OUR_NAMES = {"iptables": "xtables-nft-multi", "docker-init": "tini-static", BASE_IMAGES: "busybox"}
# Every system has the C library, and systemd needs libseccomp.
_ON_EVERY_SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|resolv|seccomp)\.so")


@dataclass(frozen=True, kw_only=True)
class Platform:
    architecture: str
    """amd64 or arm64."""
    glibc: tuple[int, ...]
    tools: Collection[str] = ()
    """Those of SYSTEM_TOOLS that it has."""

    @property
    def takes_ours(self) -> bool:
        """Whether the programs of this machine's local clusters run there. conda-forge lacks some of them for Arm."""
        own = tuple(map(int, re.findall(r"\d+", platform.libc_ver()[1])))
        return (
            self.architecture == "amd64" and platform.machine() == "x86_64" and self.glibc >= own and debian.available()
        )


@dataclass(frozen=True)
class Bundle:
    """One program with its libraries, to be put in a folder of this name. The program is `bin/NAME` in there."""

    name: str
    files: Mapping[str, Path | bytes]

    @property
    def folder(self) -> str:
        """It changes with the files."""
        parts = [(path, item if isinstance(item, bytes) else _stamp(item)) for path, item in self.files.items()]
        return f"{self.name}@{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"


def from_this_machine(binaries: Binaries, names: Collection[str], version: str, progress: Progress) -> list[Bundle]:
    """`version` is that of Kubernetes, like v1.34.3. It is empty for a swarm."""
    minors = {release: minor for minor, release in KUBERNETES_VERSIONS.items()}
    wanted = minors.get(version, version.removeprefix("v")) or catalog.DEFAULT_KUBERNETES
    found = replace(binaries, portable=True).fetch([_OUR_NAMES.get(name, name) for name in names], wanted, progress)
    return [_ours(name, found[_OUR_NAMES.get(name, name)]) for name in names]


def from_their_makers(
    binaries: Binaries, names: Collection[str], version: str, architecture: str, mirror: str | None, progress: Progress
) -> list[Bundle]:
    def bundle(name: str) -> Bundle:
        program = "catatonit" if name == BASE_IMAGES else name
        download = makers.download_of(program, version, architecture, for_docker="dockerd" in names and name == program)
        if binaries.offline and not mirror and not makers.folder_of(download, binaries.cache).exists():
            raise MoorageError(
                f"The program {name} for {architecture} is missing, and downloads are off; name a mirror"
            )
        path = makers.fetch(
            program, download, binaries.cache, mirror, lambda done, total: progress(f"Downloading {name}", done, total)
        )
        return Bundle(
            name, {f"bin/{name}": _for_both(base_images.pause(path, architecture)) if name == BASE_IMAGES else path}
        )

    for name in set(names) & set(SYSTEM_TOOLS):
        raise MoorageError(f"The machine lacks the program {name}; install your distribution's package for it")
    return [bundle(name) for name in names]


@lru_cache(64)
def _ours(name: str, program: Program) -> Bundle:
    if name == BASE_IMAGES:
        return Bundle(name, {f"bin/{name}": _for_both(base_images.archive(program.path))})
    files: dict[str, Path | bytes] = {f"lib/{path.name}": path for path in _libraries(program)}
    if not files:
        return Bundle(name, {f"bin/{name}": program.path})
    command = '"$own/real/"' + shlex.quote(name)
    if name == "iptables":  # It loads its extensions by hand.
        extensions = (path for folder in program.library_folders for path in sorted(folder.glob("xtables/lib[xi]*.so")))
        files |= {f"xtables/{path.name}": path for path in extensions}
        command = f'env XTABLES_LIBDIR="$own/xtables" {command}'
    starter = f'#!/bin/sh\nown=$(readlink -f "$0")\nown=${{own%/bin/*}}\nLD_LIBRARY_PATH=$own/lib exec {command} "$@"\n'
    return Bundle(name, {**files, f"real/{name}": program.path, f"bin/{name}": starter.encode()})


def _for_both(archive: bytes) -> bytes:
    """Docker and containerd."""
    return b"".join(for_docker(io.BytesIO(archive)))


def _libraries(program: Program) -> list[Path]:
    env = {"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": ":".join(map(str, program.library_folders))}
    listed = subprocess.run(["ldd", program.path], env=env, capture_output=True, text=True).stdout
    return [Path(path) for name, path in re.findall(r"(\S+) => (/\S+)", listed) if not _ON_EVERY_SYSTEM.match(name)]


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, int(path.stat().st_mtime)
