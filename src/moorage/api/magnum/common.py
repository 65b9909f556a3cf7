"""What the routes share: the request's context, field types, links and paging."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

import pydantic
from fastapi import Depends, HTTPException, Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from moorage.api.magnum import ansible
from moorage.api.magnum.microversion import Version
from moorage.model import labels, limits
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.lookup import MAX_PAGE_SIZE, Page, as_uuid
from moorage.model.operation import Operation
from moorage.services.context import Context

OPERATION_HEADER = "Moorage-Operation-Id"


def _uuid(text: str) -> str:
    if uuid := as_uuid(text):
        return uuid
    raise ValueError("it is not a UUID")


def _label_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Text = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$")]
Uuid = Annotated[str, AfterValidator(_uuid)]
Count = Annotated[int, Field(ge=0, le=1_000_000), BeforeValidator(_not_boolean)]
Size = Annotated[int, Field(ge=1, le=1_000_000), BeforeValidator(_not_boolean)]
_LabelValue = Annotated[str, Field(max_length=65536, pattern=r"^[^\x00]*$"), BeforeValidator(_label_text)]
Labels = Annotated[dict[Text, _LabelValue], Field(max_length=limits.LABELS)]
# Magnum writes +00:00, where pydantic would write Z.
Time = Annotated[
    datetime, PlainSerializer(datetime.isoformat), WithJsonSchema({"type": "string", "format": "date-time"})
]


class Body(BaseModel, extra="forbid"):
    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, sent: Any) -> Any:
        if not isinstance(sent, dict):
            return sent
        return {key: value for key, value in sent.items() if value is not None or key not in cls.model_fields}


class Options(BaseModel, extra="forbid"):
    """Query parameters."""


class Accepted(BaseModel):
    uuid: str


class Link(BaseModel):
    href: str
    rel: str


class LabelChanges(BaseModel):
    labels_overridden: dict[str, str]
    labels_added: dict[str, str]
    labels_skipped: dict[str, str]


def wrapping(key: str, item: type[BaseModel], *, paged: bool = True) -> dict[str, Any]:
    """A route's options, for a reply that holds a list under `key`."""
    fields: dict[str, Any] = {key: (list[item], ...)}  # type: ignore[valid-type]
    if paged:
        fields["next"] = (str | None, Field(None, description="The next page's URL, if this page is full"))
    model = pydantic.create_model(f"{item.__name__}List", **fields)
    return {"response_model": model, "response_model_exclude_unset": paged}


class PageQuery(Options):
    limit: int = Field(MAX_PAGE_SIZE, ge=1)
    marker: Uuid | None = None
    sort_key: str = "id"
    sort_dir: Literal["asc", "desc"] = "asc"

    def page(self) -> Page:
        return Page(min(self.limit, MAX_PAGE_SIZE), self.marker, self.sort_key, self.sort_dir == "desc")


class RequestContext:
    def __init__(self, request: Request) -> None:
        self.request, self.base_url = request, base_url(request)
        self.context: Context = request.state.context
        self.caller: Caller = request.state.caller
        self.version: Version = request.state.version
        self.for_ansible: bool = request.state.for_ansible

    def allows(self, since: Version) -> bool:
        """For a feature that changes no reply. A caller that names no microversion, like openstacksdk, may use it."""
        return self.version >= since or not self.request.state.names_version

    def require(self, since: Version, what: str) -> None:
        if self.version < since:
            raise HTTPException(406, f"{what} microversion {since} or later, in the header OpenStack-API-Version")

    def accepted(self, operation: Operation) -> Accepted:
        self.request.state.reply_headers[OPERATION_HEADER] = operation.uuid
        return Accepted(uuid=operation.cluster_id)

    def links(self, path: str) -> list[dict[str, str]]:
        return links(self.base_url, path)

    def next_page(self, items: Sequence[Any], query: PageQuery, key: str = "uuid") -> dict[str, str]:
        if len(items) < query.page().limit:
            return {}
        after = urlencode({**self.request.query_params, "marker": getattr(items[-1], key)})
        return {"next": f"{self.base_url}{quote(self.request.scope['path'][1:])}?{after}"}


def base_url(request: Request) -> str:
    return f"{request.base_url}{ansible.PREFIX if request.state.for_ansible else ''}"


def links(base_url: str, path: str) -> list[dict[str, str]]:
    return [{"href": f"{base_url}v1/{path}", "rel": "self"}, {"href": f"{base_url}{path}", "rel": "bookmark"}]


def label_changes(parent: labels.Labels, child: labels.Labels) -> dict[str, dict[str, str]]:
    overridden, added, skipped = ({}, {}, {}) if parent == child else labels.compare(parent, child)
    return {"labels_overridden": overridden, "labels_added": added, "labels_skipped": skipped}


async def _request_context(request: Request) -> RequestContext:
    return RequestContext(request)


async def _no_query(request: Request) -> None:
    for name in request.query_params:
        raise InvalidError(f"The query parameter {name!r} is unknown")


Call = Annotated[RequestContext, Depends(_request_context)]
Paging = Annotated[PageQuery, Query()]
NO_QUERY = (Depends(_no_query),)
