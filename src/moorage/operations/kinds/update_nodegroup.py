from moorage.operations.engine.cluster_kind import ClusterKind


class UpdateNodeGroup(ClusterKind):
    action = "update-nodegroup"
    edits_spec = True
