from collections.abc import Iterator
from functools import partial

from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES
from moorage.model.operation import Operation, State
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.kind import kind_of
from moorage.operations.engine.run import Action, Run
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class LoadImage(ClusterKind):
    action = "load-image"
    statuses = None
    timeout_minutes = DEFAULT_TIMEOUT_MINUTES
    observes_machines = False

    upload: str
    """A file's name in the folder of uploads."""
    images: str

    def steps(self, state: ClusterState) -> Iterator[Step]:
        return state.completed.once(Load(self.upload, self.images))

    def closing_message(self, state: ClusterState) -> str:
        return f"Loaded {self.images}"

    def finalize(self, deps: Dependencies, tx: Transaction, operation: Operation, state: State) -> None:
        tx.after_commit.append(partial((deps.uploads / self.upload).unlink, missing_ok=True))


class Load(Action):
    message = "Loading {images}"
    upload: str
    images: str

    def execute(self, run: Run) -> None:
        run.driver.load_image(run.target, run.deps.uploads / self.upload)


def sweep_uploads(deps: Dependencies) -> None:
    """Removes the uploads that a killed server left behind. Call it before any request is served."""
    with deps.database.read() as tx:
        needed = {kind.upload for kind in map(kind_of, tx.operations.unfinished()) if isinstance(kind, LoadImage)}
    for path in deps.uploads.glob("*"):
        if path.name not in needed:
            path.unlink(missing_ok=True)
