from moorage.operations.engine.cluster_kind import ClusterKind


class Restart(ClusterKind):
    """It is about no node group, so it only starts the machines that have stopped."""

    action = "restart"
    timeout_minutes = 10
    success_message = "The cluster is ready again"
