from collections.abc import Iterator

from moorage.model.cluster import Cluster
from moorage.model.credentials import STAGES_PER_GENERATION
from moorage.model.operation import Operation
from moorage.model.snapshot import Cause
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.engine.run import Action, Run
from moorage.operations.kinds import snapshot
from moorage.operations.kinds.rollout_kind import Rollout
from moorage.reconcile.steps import Retarget, Step, Wait
from moorage.store.database import Transaction

# Whether it is the masters' turn, and their next stage. Masters must trust the new CA before a worker shows it, and
# pods must have been restarted with both before the API does. The old CA's certificates are refused last of all.
_ORDER = ((True, 1), (False, 2), (True, 2), (False, 3), (True, 3))
_STAGES = {1: "trust the new CAs too", 2: "have the new CAs' certificates", 3: "trust no other"}


class RotateCA(Rollout):
    action = "rotate-ca"
    success_message = "The CAs are replaced; get new credentials, as with `moorage env`"
    reads_keys = True

    generation: int
    is_first_try: bool = False
    """Its request made that generation's CAs."""

    def rollout_steps(self, state: ClusterState) -> Iterator[Step]:
        if state.cluster.masters.key_stage == (self.generation - 1) * STAGES_PER_GENERATION:
            yield from snapshot.before_change(state, Cause.ROTATION)
        step = self.roll(state, self._moves(state.cluster))
        reissues = isinstance(step, Retarget) and step.fields["key_stage"] % STAGES_PER_GENERATION == 2
        # Pods read the CAs once, as they start.
        if reissues and state.observed.has_kubernetes and not (state.kube and state.kube.published_cas > 1):
            yield Wait("Kubernetes to offer the new CA to pods")
        yield step
        if state.keyring and min(state.keyring.generations) < self.generation:
            yield RetireCAs(before=self.generation)

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        if self.is_first_try:
            tx.keys.forget_generation(operation.cluster_id, self.generation)
        return True

    def _moves(self, cluster: Cluster) -> list[Retarget]:
        base = (self.generation - 1) * STAGES_PER_GENERATION
        return [
            Retarget(group.uuid, {"key_stage": base + stage}, {}, {}, f"Making {group.name} {_STAGES[stage]}")
            for masters, stage in _ORDER
            for group in ((cluster.masters,) if masters else cluster.workers)
        ]


class RetireCAs(Action):
    message = "Destroying the old CAs' keys"
    before: int

    def execute(self, run: Run) -> None:
        with run.transaction() as tx:
            tx.keys.retire_cas(run.operation.cluster_id, before=self.before)
