"""What the kinds of operation on a cluster share: how they observe it, converge it, and clean up."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import ClassVar

from moorage.drivers.contract import Capability
from moorage.kube.cluster_cache import ClusterCache
from moorage.kube.connection import Access
from moorage.model import changes, edits
from moorage.model.cluster import Cluster
from moorage.model.credentials import Authority, Keyring
from moorage.model.observation import KubeView, Observation
from moorage.model.operation import Operation
from moorage.operations import autoscaling
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Kind, kind_of
from moorage.operations.engine.run import Run
from moorage.reconcile import delegated, planner, selection, steps
from moorage.reconcile.selection import RollingUpdate
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction

_LONGEST_POLL_SECONDS = 2
_CACHE_SYNC_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class ClusterState:
    cluster: Cluster
    groups: Collection[str]
    """The UUIDs of those that the operation brings to their spec."""
    observed: Observation
    kube: KubeView | None
    completed: steps.Completed
    capabilities: frozenset[Capability] = frozenset()
    paused: bool = False
    window_opens: str | None = None
    """When, in words, if the operation keeps to the maintenance window and that is closed."""
    keyring: Keyring | None = None
    """For a kind that `reads_keys`."""

    @property
    def has_controllers(self) -> bool:
        return Capability.CONTROLLERS in self.capabilities

    def converge(self, rolling: RollingUpdate | None = None, *, is_new: bool = False) -> Step:
        """The next step towards a usable cluster whose groups match their spec."""
        plan = partial(delegated.plan, completed=self.completed) if self.has_controllers else planner.plan
        return plan(self.cluster, self.observed, self.kube, groups=self.groups, is_new=is_new, rolling=rolling)

    def optional_addons(self) -> Iterator[Step]:
        return planner.optional_addons(self.observed, self.kube)

    def autoscaler(self) -> Iterator[Step]:
        """For a change of a node group, which may be the first to want one, or the last."""
        changes = (step for step in self.optional_addons() if isinstance(step, steps.SetAddon))
        return (step for step in changes if step.name == autoscaling.NAME)


class ClusterKind(Kind):
    """By itself, it brings the operation's node groups to their spec."""

    observes_machines: ClassVar[bool] = True
    observes_kubernetes: ClassVar[bool] = True
    reads_keys: ClassVar[bool] = False

    def steps(self, state: ClusterState) -> Iterator[Step]:
        yield state.converge()
        # A resize must not make a half-upgraded group look complete.
        for group in state.cluster.nodegroups:
            if group.uuid in state.groups and (left := selection.outdated(group, state.observed.machines)):
                yield steps.Fail(
                    f"The change is made, but {len(left)} of the nodes of {group.name} are left from an upgrade or a "
                    "rotation that did not finish; ask for that again, or go back to the old template"
                )

    def prepare(self, run: Run) -> ClusterState:
        """Sets the run's target. The state has nothing observed yet."""
        assert run.stored
        cluster = run.stored.cluster
        if queued := [edit for item in run.queued for edit in kind_of(item).edits or ()]:
            cluster = edits.held_back(run.with_observation(cluster), queued, is_rollout=self.is_rollout)
        cluster = self.desired(cluster)
        run.target = replace(run.stored, cluster=cluster, progress=run.progress, batch_size=self.nodes_at_once())
        return ClusterState(
            cluster=cluster,
            groups=run.operation.nodegroups,
            observed=Observation(exists=True),
            kube=None,
            completed=run.completed,
            capabilities=run.driver.capabilities,
            paused=run.operation.paused,
            keyring=run.target.keyring() if self.reads_keys else None,
        )

    def observe(self, run: Run) -> ClusterState:
        state = self.prepare(run)
        if not self.observes_machines:
            return state
        run.subscribe("driver", lambda: run.driver.on_change(state.cluster, run.wake))
        observed, kube = run.driver.observe(run.target), None
        if observed.has_kubernetes and autoscaling.is_wanted(run.deps, run.target):
            observed = replace(observed, optional_addons=observed.optional_addons | {autoscaling.NAME})
        if self.observes_kubernetes:
            kube = self._kube_view(run, observed)
            run.observation = observed, kube
            if run.queued:  # What is held back depends on the nodes, and the stored ones are a step behind.
                state = self.prepare(run)
        return replace(state, observed=observed, kube=kube)

    def desired(self, cluster: Cluster) -> Cluster:
        """What it converges to."""
        return cluster

    def nodes_at_once(self) -> int:
        return 1

    def cleanup_steps(self, run: Run) -> Iterator[Step]:
        """Every node takes pods again."""
        if not (self.observes_machines and self.observes_kubernetes) or self.prepare(run).has_controllers:
            return
        state = self.observe(run)
        if not state.kube:
            return
        if not state.kube.api_error:
            yield from planner.uncordon_all(state.cluster, state.observed, state.kube, state.groups)
        elif run.cordoned:
            names = ", ".join(sorted(run.cordoned))
            yield steps.Fail(f"{names} may still be cordoned, as the Kubernetes API fails ({state.kube.api_error})")

    def poll_seconds(self, run: Run) -> float:
        return min(run.driver.observe_every_seconds, _LONGEST_POLL_SECONDS)

    def fingerprint(self, state: ClusterState) -> object:
        return {(machine.name, machine.running) for machine in state.observed.machines}

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        if self.edits_spec and self.edits is None:  # The first release did not store them.
            return False
        if self.edits and (cluster := tx.clusters.get(operation.cluster_id)):
            before = edits.reverted(cluster, transitions.rebase_later(tx, operation, self.edits))
            changes.check_consistent(before)
            tx.clusters.save(cluster, before)
        return True

    def _kube_view(self, run: Run, observed: Observation) -> KubeView | None:
        if not (observed.has_kubernetes and observed.api_address and (observed.infrastructure_ready or run.kube)):
            return None
        keys, today = run.target.keys, datetime.now(UTC).date()
        identity = (observed.api_address, keys.authorities[Authority.KUBERNETES], keys.trusted, today)
        if run.kube is None or identity != run.kube_identity:
            if run.kube:
                run.kube.close()
            run.kube = ClusterCache(Access.to(run.target, observed.api_address), run.wake)
            run.kube_identity = identity
            if run.target.cluster.api_address and any(machine.running for machine in observed.machines):
                run.kube.wait_for_sync(_CACHE_SYNC_SECONDS)
        view = run.kube.view()
        if not view.api_error:
            run.cordoned = {name for name, node in view.nodes.items() if node.leaving}
        return view
