"""Reads Node objects, and words the merge patches that change them."""

from collections.abc import Iterable, Mapping
from typing import Any

from moorage.kube import fields
from moorage.kube.objects import Object, condition, dig
from moorage.model.node_settings import DISK_LABEL_PREFIX, UNCONFIGURED, Taint, managed_names
from moorage.model.observation import NodeView

_MANAGED = "moorage/managed"
_LEAVING = "moorage/leaving"
_CORDONED_BY_US, _CORDONED_BEFORE = "cordoned", "was-cordoned"
_NOT_READY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def view(node: Object, volumes: Iterable[Object]) -> NodeView:
    tied = [tie for volume in volumes if (tie := _tie(volume, node))]
    return NodeView(
        version=dig(node, "status", "nodeInfo", "kubeletVersion", default=""),
        labels=node["metadata"].get("labels", {}),
        taints=frozenset(map(_taint, _taints(node))),
        managed=_managed(node),
        obstacle=obstacle(node),
        leaving=_LEAVING in _annotations(node),
        claims=tuple(claim for claim, can_move in tied if not can_move),
        movable_claims=tuple(claim for claim, can_move in tied if can_move),
    )


def obstacle(node: Object) -> str | None:
    if (ready := condition(node, "Ready")).get("status") != "True":
        return str(ready.get("message", "it has not reported yet"))
    # The scheduler goes by the taint, which outlasts the condition.
    return next((f"it is tainted {item['key']}" for item in _taints(node) if item["key"] in _NOT_READY_TAINTS), None)


def set_by_hand(node: Object) -> list[str]:
    """The labels and taints that a successor will not have."""
    labels = [path[-1] for path in fields.set_by_hand(node) if path[:-1] == ("metadata", "labels")]
    taints = [f"{item['key']}:{item['effect']}" for item in _taints(node)] * (
        ("spec", "taints") in fields.set_by_hand(node)
    )
    own = _managed(node) | {"node-role.kubernetes.io/control-plane:NoSchedule"}
    return [
        *(f"the label {key}" for key in labels if key not in own),
        *(
            f"the taint {name}"
            for name in taints
            if name not in own and not name.startswith(("node.kubernetes.io/", "moorage"))
        ),
    ]


def configuring(node: Object, labels: Mapping[str, str], taints: frozenset[Taint]) -> dict[str, Any]:
    """Sets these, takes off the ones that we set before, and leaves everyone else's alone."""
    wanted = managed_names(labels, taints)
    ours = _managed(node) | wanted | managed_names((), [UNCONFIGURED])
    dropped = dict.fromkeys(ours & node["metadata"].get("labels", {}).keys())
    others = [item for item in _taints(node) if not managed_names((), [_taint(item)]) <= ours]
    return {
        "metadata": {"labels": dropped | dict(labels), "annotations": {_MANAGED: " ".join(sorted(wanted)) or None}},
        "spec": {"taints": others + [taint._asdict() for taint in sorted(taints)]},
    }


def marking(node: Object, *, leaving: bool) -> dict[str, Any]:
    """A node that its user had cordoned stays so, if it is kept after all."""
    cordoned = bool(node.get("spec", {}).get("unschedulable"))
    mark = _annotations(node).get(_LEAVING) or (_CORDONED_BEFORE if cordoned else _CORDONED_BY_US)
    return {
        "metadata": {"annotations": {_LEAVING: mark if leaving else None}},
        "spec": {"unschedulable": leaving or mark == _CORDONED_BEFORE},
    }


def _annotations(node: Object) -> Mapping[str, str]:
    return dict(node["metadata"].get("annotations", {}))


def _managed(node: Object) -> frozenset[str]:
    return frozenset(_annotations(node).get(_MANAGED, "").split())


def _taints(node: Object) -> list[Object]:
    return list(node.get("spec", {}).get("taints", []))


def _taint(item: Object) -> Taint:
    return Taint(item["key"], item["effect"], item.get("value") or None)


def _tie(volume: Object, node: Object) -> tuple[str, bool] | None:
    """Its claim and whether it can move, if it is on this node's own disk."""
    claim = volume["spec"].get("claimRef")
    terms = volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
    rules = [rule for term in terms for rule in (*term.get("matchExpressions", []), *term.get("matchFields", []))]
    disks = {key for key in node["metadata"].get("labels", {}) if key.startswith(DISK_LABEL_PREFIX)}
    can_move = any(rule["key"] in disks for rule in rules)
    is_tied = any(rule.get("operator") == "In" and rule.get("values") == [node["metadata"]["name"]] for rule in rules)
    return (f"{claim['namespace']}/{claim['name']}", can_move) if claim and (can_move or is_tied) else None
