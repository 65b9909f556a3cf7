"""The endpoint under /ansible, for the module openstack.cloud.coe_cluster.

That module waits for the statuses `active` and `error`, which Magnum never gives, and it cannot be told from
other callers. So it gets the same routes under a prefix of its own, with the cluster records that it expects.
"""

from typing import Any

from moorage.model.overview import ClusterOverview

PREFIX = "ansible/"


def strip_prefix(path: str) -> tuple[str, bool]:
    if f"{path}/".startswith(f"/{PREFIX}"):
        return path[len(PREFIX) :], True
    return path, False


def overrides(cluster: ClusterOverview) -> dict[str, Any]:
    return {
        "status": "active" if cluster.status.settled else "error" if cluster.status.failed else cluster.status,
        # openstacksdk looks for status_reason under this name.
        "reason": cluster.status_reason,
        # The module finds its cluster again by comparing this with what it sent, which may be a name.
        "cluster_template_id": cluster.template_as_sent,
    }
