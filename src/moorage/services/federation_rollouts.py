"""One manifest, or one upgrade, over a federation's members."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from moorage.charts import plan
from moorage.charts.package import Charts, Package
from moorage.model import changes, limits
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.federation import FederationView
from moorage.model.identity import Caller
from moorage.model.operation import Operation, State
from moorage.operations.engine.kind import kind_of
from moorage.operations.kinds.apply_federation import ApplyFederation
from moorage.operations.kinds.federation_kind import FederationKind
from moorage.operations.kinds.upgrade import Upgrade
from moorage.operations.kinds.upgrade_federation import UpgradeFederation
from moorage.reconcile import waves
from moorage.reconcile.upgrade import Report, UpgradeRequest
from moorage.reconcile.waves import Member, Order
from moorage.services import federations, upgrades
from moorage.services.context import Context
from moorage.store.database import Transaction

_AT_ONCE = 4


@dataclass(frozen=True, kw_only=True)
class ManifestRequest:
    manifest: str
    charts: Charts
    settings: Sequence[str]
    overrides: Mapping[str, Sequence[str]]
    """By a member's name or UUID, `--set` overrides for it alone."""


class MemberPlan(NamedTuple):
    member: Member
    changes: Sequence[plan.Change] = ()
    report: Report | None = None
    error: str | None = None

    def problems(self, *, force: bool) -> Sequence[str]:
        return [self.error] if self.error else self.report.obstacles if self.report and not force else ()


def plan_apply(
    context: Context, caller: Caller, reference: str, request: ManifestRequest, order: Order
) -> list[MemberPlan]:
    found, members = _in_waves(context, caller, reference, order, "cluster:change_releases")
    stored = _stored(found, request)

    def plan_one(member: Member) -> MemberPlan:
        manifest = Package.unpack(context.charts.for_member(stored, member.cluster_id)[1]).manifest()
        target = context.read_target(federations.member(found, member.cluster_id))
        try:
            return MemberPlan(member, context.charts.run(target, lambda work: plan.plan(work, manifest, cleanup=False)))
        except MoorageError as error:
            return MemberPlan(member, error=str(error))

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(plan_one, members))


def apply(context: Context, caller: Caller, reference: str, request: ManifestRequest, order: Order) -> Operation:
    found, members = _in_waves(context, caller, reference, order, "cluster:change_releases")
    stored = _stored(found, request)
    kind = ApplyFederation(members=members, in_window=order.in_window or None)
    return _submit(context, caller, found, kind, f"the manifest {stored['name']}", stored)


def plan_upgrade(
    context: Context, caller: Caller, reference: str, request: UpgradeRequest, order: Order
) -> list[MemberPlan]:
    found, members = _in_waves(context, caller, reference, order, "cluster:upgrade")
    return [item for item, _ in _preflight(context, caller, found, members, request)]


def upgrade(
    context: Context, caller: Caller, reference: str, request: UpgradeRequest, order: Order, soak_seconds: int
) -> Operation:
    """Members that are already upgraded take their turn too, and have nothing to do."""
    found, members = _in_waves(context, caller, reference, order, "cluster:upgrade")
    checked = _preflight(context, caller, found, members, request)
    problems = [f"{item.member.name}: {text}" for item, _ in checked for text in item.problems(force=request.force)]
    if problems:
        raise InvalidError(f"No member was touched. {'. '.join(problems)}")
    prepared = {item.member.cluster_id: kind for item, kind in checked if kind}
    kind = UpgradeFederation(
        members=members,
        upgrades=prepared,
        request=request,
        order=order,
        soak_seconds=soak_seconds,
        in_window=order.in_window or None,
    )
    with context.database.read() as tx:
        template = context.find_usable_template(tx, caller, request.cluster_template)
    return _submit(context, caller, found, kind, f"an upgrade to {template.name}")


def resume(context: Context, caller: Caller, reference: str) -> Operation:
    """Carries the last rollout on from where it stopped. Members that it has finished are left alone."""
    found, _ = _in_waves(context, caller, reference, Order(), "cluster:change_releases")
    with context.database.read() as tx:
        last = stopped_rollout(tx, found.federation.uuid)
        payload = last and tx.operations.payload(last.uuid, context.sealer)
    if last is None:
        raise InvalidError(f"The federation {found.federation.name} has no rollout that has failed or been cancelled")
    kind = kind_of(last)
    assert isinstance(kind, FederationKind)
    if isinstance(kind, UpgradeFederation):
        return upgrade(context, caller, reference, kind.request, kind.order, kind.soak_seconds)
    if isinstance(kind, ApplyFederation) and not payload:
        raise InvalidError("The manifest of that apply is no longer kept; apply it again")
    members = [
        item if item.state == "succeeded" else replace(item, state="pending", operation_id=None)
        for item in kind.members
    ]
    if payload:
        known, last_wave = {member.cluster_id for member in members}, max(member.wave for member in members)
        members += [
            Member(cluster_id=m.uuid, name=m.name, wave=last_wave + 1) for m in found.members if m.uuid not in known
        ]
    stored = json.loads(payload) if payload else None
    rest = kind.replacing(members=members, edits=[])
    return _submit(context, caller, found, rest, f"the rest of the operation {last.uuid}", stored)


def stopped_rollout(tx: Transaction, federation_id: str) -> Operation | None:
    """The last rollout, if it has failed or been cancelled."""
    last = next(filter(_has_started_members, tx.operations.newest(federation_id, limits.HISTORY)), None)
    return last if last and last.state in (State.FAILED, State.CANCELLED) else None


def _has_started_members(operation: Operation) -> bool:
    """A change of the federation that was withdrawn has left nothing to resume."""
    kind = kind_of(operation)
    if not isinstance(kind, FederationKind) or (operation.withdrawn and kind.edits):
        return False
    return any(member.state != "skipped" for member in kind.members)


def _in_waves(
    context: Context, caller: Caller, reference: str, order: Order, rule: str
) -> tuple[FederationView, list[Member]]:
    with context.database.read() as tx:
        found = federations.view(tx, federations.changeable(context, tx, caller, reference))
    for cluster in found.members:
        context.policy.require(caller, rule, cluster)
        context.driver_for(caller, cluster.driver)
    canary = federations.member(found, order.canary) if order.canary else None
    return found, waves.in_waves(found.members, order.members_at_once, canary)


def _stored(found: FederationView, request: ManifestRequest) -> dict[str, Any]:
    """Every member's overrides are checked now, so that none fails halfway for a typing mistake."""
    package = Package.of(request.manifest, request.charts, request.settings)
    overrides: dict[str, list[str]] = {}
    for reference, settings in request.overrides.items():
        settings_so_far = overrides.setdefault(federations.member(found, reference).uuid, [])
        settings_so_far += settings
        try:
            replace(package.with_settings(settings_so_far), charts={}).manifest()
        except InvalidError as error:
            raise InvalidError(f"With the overrides of {reference}: {error}") from None
    return {"name": package.manifest().name, "package": package.pack(), "overrides": overrides}


def _preflight(
    context: Context, caller: Caller, found: FederationView, members: Sequence[Member], request: UpgradeRequest
) -> list[tuple[MemberPlan, Upgrade | None]]:
    with context.database.read() as tx:
        template = context.find_usable_template(tx, caller, request.cluster_template)
    request = replace(request, cluster_template=template.uuid)

    def check(member: Member) -> tuple[MemberPlan, Upgrade | None]:
        try:
            prepared = upgrades.prepare(context, caller, federations.member(found, member.cluster_id), request)
        except MoorageError as error:
            return MemberPlan(member, error=str(error)), None
        return MemberPlan(member, report=prepared.report), prepared.kind

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(check, members))


def _submit(
    context: Context, caller: Caller, found: FederationView, kind: FederationKind, what: str, stored: object = None
) -> Operation:
    def check(cluster: Cluster) -> None:
        changes.check_changeable(cluster)
        federations.check_reachable(context, cluster)

    pending = {member.cluster_id for member in kind.members if member.state == "pending"}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(check, [cluster for cluster in found.members if cluster.uuid in pending]))
    with context.database.write() as tx:
        federation = federations.changeable(context, tx, caller, found.federation.uuid)
        operation = kind.submit(context, tx, federation, caller.user_id, f"Accepted {what}")
        if stored:
            tx.operations.drop_spent_payloads(federation.uuid)
            tx.operations.add_payload(operation.uuid, json.dumps(stored), context.sealer)
        return operation
