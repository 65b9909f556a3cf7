"""The labels local_ports and local_mounts, which open the host to a cluster, and so are for admins alone."""

import ipaddress
import re
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from moorage.drivers.local.runtime import forwarding
from moorage.drivers.local.runtime.edge import Port
from moorage.model.errors import InvalidError
from moorage.model.shaping import MOUNTS, PORTS
from moorage.nodes.settings import items

_PORT = re.compile(r"(?:([0-9.]+):)?([0-9]{1,5}):([0-9]{1,5})(?:/(tcp|udp))?", re.IGNORECASE)
_MOUNT = re.compile(r"(/[^:]*):(/[^:]*)(?::(ro|rw))?")
_MOST = 200
# A node writes to these as it boots, or they are lent to it, so a host's folder there would be changed or hidden.
_NODES_OWN = (
    *(
        "/bin",
        "/sbin",
        "/lib",
        "/lib64",
        "/usr",
        "/dev",
        "/proc",
        "/sys",
        "/run",
        "/var/run",
        "/opt/moorage",
        "/opt/cni",
    ),
    *("/etc/kubernetes/pki", "/etc/containerd", "/etc/cni", "/etc/docker", "/etc/ssl", "/var/log"),
    *(f"/var/lib/{name}" for name in ("containerd", "docker", "etcd", "kubelet", "moorage", "volumes")),
)


class Mount(NamedTuple):
    host: str
    node: str
    read_only: bool


def ports(labels: Mapping[str, str]) -> list[Port]:
    found: dict[tuple[str, str, int], int] = {}
    for item in _items(labels, PORTS):
        try:
            if not (match := _PORT.fullmatch(item)) or not all(0 < int(match[n]) < 65536 for n in (2, 3)):
                raise ValueError(item)
            key = ((match[4] or "tcp").lower(), str(ipaddress.IPv4Address(match[1] or "127.0.0.1")), int(match[2]))
        except ValueError:
            raise InvalidError(f"A port must be [ADDRESS:]HOST:NODE[/udp], as in 8080:30080, not {item!r}") from None
        if found.setdefault(key, int(match[3])) != int(match[3]):
            raise InvalidError(f"The host's port {key[2]} is given twice")
    return sorted((*key, node) for key, node in found.items())


def mounts(labels: Mapping[str, str]) -> list[Mount]:
    found: list[Mount] = []
    for item in _items(labels, MOUNTS):
        if not (match := _MOUNT.fullmatch(item)) or "\0" in unquote(item):
            raise InvalidError(f"A mount must be HOST:NODE[:ro], with two absolute paths, not {item!r}")
        node = PurePosixPath("/" + unquote(match[2]).lstrip("/"))
        for other in map(PurePosixPath, (*_NODES_OWN, *(mount.node for mount in found))):
            if node.is_relative_to(other) or other.is_relative_to(node) or ".." in node.parts:
                raise InvalidError(f"Nothing can be mounted on {node}, since nodes have {other}; try /mnt/NAME")
        found.append(Mount(unquote(match[1]), str(node), match[3] == "ro"))
    return found


def check_free(wanted: Sequence[Port], own: Sequence[Port]) -> None:
    for protocol, address, port, _ in wanted:
        if (protocol, port) not in {(item[0], item[2]) for item in own}:
            try:
                with forwarding.own_socket(protocol) as trial:
                    trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, protocol == "tcp")
                    trial.bind((address, port))
            except OSError as error:
                raise InvalidError(
                    f"The host refuses the port {address}:{port} ({error.strerror}); choose another"
                ) from None


def check_present(wanted: Sequence[Mount]) -> None:
    for mount in wanted:
        if not (Path(mount.host).is_dir() or Path(mount.host).is_file()):
            raise InvalidError(f"There is no folder or file {mount.host} to mount on the nodes")


def _items(labels: Mapping[str, str], key: str) -> list[str]:
    if len(found := items(labels.get(key, ""))) > _MOST:
        raise InvalidError(f"The label {key} has more than the limit of {_MOST} entries")
    return found
