"""The Kubernetes labels and taints of a group's nodes, held to Kubernetes' rules before anything is stored."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from moorage.model.errors import ConflictError


class Taint(NamedTuple):
    key: str
    effect: str
    value: str | None = None


ROLE_LABEL = "magnum.openstack.org/role"
NODEGROUP_LABEL = "magnum.openstack.org/nodegroup"
# A new node registers with this, so that no pod lands on it before it has its group's labels and taints.
UNCONFIGURED = Taint("moorage/unconfigured", "NoSchedule")
# Keeps the pods of one drained node from landing on the next to be drained.
OUTDATED = Taint("moorage/outdated", "PreferNoSchedule")
# A node has one of these for each node whose volumes it holds. A volume tied to that, not to a host name, can move.
DISK_LABEL_PREFIX = "disk.moorage.local/"

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
_PREFIX = re.compile(r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")
_RESERVED = re.compile(r"(.*\.)?(kubernetes|k8s)\.io/.*")
# What NodeRestriction lets a kubelet set on its own node, less the host name, which volumes are tied to.
_KUBELET_MAY_SET = re.compile(
    r"(.*\.)?(kubelet|node)\.kubernetes\.io/.*"
    r"|(beta\.)?kubernetes\.io/(arch|os)|beta\.kubernetes\.io/instance-type"
    r"|(topology|failure-domain\.beta)\.kubernetes\.io/(region|zone)"
)
_FORM = "up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def check(labels: Mapping[str, str], taints: Sequence[Taint]) -> None:
    """Magnum answers these with 409."""
    for key, value in labels.items():
        _check_pair("node label", key, value)
        if key in (ROLE_LABEL, NODEGROUP_LABEL):
            raise ConflictError(f"The node label {key} is set from the group itself")
        if _RESERVED.fullmatch(key) and not _KUBELET_MAY_SET.fullmatch(key):
            raise ConflictError(
                f"The node label {key} is reserved by Kubernetes; use another prefix, such as node.kubernetes.io"
            )
    for taint in taints:
        _check_pair("taint", taint.key, taint.value or "")
        if taint.effect not in _EFFECTS:
            raise ConflictError(f"The taint {taint.key} has the effect {taint.effect!r}; use {', '.join(_EFFECTS)}")
        if taint.key.startswith(("moorage/", "node.kubernetes.io/")):
            raise ConflictError(f"The taint {taint.key} has a prefix that the cluster itself manages; use another")
        if sum((other.key, other.effect) == (taint.key, taint.effect) for other in taints) > 1:
            raise ConflictError(f"The taint {taint.key}:{taint.effect} is given twice")


def label_value(text: str) -> str:
    """The text, cut down to what a label may hold. A group's name and role are free text."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).lstrip("-_.")[:63].rstrip("-_.") or "unnamed"


def host_label(name: str, length: int) -> str:
    """The name, cut down to what a host name may hold."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:length].rstrip("-") or "node"


def managed_names(labels: Iterable[str], taints: Iterable[Taint]) -> frozenset[str]:
    """How a node's annotation lists the labels and taints that we have put on it."""
    return frozenset({*labels, *(f"{taint.key}:{taint.effect}" for taint in taints)})


def _check_pair(kind: str, key: str, value: str) -> None:
    prefix, slash, name = key.rpartition("/")
    if not _NAME.fullmatch(name) or (slash and not _PREFIX.fullmatch(prefix)):
        raise ConflictError(f"The {kind} key {key!r} must be {_FORM}, after an optional domain and '/'")
    if value and not _NAME.fullmatch(value):
        raise ConflictError(f"The {kind} {key} has the value {value!r}, which must be {_FORM}")
