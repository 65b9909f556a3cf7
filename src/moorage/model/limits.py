"""Bounds on what one caller can ask for, set well above real use. docs/guides/production.md lists them."""

from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError

BODY_BYTES = 1024 * 1024
MANIFEST_BODY_BYTES = 64 * 1024 * 1024
NESTING = 32
LABELS = 500
NODES = 5000
NODE_GROUPS = 100
FEDERATION_MEMBERS = 500
QUEUED_PER_CLUSTER = 100
QUEUED_PER_PROJECT = 1000
CHANGES_AT_ONCE_PER_PROJECT = 16
EVENTS_PER_OPERATION = 20_000
STEPS_AT_ONCE = 256
STEPS_AT_ONCE_PER_PROJECT = 128
HISTORY = 1000
"""How many of a cluster's operations are searched for an earlier failure."""


def check_size(cluster: Cluster) -> None:
    if (nodes := cluster.master_count + cluster.node_count) > NODES:
        raise InvalidError(f"A cluster has at most {NODES:,} nodes, not {nodes:,}")
    if len(cluster.nodegroups) > NODE_GROUPS:
        raise InvalidError(f"A cluster has at most {NODE_GROUPS} node groups; delete one first")
    if max(len(item.labels) for item in cluster.nodegroups) > LABELS or len(cluster.labels) > LABELS:
        raise InvalidError(f"A cluster or a node group has at most {LABELS} labels, its parent's included")
