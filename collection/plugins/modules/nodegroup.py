from __future__ import annotations

from ..module_utils.api import Record, TaskError
from ..module_utils.task import Task, differing, labels, old_values, run

DOCUMENTATION = """
module: nodegroup
short_description: Create, change or delete a cluster's node group
description:
  - The count, the bounds, the labels and the taints are changed in place.
  - An option that is left out is left as it is. A group whose last change failed is given that change again.
extends_documentation_fragment: moorage.cloud.connection
options:
  cluster:
    description: The cluster's name or UUID.
    type: str
    required: true
  name:
    description: The group's name or UUID.
    type: str
    required: true
  node_count:
    description: How many nodes.
    type: int
  min_node_count:
    description: The fewest nodes that it may have.
    type: int
  max_node_count:
    description: The most nodes that it may have; 0 for no limit.
    type: int
  node_labels:
    description: Kubernetes labels for its nodes.
    type: dict
  node_taints:
    description: Kubernetes taints for its nodes, each with a key, an effect and perhaps a value.
    type: list
    elements: dict
  labels:
    description: A map, or the text C(k:v,k:v). They replace the cluster's.
    type: raw
  merge_labels:
    description: Lay the labels over the cluster's instead.
    type: bool
    default: false
  role:
    description: Any word but master. It cannot be changed.
    type: str
  flavor_id:
    description: The nodes' flavor. It cannot be changed.
    type: str
  image_id:
    description: The nodes' image. It cannot be changed.
    type: str
  docker_volume_size:
    description: The size of the runtime's volume, in GB. It cannot be changed.
    type: int
"""
EXAMPLES = """
- moorage.cloud.nodegroup:
    cloud: moorage
    cluster: demo
    name: batch
    node_count: 2
    node_taints:
      - {key: batch, effect: NoSchedule}
"""
RETURN = """
nodegroup:
  description: The node group.
  returned: when it exists and the state is present
  type: dict
"""

_FIXED = ("role", "flavor_id", "image_id", "docker_volume_size")
_FIELDS: dict[str, Record] = {
    **{name: {} for name in ("role", "flavor_id", "image_id")},
    **{name: {"type": "int"} for name in ("node_count", "min_node_count", "max_node_count", "docker_volume_size")},
    "labels": {"type": "raw"},
    "node_labels": {"type": "dict"},
    "node_taints": {"type": "list", "elements": "dict"},
}
_OPTIONS: dict[str, Record] = {
    **_FIELDS,
    "cluster": {"required": True},
    "merge_labels": {"type": "bool", "default": False},
}


def manage(task: Task) -> None:
    api, is_wanted = task.api, task.options["state"] == "present"
    cluster = api.find_own("clusters", task.options["cluster"])
    if cluster is None:
        # In check mode, an earlier task may only have said that it would make the cluster.
        if is_wanted and task.will_change({}, {"name": task.options["name"]}):
            task.result = {"changed": False}
            raise TaskError(f"There is no cluster {task.options['cluster']!r}")
        return
    groups = ("clusters", cluster["uuid"], "nodegroups")
    group = api.find(*groups, task.options["name"])
    if not is_wanted:
        task.delete(group, *groups)
        return
    if group and task.waits:
        group = api.wait(*groups, group["uuid"])

    wanted, uuid = _wanted(task, cluster), None
    if group:
        uuid = _update(task, group, wanted)
    elif task.will_change({}, body := {"name": task.options["name"], **wanted}):
        uuid = api.send("POST", *groups, body=body)["uuid"]
    if uuid:
        group = api.wait_complete(*groups, uuid) if task.waits else api.send("GET", *groups, uuid)
    if group:
        task.result["nodegroup"] = group


def _wanted(task: Task, cluster: Record) -> Record:
    wanted = task.wanted(_FIELDS)
    if "labels" in wanted:
        wanted["labels"] = labels(wanted["labels"], cluster["labels"] if task.options["merge_labels"] else None)
    if "node_labels" in wanted:
        wanted["node_labels"] = labels(wanted["node_labels"])
    if "node_taints" in wanted:
        wanted["node_taints"] = [
            labels({k: v for k, v in item.items() if v is not None}) for item in wanted["node_taints"]
        ]
    return wanted


def _update(task: Task, group: Record, wanted: Record) -> str | None:
    """The group's UUID, if it was changed."""
    actual = {**group, "max_node_count": group["max_node_count"] or 0}
    changes, after = differing(actual, wanted, _FIXED), {**actual, **wanted}
    count = wanted.get("node_count")
    if count is not None and not after["min_node_count"] <= count <= (after["max_node_count"] or count):
        raise TaskError(f"The node_count {count} is outside the min_node_count and max_node_count of {group['name']}")
    if group["status"].endswith("_FAILED") and not changes:
        changes["node_count"] = group["node_count"]
    if not (changes and task.will_change(old_values(actual, changes), dict(changes))):
        return None
    cluster, count = group["cluster_id"], changes.pop("node_count", None)
    if changes:
        task.api.patch("clusters", cluster, "nodegroups", group["uuid"], fields=changes)
    if count is not None:
        body = {"node_count": count, "nodegroup": group["uuid"]}
        task.api.send("POST", "clusters", cluster, "actions", "resize", body=body)
    return str(group["uuid"])


if __name__ == "__main__":
    run(_OPTIONS, manage)
