from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from moorage.api.magnum import common
from moorage.api.magnum.common import NO_QUERY, Call
from moorage.model.errors import InvalidError
from moorage.services import addons

router = APIRouter(prefix="/clustertemplates/{template}/addons", tags=["cluster templates"], dependencies=NO_QUERY)


class SentManifest(common.Body):
    manifest: str = Field(description="Armada's documents, in YAML")
    charts: dict[str, dict[str, str]] = Field(
        {}, description="By a Chart document's name, its files in base64, to use in place of its source"
    )


class TemplateAddons(BaseModel):
    name: str
    releases: list[str]
    carried_charts: list[str]
    manifest: str | None = Field(description="Only for those who may change the template")


@router.put("", response_model=TemplateAddons)
def set_addons(call: Call, template: str, body: Annotated[SentManifest | bytes, Body()]) -> dict[str, Any]:
    """The body may also be the manifest itself, as application/x-yaml."""
    if isinstance(body, bytes):
        try:
            body = SentManifest(manifest=body.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise InvalidError("The manifest is not UTF-8 text") from None
    return _record(addons.set_addons(call.context, call.caller, template, body.manifest, body.charts))


@router.get("", response_model=TemplateAddons)
def show_addons(call: Call, template: str) -> dict[str, Any]:
    return _record(addons.get_addons(call.context, call.caller, template))


@router.delete("", status_code=204)
def remove_addons(call: Call, template: str) -> None:
    addons.remove_addons(call.context, call.caller, template)


def _record(found: addons.Addons) -> dict[str, Any]:
    return {
        "name": found.manifest.name,
        "releases": [str(chart.release) for chart in found.manifest.charts],
        "carried_charts": sorted(found.manifest.bundled or ()),
        "manifest": found.text,
    }
