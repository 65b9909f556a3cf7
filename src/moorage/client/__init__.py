"""The typed Python client. docs/reference/client.md is its manual.

with Client.from_environment() as client:
    cluster = client.clusters.create("demo", template="k8s-1.34", node_count=2)
    print(client.clusters.kubeconfig(cluster.uuid))
"""

from moorage.client.client import Client, log_in
from moorage.client.errors import ApiError, OperationFailedError, WaitTimeoutError
from moorage.client.hosts import Login
from moorage.client.records import (
    AddedUser,
    Addons,
    AuditEntry,
    Cluster,
    Due,
    Event,
    Federation,
    Host,
    HostKey,
    MemberPlan,
    Node,
    NodeGroup,
    Operation,
    Pool,
    Quota,
    Schedule,
    Service,
    Snapshot,
    Stats,
    Template,
    Token,
    UpgradePlan,
    User,
)
from moorage.model.errors import MoorageError, UnreachableError

__all__ = [
    "AddedUser",
    "Addons",
    "ApiError",
    "AuditEntry",
    "Client",
    "Cluster",
    "Due",
    "Event",
    "Federation",
    "Host",
    "HostKey",
    "Login",
    "MemberPlan",
    "MoorageError",
    "Node",
    "NodeGroup",
    "Operation",
    "OperationFailedError",
    "Pool",
    "Quota",
    "Schedule",
    "Service",
    "Snapshot",
    "Stats",
    "Template",
    "Token",
    "UnreachableError",
    "UpgradePlan",
    "User",
    "WaitTimeoutError",
    "log_in",
]
