from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel

from moorage.api.magnum.common import NO_QUERY, Body, Call, Count, PageQuery, Text, Time, wrapping
from moorage.model import quota as model
from moorage.model.errors import InvalidError
from moorage.services import quotas

router = APIRouter(prefix="/quotas", tags=["quotas"])
Resource = Literal["Cluster"]


class QuotaQuery(PageQuery):
    marker: Count | None = None  # type: ignore[assignment]
    all_tenants: bool = False


class NewQuota(Body):
    project_id: Text
    resource: Resource
    hard_limit: Count = 1


class ChangedQuota(Body):
    project_id: Text | None = None
    resource: Resource = "Cluster"
    hard_limit: Count


class Quota(BaseModel):
    project_id: str
    resource: Resource
    hard_limit: int
    id: int | None = None
    created_at: Time | None = None
    updated_at: Time | None = None


@router.post("", status_code=201, response_model=Quota, dependencies=NO_QUERY)
def create_quota(call: Call, body: NewQuota) -> dict[str, Any]:
    return _record(quotas.create_quota(call.context, call.caller, body.project_id, body.hard_limit))


@router.get("", **wrapping("quotas", Quota))
def list_quotas(call: Call, query: Annotated[QuotaQuery, Query()]) -> dict[str, Any]:
    found = quotas.list_quotas(call.context, call.caller, query.page(), all_projects=query.all_tenants)
    return {"quotas": [_record(quota) for quota in found], **call.next_page(found, query, "id")}


@router.get("/{project}/{resource}", response_model=Quota, response_model_exclude_unset=True, dependencies=NO_QUERY)
def show_quota(call: Call, project: str, resource: Resource) -> dict[str, Any]:
    return _record(quotas.get_quota(call.context, call.caller, project))


@router.patch("/{project}/{resource}", status_code=202, response_model=Quota, dependencies=NO_QUERY)
def update_quota(call: Call, project: str, resource: Resource, body: ChangedQuota) -> dict[str, Any]:
    if body.project_id not in (None, project):
        raise InvalidError(f"The body names the project {body.project_id}, and the path names {project}")
    return _record(quotas.update_quota(call.context, call.caller, project, body.hard_limit))


@router.delete("/{project}/{resource}", status_code=204, dependencies=NO_QUERY)
def delete_quota(call: Call, project: str, resource: Resource) -> None:
    quotas.delete_quota(call.context, call.caller, project)


def _record(quota: model.Quota) -> dict[str, Any]:
    fields = vars(quota) if quota.id else {"project_id": quota.project_id, "hard_limit": quota.hard_limit}
    return {**fields, "resource": "Cluster"}
