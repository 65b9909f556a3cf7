from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError
from moorage.model.operation import Operation
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import kind_of
from moorage.operations.engine.run import Action, Run
from moorage.operations.health_check import check_health
from moorage.operations.kinds.federation_kind import FederationKind, FederationState
from moorage.operations.kinds.template_rollout_kind import TemplateRollout
from moorage.operations.kinds.upgrade import Upgrade
from moorage.reconcile import upgrade, waves
from moorage.reconcile.steps import Fail, Step, Wait
from moorage.reconcile.upgrade import UpgradeRequest
from moorage.reconcile.waves import Member, Order
from moorage.store.database import Transaction


class UpgradeFederation(FederationKind):
    action = "upgrade-federation"
    success_message = "Every member is upgraded"

    upgrades: Mapping[str, Upgrade]
    """By each member's UUID, as its pre-flight check left it."""
    request: UpgradeRequest
    order: Order
    soak_seconds: int
    gates_passed: Sequence[int] = ()

    def observe(self, run: Run) -> FederationState:
        state = super().observe(run)
        verb, upgraded = waves.next_step(state.members, self.gates_passed)
        return replace(state, gate=self._gate(run, upgraded)) if verb == "gate" and not state.paused else state

    def passed_gates(self) -> Collection[int]:
        return self.gates_passed

    def uses_template(self, uuid: str) -> bool:
        return any(item.uses_template(uuid) for item in self.upgrades.values())

    def start_member(self, deps: Dependencies, tx: Transaction, operation: Operation, cluster: Cluster) -> Operation:
        prepared, unfinished = self.upgrades[cluster.uuid], map(kind_of, tx.operations.unfinished(cluster.uuid))
        is_upgrading = any(isinstance(kind, TemplateRollout) and kind.is_rollout for kind in unfinished)
        if is_upgrading or upgrade.starting_point(cluster) != prepared.starting_point:
            raise MoorageError("Its templates or node groups have changed since the pre-flight")
        summary = f"Accepted an upgrade with the federation {operation.cluster_name}"
        request = prepared.replacing(inspect=True, in_window=self.in_window).request(summary, self.request.timeout)
        return transitions.submit(deps, tx, cluster, operation.user_id, request)

    def _gate(self, run: Run, upgraded: Sequence[Member]) -> Step:
        """All that were upgraded must be healthy from the end of their wave until the soak is over."""
        with run.deps.database.read() as tx:
            targets = run.deps.targets(tx, list(filter(None, (tx.clusters.get(item.cluster_id) for item in upgraded))))
            children = filter(None, (tx.operations.get(item.operation_id or "") for item in upgraded))
            ended_at = max((item.finished_at or item.created_at for item in children), default=run.operation.created_at)
        for target in targets:
            if (cluster := check_health(run.deps, target).cluster).health_status != "HEALTHY":
                reasons = cluster.health_status_reason.items()
                causes = ", ".join(f"{key}: {value}" for key, value in reasons if value not in ("ok", "True"))
                return Fail(
                    f"{cluster.name} is {cluster.health_status} after its upgrade ({causes}), so no more follow"
                )
        if datetime.now(UTC) < ended_at + timedelta(seconds=self.soak_seconds):
            return Wait(f"{waves.names(upgraded)} to stay healthy for {self.soak_seconds} s", timed=False)
        return PassGates((*self.gates_passed, max(member.wave for member in upgraded)))


class PassGates(Action):
    waves: tuple[int, ...]

    def execute(self, run: Run) -> None:
        run.refresh()
        run.save(kind_of(run.operation).replacing(gates_passed=self.waves))
