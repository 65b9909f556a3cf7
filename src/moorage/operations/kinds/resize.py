from moorage.operations.engine.cluster_kind import ClusterKind


class Resize(ClusterKind):
    action = "resize"
    edits_spec = True
