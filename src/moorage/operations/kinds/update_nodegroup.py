from moorage.operations.kinds.reshaping_kind import Reshaping


class UpdateNodeGroup(Reshaping):
    action = "update-nodegroup"
    edits_spec = True
