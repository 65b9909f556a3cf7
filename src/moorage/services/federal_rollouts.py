"""One manifest, or one upgrade, over a federation's members. It is imported on first use, as it loads charts."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from moorage.charts import plan
from moorage.charts.package import Charts, Package
from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.federation import FederationView
from moorage.model.identity import Caller
from moorage.model.operation import Action, Operation, State
from moorage.operations import intake
from moorage.reconcile import waves
from moorage.reconcile.upgrade import Report, UpgradeRequest
from moorage.reconcile.waves import Turn
from moorage.services import federations, upgrades
from moorage.services.context import Context

_AT_ONCE = 4


@dataclass(frozen=True, kw_only=True)
class Order:
    canary: str | None = None
    members_at_once: int = 1


@dataclass(frozen=True, kw_only=True)
class Shipment:
    manifest: str
    charts: Charts
    settings: Sequence[str]
    overrides: Mapping[str, Sequence[str]]
    """By a member's name or UUID, `--set` overrides for it alone."""


class MemberPlan(NamedTuple):
    turn: Turn
    changes: Sequence[plan.Change] = ()
    report: Report | None = None
    error: str | None = None


def plan_apply(context: Context, caller: Caller, reference: str, shipment: Shipment, order: Order) -> list[MemberPlan]:
    found, turns = _members(context, caller, reference, order, "cluster:change_releases")
    stored = _stored(found, shipment)

    def plan_one(turn: Turn) -> MemberPlan:
        manifest = Package.unpack(context.charts().for_member(stored, turn.cluster_id)[1]).manifest()
        with context.database.read() as tx:
            target = context.target(tx, federations.member(found, turn.cluster_id))
        try:
            return MemberPlan(turn, context.charts().run(target, lambda work: plan.plan(work, manifest, cleanup=False)))
        except MoorageError as error:
            return MemberPlan(turn, error=str(error))

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(plan_one, turns))


def apply(context: Context, caller: Caller, reference: str, shipment: Shipment, order: Order) -> Operation:
    found, turns = _members(context, caller, reference, order, "cluster:change_releases")
    stored = _stored(found, shipment)
    return _submit(context, caller, found, Action.APPLY_FEDERATION, f"the manifest {stored['name']}", turns, stored)


def plan_upgrade(
    context: Context, caller: Caller, reference: str, request: UpgradeRequest, order: Order
) -> list[MemberPlan]:
    found, turns = _members(context, caller, reference, order, "cluster:upgrade")
    return [item for item, _ in _pre_flight(context, caller, found, turns, request)]


def upgrade(
    context: Context, caller: Caller, reference: str, request: UpgradeRequest, order: Order, soak_seconds: int
) -> Operation:
    """Members that are already upgraded take their turn too, and have nothing to do."""
    found, turns = _members(context, caller, reference, order, "cluster:upgrade")
    checked = _pre_flight(context, caller, found, turns, request)
    problems = [
        f"{item.turn.name}: {words}"
        for item, _ in checked
        for words in (
            [item.error] if item.error else item.report.obstacles if item.report and not request.force else ()
        )
    ]
    if problems:
        raise InvalidError(f"No member was touched. {'. '.join(problems)}")
    prepared = {item.turn.cluster_id: parameters for item, parameters in checked}
    more = {"upgrades": prepared, "request": asdict(request), "order": asdict(order), "soak_seconds": soak_seconds}
    more |= {"gates_passed": [], "templates": [uuid for item in prepared.values() for uuid in item["templates"]]}
    what = f"an upgrade to {request.cluster_template}"
    return _submit(context, caller, found, Action.UPGRADE_FEDERATION, what, turns, None, more)


def resume(context: Context, caller: Caller, reference: str) -> Operation:
    """Carries the last rollout on from where it stopped. Members that it has finished are left alone."""
    found, _ = _members(context, caller, reference, Order(), "cluster:change_releases")
    with context.database.read() as tx:
        rollouts = (item for item in tx.operations.newest(found.federation.uuid, 1000) if _has_started_members(item))
        last = next(rollouts, None)
        payload = last and tx.operations.payload(last.uuid, context.sealer)
    if last is None or last.state not in (State.FAILED, State.CANCELLED):
        raise InvalidError(f"The federation {found.federation.name} has no rollout that has failed or been cancelled")
    if last.action is Action.UPGRADE_FEDERATION:
        request, order = UpgradeRequest(**last.parameters["request"]), Order(**last.parameters["order"])
        return upgrade(context, caller, reference, request, order, last.parameters["soak_seconds"])
    if last.action is Action.APPLY_FEDERATION and not payload:
        raise InvalidError("The manifest of that apply is no longer kept; apply it again")
    earlier = [Turn(**item) for item in last.parameters["members"]]
    turns = [
        item if item.state == "succeeded" else replace(item, state="pending", operation_id=None) for item in earlier
    ]
    if payload:
        known, last_wave = {turn.cluster_id for turn in turns}, max(turn.wave for turn in turns)
        turns += [
            Turn(cluster_id=m.uuid, name=m.name, wave=last_wave + 1) for m in found.members if m.uuid not in known
        ]
    stored = json.loads(payload) if payload else None
    return _submit(context, caller, found, last.action, f"the rest of the operation {last.uuid}", turns, stored)


def _has_started_members(operation: Operation) -> bool:
    return any(turn["state"] != "skipped" for turn in operation.parameters.get("members", ()))


def _members(
    context: Context, caller: Caller, reference: str, order: Order, rule: str
) -> tuple[FederationView, list[Turn]]:
    with context.database.read() as tx:
        found = federations.view(tx, federations.changeable(context, tx, caller, reference))
    for cluster in found.members:
        context.policy.require(caller, rule, cluster)
        context.driver_for(caller, cluster.driver)
    canary = federations.member(found, order.canary) if order.canary else None
    return found, waves.in_waves(found.members, order.members_at_once, canary)


def _stored(found: FederationView, shipment: Shipment) -> dict[str, Any]:
    """Every member's overrides are checked now, so that none fails halfway for a typing mistake."""
    package = Package.of(shipment.manifest, shipment.charts, shipment.settings)
    overrides: dict[str, list[str]] = {}
    for reference, settings in shipment.overrides.items():
        own = overrides.setdefault(federations.member(found, reference).uuid, [])
        own += settings
        try:
            replace(package.with_settings(own), charts={}).manifest()
        except InvalidError as error:
            raise InvalidError(f"With the overrides of {reference}: {error}") from None
    return {"name": package.manifest().name, "package": package.pack(), "overrides": overrides}


def _pre_flight(
    context: Context, caller: Caller, found: FederationView, turns: Sequence[Turn], request: UpgradeRequest
) -> list[tuple[MemberPlan, dict[str, Any]]]:
    with context.database.read() as tx:
        request = replace(
            request, cluster_template=context.find_usable_template(tx, caller, request.cluster_template).uuid
        )

    def check(turn: Turn) -> tuple[MemberPlan, dict[str, Any]]:
        try:
            prepared = upgrades.prepare(context, caller, federations.member(found, turn.cluster_id), request)
        except MoorageError as error:
            return MemberPlan(turn, error=str(error)), {}
        return MemberPlan(turn, report=prepared.report), prepared.parameters

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(check, turns))


def _submit(
    context: Context,
    caller: Caller,
    found: FederationView,
    action: Action,
    what: str,
    turns: Sequence[Turn],
    stored: Mapping[str, Any] | None,
    more: Mapping[str, Any] | None = None,
) -> Operation:
    def check(cluster: Cluster) -> None:
        changes.check_changeable(cluster)
        federations.check_reachable(context, cluster)

    pending = {turn.cluster_id for turn in turns if turn.state == "pending"}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(check, [cluster for cluster in found.members if cluster.uuid in pending]))
    with context.database.write() as tx:
        federation = federations.changeable(context, tx, caller, found.federation.uuid)
        parameters = {"members": list(map(asdict, turns)), **(more or {})}
        operation = intake.submit_federal(
            tx, context.queue, federation, action, caller.user_id, f"Accepted {what}", parameters
        )
        if stored:
            tx.operations.drop_spent_payloads(federation.uuid)
            tx.operations.add_payload(operation.uuid, json.dumps(stored), context.sealer)
        return operation
