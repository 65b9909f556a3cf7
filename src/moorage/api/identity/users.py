"""Moorage's own routes for its built-in users."""

from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, Field

from moorage.api.magnum.common import NO_QUERY, Body, Call, Time, wrapping
from moorage.model import identity
from moorage.model.identity import Role
from moorage.model.lookup import as_uuid
from moorage.services import users

router = APIRouter(prefix="/users", tags=["users"], dependencies=NO_QUERY)
_YEAR = 366 * 24 * 3600


def _not_an_id(name: str) -> str:
    if as_uuid(name):
        raise ValueError("it is shaped like an id, so it could not be looked up")
    return name


Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@+-]*$", max_length=255)]


class NewUser(Body):
    name: Annotated[Name, AfterValidator(_not_an_id)]
    project: Name = Field(description="A name or an id. A new name makes the project")
    role: Role = Role.MEMBER


class ChangedUser(Body):
    project: Name | None = None
    role: Role | None = None


class TokenRequest(Body):
    expires_in: int | None = Field(None, ge=1, le=_YEAR, description="Seconds")


class User(BaseModel):
    id: str
    name: str
    project_id: str
    project_name: str
    role: Role


class Token(BaseModel):
    token: str
    expires_at: Time


class Password(BaseModel):
    password: str


class AddedUser(Password, Token, User):
    pass


@router.post("", status_code=201, response_model=AddedUser)
def add_user(call: Call, body: NewUser) -> dict[str, Any]:
    """The password and the token are shown this once."""
    token, password = users.add_user(call.context, call.caller, body.name, body.project, body.role)
    return {**vars(token.user), **_token(token), "password": password}


@router.get("", **wrapping("users", User, paged=False))
def list_users(call: Call) -> dict[str, Any]:
    return {"users": users.list_users(call.context, call.caller)}


@router.get("/{user}", response_model=User)
def show_user(call: Call, user: str) -> dict[str, Any]:
    return vars(users.get_user(call.context, call.caller, user))


@router.patch("/{user}", response_model=User)
def update_user(call: Call, user: str, body: ChangedUser) -> dict[str, Any]:
    """It also revokes the user's tokens."""
    return vars(users.update_user(call.context, call.caller, user, body.project, body.role))


@router.delete("/{user}", status_code=204)
def delete_user(call: Call, user: str) -> None:
    users.delete_user(call.context, call.caller, user)


@router.post("/{user}/password", status_code=201)
def reset_password(call: Call, user: str) -> Password:
    """It also revokes the user's tokens, and ends a lockout."""
    return Password(password=users.reset_password(call.context, call.caller, user))


@router.post("/{user}/tokens", status_code=201, response_model=Token)
def issue_token(call: Call, user: str, body: TokenRequest) -> dict[str, Any]:
    lifetime = timedelta(seconds=body.expires_in) if body.expires_in else None
    return _token(users.issue_token(call.context, call.caller, user, lifetime))


@router.delete("/{user}/tokens", status_code=204)
def revoke_tokens(call: Call, user: str) -> None:
    users.revoke_tokens(call.context, call.caller, user)


def _token(token: identity.Token) -> dict[str, Any]:
    return {"token": token.text, "expires_at": token.expires_at}
