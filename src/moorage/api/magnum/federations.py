from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, BeforeValidator, Field

from moorage.api.magnum import common, operations
from moorage.api.magnum.addons import SentManifest
from moorage.api.magnum.cluster_changes import PatchOptions, UpgradeOptions, UpgradePlan
from moorage.api.magnum.clusters import ClusterName
from moorage.api.magnum.common import NO_QUERY, Accepted, Body, Call, Labels, Link, Paging, Size, Text, Time
from moorage.api.magnum.patch import Patch, Patchable
from moorage.model import limits
from moorage.model.errors import InvalidError, NotFoundError
from moorage.model.federation import FederationView
from moorage.reconcile.upgrade import UpgradeRequest
from moorage.reconcile.waves import Order
from moorage.services import federation_rollouts, federations
from moorage.services.federation_rollouts import ManifestRequest

router = APIRouter(prefix="/federations", tags=["federations"])


class FederationFields(BaseModel):
    name: ClusterName
    properties: Labels = {}


class NewFederation(Body):
    hostcluster_id: Text
    name: ClusterName | None = None
    member_ids: list[Text] = Field([], max_length=limits.FEDERATION_MEMBERS)
    properties: Labels = Field(default_factory=dict)


class Member(BaseModel):
    uuid: str
    name: str
    status: str
    health_status: str | None
    coe_version: str | None


class Federation(BaseModel):
    uuid: str
    name: str
    hostcluster_id: str
    member_ids: list[str]
    members: list[Member]
    properties: dict[str, str]
    status: str
    status_reason: str | None
    health_status: str
    health_status_reason: dict[str, str]
    project_id: str
    created_at: Time
    updated_at: Time | None
    links: list[Link]


class Waves(Body):
    canary: Text | None = Field(None, description="The member that goes first, alone; by default the first to join")
    members_at_once: Size = 1
    in_window: bool = Field(False, description="Each member waits for its own maintenance window")


class FederationApply(SentManifest, Waves):
    set: list[str] = Field([], max_length=1000, description="Overrides for all, as KIND:NAME:PATH=VALUE")
    overrides: dict[Text, list[str]] = Field({}, description="More of those, by a member's name or UUID")


class FederationUpgrade(UpgradeOptions, Waves):
    soak_seconds: common.Count = Field(0, description="How long a wave must stay healthy before the next")


class ReleaseChange(BaseModel):
    release: Annotated[str, BeforeValidator(str)]
    action: str
    reason: str
    diff: str


class MemberPlan(BaseModel):
    cluster_id: str
    name: str
    wave: int
    error: str | None
    changes: list[ReleaseChange]
    upgrade: UpgradePlan | None


class FederationPlan(BaseModel):
    members: list[MemberPlan]


_PAGE = common.wrapping("federations", Federation)
_PATCHABLE = Patchable(FederationFields, hints={"hostcluster_id": "make another federation instead"})


@router.post("", status_code=202, dependencies=NO_QUERY)
def create_federation(call: Call, body: NewFederation) -> Accepted:
    try:
        operation = federations.create_federation(
            call.context, call.caller, body.name, body.hostcluster_id, body.member_ids, body.properties
        )
    except NotFoundError as error:  # The cluster is named in the body, so Magnum answers 400.
        raise InvalidError(str(error)) from error
    return call.accepted(operation)


@router.get("", **_PAGE)
@router.get("/detail", name="list_federations_whole", **_PAGE)
def list_federations(call: Call, query: Paging) -> dict[str, Any]:
    whole = call.request.scope["path"].endswith("/detail")
    found = federations.list_federations(call.context, call.caller, query.page(), whole=whole)
    records = [_record(call, item) for item in found]
    return {"federations": records, **call.next_page([item.federation for item in found], query)}


@router.get("/{federation}", response_model=Federation, dependencies=NO_QUERY)
def show_federation(call: Call, federation: str) -> dict[str, Any]:
    return _record(call, federations.get_federation(call.context, call.caller, federation))


@router.patch("/{federation}", status_code=202)
def update_federation(call: Call, federation: str, patch: Patch, query: Annotated[PatchOptions, Query()]) -> Accepted:
    """A cluster joins by `add` on /member_ids, and leaves by `remove`, with its id as the value."""
    if query.rollback:
        raise InvalidError("A change of a federation cannot be rolled back; leave rollback out")
    moves = [step for step in patch if step.path == "/member_ids"]
    if any(step.op not in ("add", "remove") or not isinstance(step.value, str) for step in moves):
        raise InvalidError("To join or leave, `add` or `remove` on /member_ids, with one cluster's id as the value")
    joining, leaving = ([step.value for step in moves if step.op == verb] for verb in ("add", "remove"))

    def edit(record: object) -> dict[str, Any]:
        return _PATCHABLE.apply([step for step in patch if step.path != "/member_ids"], vars(record))

    operation = federations.update_federation(
        call.context, call.caller, federation, edit=edit, joining=joining, leaving=leaving
    )
    return call.accepted(operation)


@router.delete("/{federation}", status_code=204, dependencies=NO_QUERY)
def delete_federation(call: Call, federation: str) -> None:
    call.accepted(federations.delete_federation(call.context, call.caller, federation))


@router.get("/{federation}/operations", **operations.PAGE)
def list_federation_operations(call: Call, federation: str, query: operations.Recent) -> dict[str, Any]:
    found = federations.list_operations(call.context, call.caller, federation, query.page())
    return operations.listing(call, found, query)


@router.post("/{federation}/actions/apply", status_code=202, dependencies=NO_QUERY)
def apply_to_federation(call: Call, federation: str, body: FederationApply) -> Accepted:
    return call.accepted(federation_rollouts.apply(call.context, call.caller, federation, *_manifest(body)))


@router.post("/{federation}/actions/plan", dependencies=NO_QUERY)
def plan_federation_apply(call: Call, federation: str, body: FederationApply) -> FederationPlan:
    return _plan(federation_rollouts.plan_apply(call.context, call.caller, federation, *_manifest(body)))


@router.post("/{federation}/actions/upgrade", status_code=202, dependencies=NO_QUERY)
def upgrade_federation(call: Call, federation: str, body: FederationUpgrade) -> Accepted:
    operation = federation_rollouts.upgrade(call.context, call.caller, federation, *_upgrade(body), body.soak_seconds)
    return call.accepted(operation)


@router.post("/{federation}/actions/plan-upgrade", dependencies=NO_QUERY)
def plan_federation_upgrade(call: Call, federation: str, body: FederationUpgrade) -> FederationPlan:
    return _plan(federation_rollouts.plan_upgrade(call.context, call.caller, federation, *_upgrade(body)))


@router.post("/{federation}/actions/resume", status_code=202, dependencies=NO_QUERY)
def resume_federation(call: Call, federation: str) -> Accepted:
    """Carries on the last rollout, which has failed or been cancelled."""
    return call.accepted(federation_rollouts.resume(call.context, call.caller, federation))


def _record(call: Call, view: FederationView) -> dict[str, Any]:
    return {
        **vars(view.federation),
        **{name: getattr(view, name) for name in ("status", "health_status", "health_status_reason")},
        "status_reason": view.operation.reason,
        "members": view.members,
        "links": call.links(f"federations/{view.federation.uuid}"),
    }


def _manifest(body: FederationApply) -> tuple[ManifestRequest, Order]:
    request = ManifestRequest(manifest=body.manifest, charts=body.charts, settings=body.set, overrides=body.overrides)
    return request, _order(body)


def _upgrade(body: FederationUpgrade) -> tuple[UpgradeRequest, Order]:
    request = UpgradeRequest(**body.model_dump(include=set(UpgradeOptions.model_fields)))
    return request, _order(body)


def _order(body: Waves) -> Order:
    return Order(canary=body.canary, members_at_once=body.members_at_once, in_window=body.in_window)


def _plan(members: list[federation_rollouts.MemberPlan]) -> FederationPlan:
    records = [{**asdict(item.member), **item._asdict(), "upgrade": item.report} for item in members]
    return FederationPlan.model_validate({"members": records}, from_attributes=True)
