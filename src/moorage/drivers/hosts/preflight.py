"""Judges what scripts/check.sh has found on a host. Pure."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from moorage.drivers.hosts.records import Facts

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_FAMILIES = {"debian", "ubuntu", "rhel", "fedora", "centos"}
# kube-proxy's nftables mode needs it.
_OLDEST_KERNEL = (5, 13)
_CONTROLLERS = {"cpu", "cpuset", "memory", "pids"}
# Those of the API, etcd, the kubelet and its neighbours, the pods' network, and Swarm.
_PORTS = {
    "tcp": {2376, 2377, 2379, 2380, 2381, 6443, 6444, 7946, 10248, 10249, 10250, 10256, 10257, 10259},
    "udp": {4789, 7946, 8472},
}
_LEAST_DISK_GB, _LEAST_MEMORY_MB, _MASTER_MEMORY_MB = 5, 900, 1700
# A node's certificates are valid from a few minutes before they are made.
_MOST_SKEW_SECONDS = 60
_PACKAGES = {"ip": "iproute2", "bridge": "iproute2", "nft": "nftables"}


class Report(NamedTuple):
    facts: Facts
    node_address: str
    problems: list[str]
    warnings: list[str]


def judge(
    output: str, *, asked_at: float, now: float, node_address: str | None, is_ours: bool, mirrored: bool
) -> Report:
    """A host that `is_ours` runs a node of one of our clusters, or has what is left of one."""
    found = {key: value.strip() for key, _, value in (line.partition("=") for line in output.splitlines())}
    facts = Facts(
        system=found.get("system", ""),
        architecture=_ARCHITECTURES.get(found.get("machine", ""), ""),
        glibc=_numbers(found.get("glibc", ""))[:2],
        tools=found.get("tools", "").split(),
        cpus=_number(found, "cpus"),
        memory_mb=_number(found, "memory_kb") // 1024,
        machine_id=found.get("machine_id", ""),
        in_container=bool(found.get("container")),
        resolver_file=found.get("resolver_file", ""),
        nameservers=found.get("nameservers", "").split(),
    )
    address = node_address or found.get("address", "")
    problems = [*_unfit(found, facts, mirrored), *([] if is_ours else _taken(found))]
    if address not in found.get("addresses", "").split() or address.startswith("127."):
        problems.append(
            f"It does not have {address or 'an address'} for other hosts to call; give one of its IPv4 addresses"
        )
    clock = _number(found, "clock")
    if (skew := max(asked_at - clock, clock - now)) > _MOST_SKEW_SECONDS:
        problems.append(f"Its clock is {skew:.0f} s off, so certificates would be refused; set it, and run NTP")
    return Report(facts, address, problems, list(_warnings(found, facts)))


def _unfit(found: Mapping[str, str], facts: Facts, mirrored: bool) -> Iterator[str]:
    if not found.get("systemd"):
        yield "It does not run systemd"
    if not facts.architecture:
        yield f"Its processor is {found.get('machine')}; a host must be x86-64 or 64-bit Arm"
    if tuple(_numbers(found.get("kernel", ""))[:2]) < _OLDEST_KERNEL:
        yield f"Its kernel is {found.get('kernel')}; a node needs 5.13, as Debian 12, Ubuntu 22.04 and RHEL 9 have"
    if lacking := _CONTROLLERS - set(found.get("cgroups", "").split()):
        yield f"It lacks the cgroup controllers {', '.join(sorted(lacking))}; turn them on in the kernel's command line"
    if missing := found.get("missing"):
        yield f"It lacks these programs: {missing}"
    if mirrored or not facts.platform.takes_ours:
        for package in sorted({package for tool, package in _PACKAGES.items() if tool not in facts.tools}):
            yield f"It lacks the package {package}"
    if (free := _number(found, "disk_kb") / 1024**2) < _LEAST_DISK_GB:
        yield f"It has {free:.1f} GB free for /var/lib and /opt, and a node needs {_LEAST_DISK_GB}"
    if facts.memory_mb < _LEAST_MEMORY_MB:
        yield f"It has {facts.memory_mb} MB of memory, and a node needs {_LEAST_MEMORY_MB}"


def _taken(found: Mapping[str, str]) -> Iterator[str]:
    if owner := found.get("owner"):
        yield f"It is, or was, a node of the cluster {owner.split()[0]}, which this Moorage does not know"
        return
    if others := found.get("others"):
        yield f"It has another Kubernetes or container runtime, or what is left of one: {others}"
    for protocol, needed in _PORTS.items():
        listening = {int(port, 16) for port in re.findall(r"\b[0-9A-F]{4}\b", found.get(protocol, ""))}
        if taken := sorted(needed & listening):
            yield f"Other programs use the {protocol.upper()} ports {', '.join(map(str, taken))}"


def _warnings(found: Mapping[str, str], facts: Facts) -> Iterator[str]:
    if not _FAMILIES & set(found.get("family", "").split()):
        yield f"Its system, {facts.system or 'which has no name'}, is none of Debian, Ubuntu and the RHEL family"
    if _number(found, "swap_kb"):
        yield "It has swap. Pods will not use it, but a node that swaps is slow to answer"
    if facts.memory_mb < _MASTER_MEMORY_MB:
        yield f"It has {facts.memory_mb} MB of memory, and a master needs {_MASTER_MEMORY_MB}"
    if firewall := found.get("firewall"):
        yield f"It runs {firewall}, which must let the cluster's ports and forwarded traffic through"
    if found.get("synchronized") == "no" and not facts.in_container:
        yield "Nothing keeps its clock right; run NTP"


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]{1,18}", text)]


def _number(found: Mapping[str, str], key: str) -> int:
    return next(iter(_numbers(found.get(key, ""))), 0)
