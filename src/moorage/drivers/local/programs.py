"""The programs that a cluster needs, and their versions."""

import re
import struct
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from moorage.binaries.catalog import CNI_PLUGINS
from moorage.binaries.resolver import Program
from moorage.drivers.local import processes
from moorage.drivers.local.layout import Mode
from moorage.model.errors import MoorageError
from moorage.model.versions import parse
from moorage.nodes import NotReadyError
from moorage.nodes.kubernetes import control_plane, node_agents

Programs = Mapping[str, Program]
_EVERY_NODE = ("containerd", "containerd-shim-runc-v2", "runc", "busybox", "ip", "nft", "xtables-nft-multi")
_DOCKER = ("dockerd", "docker-proxy", "tini-static")
_INTERPRETER_HEADER = 3


def needed(mode: Mode, *, egress: bool, is_swarm: bool = False) -> tuple[str, ...]:
    if mode is Mode.BARE:
        return control_plane.PROGRAMS
    engine = _DOCKER if is_swarm else (*control_plane.PROGRAMS, *node_agents.PROGRAMS, "ctr", "coredns", *CNI_PLUGINS)
    return (*engine, *_EVERY_NODE, *(["slirp4netns"] * egress))


def libraries(programs: Programs) -> list[Path]:
    return sorted({folder for program in programs.values() for folder in program.library_folders})


def engine_version(programs: Programs, kubernetes: str) -> str:
    return str(container_version(programs)) if "dockerd" in programs else kubernetes_version(programs, kubernetes)


def container_version(programs: Programs) -> str | None:
    if "dockerd" in programs:  # Without what a distribution adds, as in 20.10.24+dfsg1.
        return str(parse(version(programs["dockerd"])))
    return version(programs["containerd"]) if "containerd" in programs else None


def kubernetes_version(programs: Programs, minor: str) -> str:
    """The version that all the Kubernetes programs have, since a user's folder could hold any."""
    versions = {name: version(program) for name, program in programs.items() if name in ("kube-apiserver", "kubelet")}
    for name, found in versions.items():
        if not f"{found}.".startswith(f"{minor}.") or found != versions["kube-apiserver"]:
            raise MoorageError(
                f"{programs[name].path} is version {found}, but the image needs Kubernetes {minor}, "
                f"the same in every program; put that version's programs in the subfolder k8s-{minor}"
            )
    return f"v{versions['kube-apiserver']}"


def version(program: Program) -> str:
    # Asking a Kubernetes program takes a fifth of a second, and a fetched one's folder says it.
    if program.bundle_folder and (match := re.fullmatch(r".*-(\d+\.\d+\.\d+)", program.bundle_folder.name)):
        return match[1]
    return _ask_version(program, program.path.stat().st_mtime_ns)


def check_static(busybox: Program) -> None:
    with busybox.path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(b"\x7fELF\x02"):
        (table,), (size, count) = struct.unpack_from("=Q", head, 32), struct.unpack_from("=HH", head, 54)
        kinds = (struct.unpack_from("=I", head, table + size * index)[0] for index in range(count))
        if _INTERPRETER_HEADER not in kinds:
            return
    raise MoorageError(f"{busybox.path} is not a static program, so no image can be made of it; get busybox-static")


@lru_cache(maxsize=32)
def _ask_version(program: Program, _modified: int) -> str:
    try:
        output = processes.run_program(program, "--version", seconds=60)
    except NotReadyError as error:
        raise MoorageError(f"{program.path} does not run: {error}") from error
    if match := re.search(r"\bv?(\d+\.\d+\.\d+\S*)", output):
        return match[1]
    raise MoorageError(f"{program.path} --version gave no version: {output.strip()[-400:]}")
