"""Keystone's version documents and token routes, under /identity."""

from datetime import datetime
from typing import Annotated, Any, Literal

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Header, Request, Response
from pydantic import BaseModel, Field

from moorage.model.errors import InvalidError, UnauthenticatedError
from moorage.model.identity import DEFAULT_DOMAIN, IMPLIED_ROLES, Token
from moorage.services import identity

router = APIRouter(tags=["identity"])
RESPONSES: dict[int | str, dict[str, Any]] = {"4XX": {"description": "Refused, with an object under `error`."}}
REGION = "RegionOne"
_DOMAIN = {"id": DEFAULT_DOMAIN, "name": "Default"}
# Logins take turns anyway. Waiting here, a flood of them holds no thread that other requests need.
_ONE_AT_A_TIME = CapacityLimiter(1)
Subject = Annotated[str, Header(alias="X-Subject-Token")]
ShortText = Annotated[str, Field(max_length=255)]


class Named(BaseModel):
    id: ShortText | None = None
    name: ShortText | None = None


class InDomain(Named):
    domain: Named | None = None


class UserWithPassword(InDomain):
    password: str = Field(max_length=4096)


class Password(BaseModel):
    user: UserWithPassword


class EarlierToken(BaseModel):
    id: ShortText


class Identity(BaseModel):
    methods: list[ShortText]
    password: Password | None = None
    token: EarlierToken | None = None


class Scope(BaseModel):
    project: InDomain | None = None


class Auth(BaseModel):
    identity: Identity
    scope: Scope | Literal["unscoped"] | None = None


class LoginRequest(BaseModel):
    auth: Auth


@router.get("", status_code=300)
async def list_identity_versions(request: Request) -> dict[str, Any]:
    identity.require_built_in(request.state.context)
    return {"versions": {"values": [_version(request)]}}


@router.get("/v3")
async def show_identity_version(request: Request) -> dict[str, Any]:
    identity.require_built_in(request.state.context)
    return {"version": _version(request)}


@router.post("/v3/auth/tokens", status_code=201)
async def log_in(request: Request, body: LoginRequest, response: Response) -> dict[str, Any]:
    """The token is in the header X-Subject-Token. It is always for the user's own project."""
    context, sent, project = request.state.context, body.auth.identity, _project(body.auth.scope)
    if sent.methods == ["password"] and sent.password:
        user = sent.password.user
        login = identity.Login(user=_reference(user, "user"), password=user.password, project=project)
        token = await to_thread.run_sync(identity.log_in, context, login, limiter=_ONE_AT_A_TIME)
    elif sent.methods == ["token"] and sent.token:
        token = await to_thread.run_sync(identity.log_in_again, context, sent.token.id, project)
    else:
        raise UnauthenticatedError("A login needs the one method password or token, with an object of that name")
    response.headers["X-Subject-Token"] = token.text
    return _record(request, token)


@router.get("/v3/auth/tokens")
def show_token(request: Request, subject: Subject, response: Response) -> dict[str, Any]:
    token = identity.inspect_token(request.state.context, request.state.caller, subject)
    response.headers["X-Subject-Token"] = token.text
    return _record(request, token)


@router.delete("/v3/auth/tokens", status_code=204)
def revoke_token(request: Request, subject: Subject) -> None:
    identity.revoke_token(request.state.context, request.state.caller, subject)


def _project(scope: Scope | str | None) -> str | None:
    if not isinstance(scope, Scope):
        return None
    if scope.project is None:
        raise UnauthenticatedError("Tokens are scoped to a project, never to a domain, a trust or the system")
    return _reference(scope.project, "project")


def _reference(thing: InDomain, kind: str) -> str:
    domain = thing.domain and (thing.domain.id or thing.domain.name)
    if domain and domain.lower() != DEFAULT_DOMAIN:
        raise UnauthenticatedError(f"There is no domain {domain!r}; every {kind} is in Default")
    if reference := thing.id or thing.name:
        return reference
    raise InvalidError(f"The {kind} needs an id or a name")


def _version(request: Request) -> dict[str, Any]:
    return {
        "id": "v3.14",
        "status": "stable",
        "links": [{"rel": "self", "href": f"{request.base_url}identity/v3/"}],
        "media-types": [{"base": "application/json", "type": "application/vnd.openstack.identity-v3+json"}],
    }


def _record(request: Request, token: Token) -> dict[str, Any]:
    user = token.user
    return {
        "token": {
            "methods": ["password"],
            "issued_at": _time(token.issued_at),
            "expires_at": _time(token.expires_at),
            "user": {"id": user.id, "name": user.name, "domain": _DOMAIN},
            "project": {"id": user.project_id, "name": user.project_name, "domain": _DOMAIN},
            "is_domain": False,
            "roles": [{"id": role, "name": role} for role in sorted(IMPLIED_ROLES[user.role])],
            "catalog": [
                _service("identity", "keystone", f"{request.base_url}identity/v3"),
                _service("container-infra", "magnum", f"{request.base_url}v1"),
            ],
        }
    }


def _service(kind: str, name: str, url: str) -> dict[str, Any]:
    place = {"region": REGION, "region_id": REGION, "url": url}
    endpoints = [{"id": f"{name}-{side}", "interface": side, **place} for side in ("public", "internal", "admin")]
    return {"id": name, "type": kind, "name": name, "endpoints": endpoints}


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%S.%f}Z"
