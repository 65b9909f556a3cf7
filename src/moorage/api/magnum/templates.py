import ipaddress
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, Field

from moorage.api.magnum.common import NO_QUERY, Body, Call, Labels, Link, Paging, Size, Text, Time, Uuid, wrapping
from moorage.api.magnum.patch import Patch, Patchable
from moorage.model.template import Template, TemplateSpec
from moorage.services import templates

router = APIRouter(prefix="/clustertemplates", tags=["cluster templates"])


def _addresses(text: str) -> str:
    for item in text.split(","):
        ipaddress.ip_address(item.strip())
    return text


class TemplateFields(BaseModel):
    coe: Text
    image_id: Text
    name: Text | None = None
    driver: Text | None = None
    server_type: Literal["vm", "bm"] = "vm"
    flavor_id: Text | None = None
    master_flavor_id: Text | None = None
    keypair_id: Text | None = None
    external_network_id: Text | None = None
    fixed_network: Text | None = None
    fixed_subnet: Text | None = None
    network_driver: Text = "flannel"
    volume_driver: Literal["cinder"] | None = None
    dns_nameserver: Annotated[Text, AfterValidator(_addresses)] | None = None
    apiserver_port: int | None = Field(None, ge=1024, le=65535)
    docker_volume_size: Size | None = None
    docker_storage_driver: Text | None = None
    http_proxy: Text | None = None
    https_proxy: Text | None = None
    no_proxy: Text | None = None
    insecure_registry: Text | None = None
    tags: str | None = Field(None, max_length=255, pattern=r"^[^\x00]*$")
    labels: Labels = {}
    floating_ip_enabled: bool = True
    master_lb_enabled: bool = False
    registry_enabled: bool = False
    tls_disabled: bool = False
    public: bool = False
    hidden: bool = False


class NewTemplate(TemplateFields, Body):
    uuid: Uuid | None = None
    cluster_distro: Text | None = Field(None, description="Ignored, as in Magnum: the image says")


class ClusterTemplate(TemplateFields):
    uuid: str
    cluster_distro: str
    project_id: str
    user_id: str
    created_at: Time
    updated_at: Time | None
    links: list[Link]


_SWITCHES = ("tls_disabled", "public", "hidden", "registry_enabled")
_PAGE = wrapping("clustertemplates", ClusterTemplate)
_PATCHABLE = Patchable(TemplateFields, ("name", "network_driver", "external_network_id", "server_type", *_SWITCHES))


@router.post("", status_code=201, response_model=ClusterTemplate, dependencies=NO_QUERY)
def create_template(call: Call, body: NewTemplate) -> dict[str, Any]:
    spec = TemplateSpec(**body.model_dump(exclude={"uuid", "cluster_distro"}))
    record = _record(call, templates.create_template(call.context, call.caller, spec, body.uuid))
    call.request.state.reply_headers["Location"] = record["links"][0]["href"]
    return record


@router.get("", **_PAGE)
@router.get("/detail", name="list_templates_whole", **_PAGE)
def list_templates(call: Call, query: Paging) -> dict[str, Any]:
    whole = call.request.scope["path"].endswith("/detail")
    found = templates.list_templates(call.context, call.caller, query.page(), whole=whole)
    return {"clustertemplates": [_record(call, template) for template in found], **call.next_page(found, query)}


@router.get("/{template}", response_model=ClusterTemplate, dependencies=NO_QUERY)
def show_template(call: Call, template: str) -> dict[str, Any]:
    return _record(call, templates.get_template(call.context, call.caller, template))


@router.patch("/{template}", response_model=ClusterTemplate, dependencies=NO_QUERY)
def update_template(call: Call, template: str, patch: Patch) -> dict[str, Any]:
    changed = templates.update_template(
        call.context, call.caller, template, lambda old: _PATCHABLE.apply(patch, vars(old))
    )
    return _record(call, changed)


@router.delete("/{template}", status_code=204, dependencies=NO_QUERY)
def delete_template(call: Call, template: str) -> None:
    templates.delete_template(call.context, call.caller, template)


def _record(call: Call, template: Template) -> dict[str, Any]:
    return {**vars(template), "links": call.links(f"clustertemplates/{template.uuid}")}
