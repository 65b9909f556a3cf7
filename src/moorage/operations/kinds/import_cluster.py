from collections.abc import Iterator

from moorage.operations.engine.kind import Kind
from moorage.reconcile.steps import Step


class Import(Kind):
    """The first entry in an imported cluster's history. It is stored as ended, and never runs."""

    action = "import"
    statuses = None

    def steps(self, state: None) -> Iterator[Step]:
        return iter(())
