from __future__ import annotations

from ..module_utils.api import Record, TaskError, describe
from ..module_utils.task import Task, differing, labels, old_values, run

DOCUMENTATION = """
module: cluster
short_description: Create, change or delete a cluster
description:
  - Takes the options of openstack.cloud.coe_cluster, and gives its results.
  - Counts and labels are changed in place, and another template asks the server for an upgrade.
  - An option that is left out is left as it is. A cluster whose last change failed is given that change again.
extends_documentation_fragment: moorage.cloud.connection
options:
  name:
    description: The cluster's name or UUID.
    type: str
    required: true
  cluster_template_id:
    description: The template's name or UUID. Required when the state is present.
    type: str
  master_count:
    description: How many masters. It must be odd.
    type: int
  node_count:
    description: How many default workers. Other node groups do not count.
    type: int
  labels:
    description: A map, or the text C(k:v,k:v). They replace the template's.
    type: raw
  merge_labels:
    description: Lay the labels over the template's instead.
    type: bool
    default: false
  max_batch_size:
    description: How many nodes an upgrade may take out at once.
    type: int
    default: 1
  flavor_id:
    description: The workers' flavor. It cannot be changed.
    type: str
  master_flavor_id:
    description: The masters' flavor. It cannot be changed.
    type: str
  keypair:
    description: The SSH keypair. It cannot be changed.
    type: str
  discovery_url:
    description: Stored with the cluster. It cannot be changed.
    type: str
  is_floating_ip_enabled:
    description: Whether nodes get floating addresses. It cannot be changed.
    type: bool
    aliases: [floating_ip_enabled]
"""
EXAMPLES = """
- moorage.cloud.cluster:
    cloud: moorage
    name: demo
    cluster_template_id: k8s-1.34
    node_count: 2
"""
RETURN = """
cluster:
  description: The cluster, with the fields that openstack.cloud.coe_cluster returns.
  returned: when it exists and the state is present
  type: dict
"""

_FIXED = ("flavor_id", "master_flavor_id", "keypair", "discovery_url", "is_floating_ip_enabled")
_COUNTS = ("master_count", "node_count")
_OPTIONS: dict[str, Record] = {
    **{name: {} for name in ("cluster_template_id", "flavor_id", "master_flavor_id", "discovery_url")},
    **{name: {"type": "int"} for name in _COUNTS},
    "keypair": {"no_log": False},
    "labels": {"type": "raw"},
    "merge_labels": {"type": "bool", "default": False},
    "max_batch_size": {"type": "int", "default": 1},
    "is_floating_ip_enabled": {"type": "bool", "aliases": ["floating_ip_enabled"]},
}


def manage(task: Task) -> None:
    api = task.api
    cluster = api.find_own("clusters", task.options["name"])
    if task.options["state"] == "absent":
        task.delete(cluster, "clusters")
        return
    template = api.send("GET", "clustertemplates", task.options["cluster_template_id"])
    wanted = {"cluster_template_id": template["uuid"], **task.wanted((*_FIXED, *_COUNTS))}
    if task.options["labels"] is not None:
        parent = template["labels"] if task.options["merge_labels"] else None
        # The server reads no labels as the template's.
        wanted["labels"] = labels(task.options["labels"], parent) or template["labels"]
    if cluster and task.waits:
        cluster = api.wait("clusters", cluster["uuid"])

    uuid = _update(task, cluster, wanted) if cluster else _create(task, {"name": task.options["name"], **wanted})
    if uuid:
        cluster = api.wait_complete("clusters", uuid) if task.waits else api.send("GET", "clusters", uuid)
    if cluster:
        task.result["cluster"] = _result(cluster)


def _create(task: Task, body: Record) -> str | None:
    return task.api.send("POST", "clusters", body=body)["uuid"] if task.will_change({}, body) else None


def _update(task: Task, cluster: Record, wanted: Record) -> str | None:
    """The cluster's UUID, if it was changed."""
    api, uuid = task.api, str(cluster["uuid"])
    if cluster["status"] == "CREATE_FAILED" or cluster["status"].startswith("DELETE_"):
        raise TaskError(describe(cluster))
    groups = api.send("GET", "clusters", uuid, "nodegroups")["nodegroups"]
    workers = next(group for group in groups if group["is_default"] and group["role"] != "master")
    actual = {**cluster, "node_count": workers["node_count"]}
    changes = differing(actual, wanted, fixed=(name.removeprefix("is_") for name in _FIXED))
    if cluster["status"].endswith("_FAILED"):
        changes = {**{name: actual[name] for name in _COUNTS}, **changes}
    if not (changes and task.will_change(old_values(actual, changes), dict(changes))):
        return None
    if template := changes.pop("cluster_template_id", None):
        body = {"cluster_template": template, "max_batch_size": task.options["max_batch_size"]}
        api.send("POST", "clusters", uuid, "actions", "upgrade", body=body)
    if changes:
        api.patch("clusters", uuid, fields=changes)
    return uuid


def _result(cluster: Record) -> Record:
    renamed = {f"is_{name}": cluster[name] for name in ("floating_ip_enabled", "master_lb_enabled")}
    return {**cluster, **renamed, "id": cluster["uuid"], "stack_id": cluster.get("stack_id", cluster.get("cluster_id"))}


if __name__ == "__main__":
    run(_OPTIONS, manage, required_if=[("state", "present", ["cluster_template_id"])])
