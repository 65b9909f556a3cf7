"""What each kind of operation does, from first step to last."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from moorage.model.cluster import Cluster
from moorage.model.credentials import STAGES_PER_GENERATION
from moorage.model.observation import KubeView, Observation
from moorage.model.operation import Action, Operation
from moorage.reconcile import delegated, planner, rollout, selection, steps
from moorage.reconcile.rollout import Rollout
from moorage.reconcile.selection import Rolling
from moorage.reconcile.steps import Step, Wait

PAUSED = Wait("someone to resume it")
_CLOSING_WORDS = {
    Action.CREATE: "The cluster is ready",
    Action.RESTART: "The cluster is ready again",
    Action.HEAL: "The dead nodes are replaced",
    Action.UPGRADE: "The upgrade is complete",
    Action.CREATE_NODEGROUP: "The node group is ready",
    Action.DELETE_NODEGROUP: "The node group is deleted",
    Action.ROTATE_CREDENTIAL: "The credential is rotated",
    Action.ROTATE_CA: "The authorities are replaced; get new credentials, as with `moorage env`",
    Action.RENEW_CERTIFICATES: "The certificates are renewed",
    Action.DELETE: "The cluster is deleted",
}


@dataclass(frozen=True, kw_only=True)
class Situation:
    operation: Operation
    cluster: Cluster
    seen: Observation
    kube: KubeView | None
    made: steps.Made
    has_controllers: bool = False
    takes_snapshots: bool = False
    has_manifests: bool = False
    """Whether the operation has add-on manifests to apply."""
    credentials: int = 0
    generations: int = 1
    """Of authorities: 2 until the old ones are destroyed."""

    def once(self, step: steps.Change) -> Iterator[Step]:
        if str(step) not in self.made:
            yield step

    def settle(self, rolling: Rolling | None = None) -> Step:
        how: Any = {"groups": self.operation.nodegroups, "fresh": self.operation.action is Action.CREATE}
        if self.has_controllers:
            return delegated.plan(self.cluster, self.seen, self.kube, made=self.made, rolling=rolling, **how)
        return planner.plan(self.cluster, self.seen, self.kube, rolling=rolling, **how)


def next_step(now: Situation) -> Step:
    if now.operation.paused:
        return _while_paused(now)
    return next((step for step in _agenda(now) if not isinstance(step, steps.Done)), steps.Done())


def is_rollout(operation: Operation) -> bool:
    return operation.action in (Action.ROTATE_CA, Action.RENEW_CERTIFICATES) or "moves" in operation.parameters


def closing_words(now: Situation) -> str:
    operation = now.operation
    words = _CLOSING_WORDS.get(operation.action, "The change is complete")
    if operation.action is Action.ROLLBACK:
        kind = "upgrade" if is_rollout(operation) else "update"
        words = f"Rolled back an {kind} that failed: {operation.parameters.get('cause')}"
    if any(rollout.would_downgrade(now.cluster, now.seen, move) for move in stored_moves(operation.parameters)):
        kept = f"The control plane had finished upgrading, and is never downgraded: it stays at {now.seen.coe_version}"
        return f"{kept}. {'The workers went back' if operation.action is Action.UPGRADE else words}"
    return words


def _agenda(now: Situation) -> Iterator[Step]:
    """Each line may assume that the ones above it are done."""
    operation, cluster = now.operation, now.cluster
    if operation.action is Action.DELETE:
        if now.credentials > 1 and now.seen.exists:
            yield from now.once(steps.RotateCredential())
        yield planner.plan_delete(cluster, now.seen, now.made, group_by_group=not now.has_controllers)
        if now.credentials:
            yield from now.once(steps.RevokeCredentials(keep_newest=False))
        return
    if operation.action is Action.ROTATE_CREDENTIAL:
        yield from now.once(steps.RotateCredential())
    if is_rollout(operation):
        yield from _rolling(now)
    else:
        yield now.settle()
        yield from _unfinished_rollouts(now)
    if now.has_manifests:
        template_id = operation.parameters.get("template", cluster.cluster_template_id)
        yield from now.once(steps.ApplyManifests(template_id, with_the_drivers=operation.action is not Action.CREATE))
    if operation.action is Action.ROTATE_CREDENTIAL and now.credentials > 1:
        yield from now.once(steps.RevokeCredentials(keep_newest=True))
    if operation.action is Action.DELETE_NODEGROUP:
        group = cluster.group(operation.nodegroups[0])
        yield from now.once(steps.DeleteNodeGroup(group))


def _rolling(now: Situation) -> Iterator[Step]:
    operation, cluster, parameters = now.operation, now.cluster, now.operation.parameters
    if operation.action is Action.ROTATE_CA:
        moves = rollout.rotation(cluster, parameters["generation"])
    elif operation.action is Action.RENEW_CERTIFICATES:
        moves = rollout.in_place(cluster, operation.nodegroups)
    else:
        remaining = {group.uuid for group in cluster.nodegroups}
        moves = [move for move in stored_moves(parameters) if move.group in remaining]
        moves = [move for move in moves if not rollout.would_downgrade(cluster, now.seen, move)]
    if operation.action is Action.UPGRADE and moves and not rollout.is_made(moves[0], cluster.group(moves[0].group)):
        if parameters["inspect"]:
            yield from now.once(steps.Inspect())
        if now.takes_snapshots and moves[0].group == cluster.masters.uuid and not parameters["goes_back"]:
            yield from now.once(steps.Snapshot())
    how = {name: parameters[name] for name in ("batch_size", "replace", "force", "goes_back") if name in parameters}
    whole = Rollout(moves=moves, groups=operation.nodegroups, has_controllers=now.has_controllers, **how)
    step = rollout.plan(cluster, now.seen, whole, now.settle)
    reissues = isinstance(step, steps.Retarget) and step.fields.get("key_stage", 0) % STAGES_PER_GENERATION == 2
    # Pods read the authorities once, as they start.
    if reissues and now.seen.has_kubernetes and not (now.kube and now.kube.published_authorities > 1):
        yield Wait("Kubernetes to offer the new authority to pods")
    yield step
    if operation.action is Action.ROTATE_CA and now.generations > 1:
        yield steps.RetireAuthorities()


def _while_paused(now: Situation) -> Step:
    """Nothing more is taken out, cordons are lifted, and machines that stop are started again."""
    if now.has_controllers:
        return PAUSED if now.seen.held else steps.Hold(held=True)
    step = now.settle(Rolling())
    return step if isinstance(step, steps.Change) else PAUSED


def _unfinished_rollouts(now: Situation) -> Iterator[Step]:
    """So that a resize cannot make a half-upgraded group look complete."""
    for group in now.cluster.nodegroups:
        if group.uuid in now.operation.nodegroups and (left := selection.outdated(group, now.seen.machines)):
            yield steps.Fail(
                f"The change is made, but {len(left)} of the nodes of {group.name} are left from an upgrade or a "
                "rotation that did not finish; ask for that again, or go back to the old template"
            )


def stored_moves(parameters: Mapping[str, Any]) -> list[steps.Retarget]:
    return [steps.Retarget(**move) for move in parameters.get("moves", ())]
