"""Upgrading a cluster, and showing what an upgrade would do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce
from typing import NamedTuple

from moorage.drivers.contract import Target
from moorage.model import changes, limits
from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, InvalidError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.operation import Operation, State
from moorage.model.schedule import DeferredUpgrade, Due
from moorage.model.template import Template
from moorage.operations import preflight
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import kind_of
from moorage.operations.kinds.rollback import Rollback
from moorage.operations.kinds.template_rollout_kind import TemplateRollout
from moorage.operations.kinds.upgrade import Upgrade
from moorage.reconcile import rollout, selection, upgrade
from moorage.reconcile.steps import Retarget
from moorage.reconcile.upgrade import Report, UpgradeRequest
from moorage.services import addons, admission
from moorage.services.context import Context
from moorage.store.database import Transaction


@dataclass(frozen=True)
class Prepared:
    template: Template
    report: Report
    kind: Upgrade


class Stopped(NamedTuple):
    operation: Operation
    kind: Upgrade


def plan_upgrade(context: Context, caller: Caller, reference: str, request: UpgradeRequest) -> Report:
    return prepare(context, caller, _find(context, caller, reference), request).report


def upgrade_cluster(
    context: Context, caller: Caller, reference: str, request: UpgradeRequest, *, as_in_magnum: bool = False
) -> Operation:
    """A request for the upgrade that is under way joins it.

    To Magnum the default workers stand for the whole cluster, and Horizon names them in every upgrade.
    """
    cluster = _find(context, caller, reference)
    with context.database.read() as tx:
        template = context.find_usable_template(tx, caller, request.cluster_template)
        if as_in_magnum and upgrade.needs_masters_first(cluster, template, request.nodegroup):
            request = replace(request, nodegroup=None)
        if same := _under_way(tx, cluster, template, request):
            return same
    prepared = prepare(context, caller, cluster, request)
    if prepared.report.obstacles and not request.force:
        raise InvalidError(preflight.refusal(prepared.report))
    with context.database.write(cluster.uuid) as tx:
        current = context.find_again(tx, cluster)
        changes.check_changeable(current)
        if same := _under_way(tx, current, template, request):
            return same
        is_same = upgrade.starting_point(current) == prepared.kind.starting_point
        if not is_same or tx.templates.find(template.uuid) != [prepared.template]:
            raise ConflictError(f"The cluster {cluster.name}, or the template, has just been changed; ask again")
        kind = prepared.kind.replacing(inspect=prepared.kind.inspect or current.status.busy)
        summary = f"Accepted an upgrade to {template.name}"
        operation = transitions.submit(context, tx, current, caller.user_id, kind.request(summary, request.timeout))
        for warning in (*prepared.report.obstacles, *prepared.report.warnings):
            tx.operations.add_event(operation.uuid, f"Warning: {warning}")
        return operation


def defer_upgrade(context: Context, caller: Caller, reference: str, request: UpgradeRequest) -> Due:
    """Stores it for the maintenance window, replacing any that waits. The pre-flight runs now, and again then."""
    cluster, now = _find(context, caller, reference), datetime.now(UTC)
    prepared = prepare(context, caller, cluster, request)
    if prepared.report.obstacles and not request.force:
        raise InvalidError(preflight.refusal(prepared.report))
    with context.database.write(cluster.uuid) as tx:
        changes.check_changeable(context.find_again(tx, cluster))
        if not (schedule := tx.schedules.get(cluster.uuid)).maintenance_window:
            raise InvalidError(
                f"The cluster {cluster.name} has no maintenance window; "
                f"set one with: moorage cluster schedule {cluster.name} --window 'Sat 02:00-06:00'"
            )
        deferred = DeferredUpgrade(
            cluster_id=cluster.uuid,
            user_id=caller.user_id,
            template_name=prepared.template.name,
            parameters=prepared.kind.model_dump(mode="json"),
            timeout_minutes=request.timeout,
            created_at=now,
        )
        tx.schedules.set_upgrade(cluster.uuid, deferred)
    return Due(schedule.window_opens(now), cluster.uuid, cluster.name, "upgrade", f"To {deferred.template_name}")


def withdraw_upgrade(context: Context, caller: Caller, reference: str) -> None:
    cluster = _find(context, caller, reference)
    with context.database.write(cluster.uuid) as tx:
        if not tx.schedules.upgrade_of(cluster.uuid):
            raise NotFoundError(f"No upgrade of {cluster.name} is waiting for its maintenance window")
        tx.schedules.set_upgrade(cluster.uuid, None)


def prepare(context: Context, caller: Caller, cluster: Cluster, request: UpgradeRequest) -> Prepared:
    """The pre-flight. It raises for what no force can allow."""
    driver = context.driver_for(caller, cluster.driver)
    with context.database.read() as tx:
        template = context.find_usable_template(tx, caller, request.cluster_template)
        changes.check_changeable(cluster := context.find_again(tx, cluster))
        target = replace(context.target(tx, cluster), batch_size=request.max_batch_size)
        failed = stopped.kind if (stopped := stopped_upgrade(tx, cluster)) else None
        with_addons = {uuid for uuid in (template.uuid, cluster.cluster_template_id) if tx.templates.has_addons(uuid)}
    driver.check_upgrade(target)
    # After several tries, the way back still leads to where the first began.
    origins = failed.origins if failed else sorted({item.template_id for item in cluster.nodegroups})
    is_retry = bool(failed and failed.template == template.uuid and not failed.goes_back)
    goes_back = failed is not None and template.uuid in origins and not is_retry
    moves = upgrade.moves(cluster, target.templates, template, request.nodegroup)[:: -1 if goes_back else 1]
    checks_later = cluster.status.busy or not context.replica.can_reach(cluster.host)
    report, left_broken = preflight.check(
        context,
        target,
        moves,
        template,
        goes_back=goes_back,
        follows_failure=failed is not None,
        only_versions=checks_later,
    )
    if is_retry and rollout.is_applied(moves[0], cluster.group(moves[0].group)):
        report = replace(report, steps=list(_steps_left(context, target, moves)))
    upgraded = reduce(rollout.retargeted, moves, cluster)
    templates = {**target.templates, template.uuid: template}
    context.check_cluster(caller, afterwards := replace(target, cluster=upgraded, templates=templates))

    is_whole, has_own = request.nodegroup is None, driver.addon_manifest(target) is not None
    if is_whole:
        report = replace(report, steps=[*report.steps, *addons.left_behind(context, target, afterwards)])
    if is_whole and template.uuid in with_addons:
        report = replace(report, steps=[*report.steps, f"Apply the add-ons of {template.name}"])
    way_back = Rollback(
        template=cluster.cluster_template_id,
        templates=[template.uuid, *origins],
        moves=upgrade.undoing(cluster, moves),
        batch_size=request.max_batch_size,
        force=request.force,
        goes_back=True,
        manifests=is_whole and cluster.cluster_template_id in with_addons,
    )
    kind = Upgrade(
        template=template.uuid,
        templates=way_back.templates,
        moves=moves,
        batch_size=request.max_batch_size,
        force=request.force,
        goes_back=goes_back,
        manifests=is_whole and (has_own or template.uuid in with_addons),
        nodegroup=request.nodegroup and moves[0].group,
        origins=origins,
        starting_point=upgrade.starting_point(cluster),
        replace=left_broken,
        follows_failure=failed is not None,
        inspect=checks_later,
        way_back=way_back if request.rollback else None,
    )
    return Prepared(template, report, kind)


def _steps_left(context: Context, target: Target, moves: Sequence[Retarget]) -> Iterator[str]:
    """Of an upgrade that has begun: its snapshot is taken, and a batch's new nodes may be there already."""
    cluster, observed = target.cluster, context.observe(target)
    for move in moves:
        group, old = cluster.group(move.group), upgrade.replaced(cluster, observed, move)
        has_begun = rollout.is_applied(move, group)
        surplus = len(selection.members_of(group, observed.machines)) - group.node_count
        succeeded = old[: max(surplus, 0)] if has_begun else []
        if succeeded:
            yield f"{group.name}: remove {', '.join(machine.name for machine in succeeded)}"
        if len(old) > len(succeeded) or not has_begun:
            rest = replace(observed, machines=tuple(item for item in observed.machines if item not in succeeded))
            yield from upgrade.outline(cluster, rest, [move], target.batch_size)


def _find(context: Context, caller: Caller, reference: str) -> Cluster:
    cluster = admission.find(context, caller, reference, "cluster:upgrade", "cluster:upgrade_all_projects")
    context.driver_for(caller, cluster.driver)
    return cluster


def _under_way(tx: Transaction, cluster: Cluster, template: Template, request: UpgradeRequest) -> Operation | None:
    """Two upgrades do not queue: the second could only be checked once the first has ended."""
    for operation in tx.operations.unfinished(cluster.uuid):
        if isinstance(kind := kind_of(operation), TemplateRollout) and kind.moves and not operation.superseded:
            asked = template.uuid, request.nodegroup and cluster.group(request.nodegroup).uuid
            is_same = isinstance(kind, Upgrade) and (kind.template, kind.nodegroup) == asked
            if is_same and not operation.cancel_requested:
                return operation
            raise ConflictError(
                f"The cluster {cluster.name} has another {operation.action} under way; wait for the operation "
                f"{operation.uuid}, or cancel it"
            )
    return None


def stopped_upgrade(tx: Transaction, cluster: Cluster) -> Stopped | None:
    """The last upgrade, if it has failed or been cancelled, and the cluster is still as that left it."""
    for operation in tx.operations.newest(cluster.uuid, limits.HISTORY) if cluster.status.failed else ():
        if not operation.withdrawn and isinstance(kind := kind_of(operation), Upgrade):
            return None if operation.state is State.SUCCEEDED else Stopped(operation, kind)
    return None
