"""Cluster templates: the list, a page for each, and creating, copying and deleting one."""

import ipaddress
from dataclasses import fields
from functools import partial
from typing import Any

from starlette.responses import Response

from moorage.model.template import TemplateSpec
from moorage.services import addons, dashboard, templates
from moorage.web import paging, pairs
from moorage.web.forms import Field, Form
from moorage.web.page_request import PageRequest, Pages
from moorage.web.pages.changes import LABELS

pages = Pages()
TEXTS = {
    "flavor_id": "Workers' flavor",
    "master_flavor_id": "Masters' flavor",
    "keypair_id": "Key pair",
    "external_network_id": "External network",
    "fixed_network": "Fixed network",
    "fixed_subnet": "Fixed subnet",
    "network_driver": "Network driver",
    "volume_driver": "Volume driver",
    "docker_storage_driver": "Storage driver",
    "docker_volume_size": "Volume size, in GB",
    "apiserver_port": "API port",
    "dns_nameserver": "DNS servers",
    "http_proxy": "HTTP proxy",
    "https_proxy": "HTTPS proxy",
    "no_proxy": "No proxy for",
    "insecure_registry": "Insecure registry",
    "tags": "Tags",
}
SWITCHES = {
    "master_lb_enabled": "Load balancer for the masters",
    "floating_ip_enabled": "Floating IP addresses",
    "registry_enabled": "Local registry",
    "tls_disabled": "No TLS",
}
_PUBLISHING = ("public", "hidden")
_DEFAULTS = TemplateSpec(coe="kubernetes", image_id="")
_FIELDS = {
    "name": Field("^The name ", "any"),
    "labels": Field(LABELS, ""),
    # The first pattern that matches wins. This entry puts the field before docker_storage_driver.
    "docker_volume_size": Field("docker_volume_size", ""),
    **{name: Field(rf"\b{name}\b", "") for name in TEXTS},
    "flavor_id": Field(r"\bflavor(_id)?\b", ""),
    "keypair_id": Field(r"\bkey ?pair", ""),
    "external_network_id": Field(r"external_network_id|no (external )?network ", ""),
    "image_id": Field(r"\bimage\b"),
}


@pages.at("/templates")
def list_templates(request: PageRequest) -> Response:
    context, caller = request.context, request.caller
    listing = paging.read(request.form, partial(dashboard.template_use, context, caller), lambda row: row[0].uuid)
    may_create = request.may("cluster:create")
    return request.render(
        "templates.html",
        listing=listing,
        usable={item.uuid for item in dashboard.usable_templates(context, caller)} if may_create else (),
        refusals=dashboard.template_refusals(context, caller) if may_create else (),
    )


@pages.at("/new-template", "GET POST", slow=True)
def create(request: PageRequest) -> Response:
    """With `copy` in the query, it starts from that template."""
    context, caller, form = request.context, request.caller, request.form
    context.policy.require(caller, "clustertemplate:create")
    copied = request.http.query_params.get("copy")
    source = templates.get_template(context, caller, copied) if copied else None
    carried = dashboard.template_details(context, caller, source).addons if source else None

    def make(spec: TemplateSpec) -> str:
        made = templates.create_template(context, caller, spec)
        if source and carried and made.coe == source.coe:
            addons.copy_addons(context, caller, source.uuid, made.uuid)
        return made.uuid

    if not request.is_post:
        form.values = _as_text(source or _DEFAULTS) | {"name": f"{source.name}-copy" if source else ""}
    elif uuid := form.submit(_spec, make, partial(templates.check_template, context, caller), _FIELDS):
        return request.redirect(f"/templates/{uuid}")
    drivers = context.drivers.enabled
    engines = sorted({kind.coe for driver in drivers.values() for kind in driver.provides})
    return request.render(
        "new_template.html",
        source=source,
        addons=carried,
        drivers=drivers,
        engines=engines,
        texts=TEXTS,
        switches=SWITCHES,
    )


@pages.at("/templates/{subject}")
def show(request: PageRequest) -> Response:
    context, caller = request.context, request.caller
    template = templates.get_template(context, caller, request.subject)
    is_own = context.policy.project_scope(caller, "clustertemplate:delete_all_projects") in (None, template.project_id)
    return request.render(
        "template.html",
        template=template,
        details=dashboard.template_details(context, caller, template),
        driver_refusal=dashboard.driver_refusal(context, caller, template.driver),
        may_delete=is_own and context.policy.allows(caller, "clustertemplate:delete", template),
        texts=TEXTS,
        switches=SWITCHES,
    )


@pages.at("/templates/{subject}/delete", "GET POST")
def delete(request: PageRequest) -> Response:
    context, caller = request.context, request.caller
    context.policy.require(caller, "clustertemplate:delete")
    template = templates.get_template(context, caller, request.subject)
    if request.is_post:
        with request.form.catching():
            templates.delete_template(context, caller, template.uuid)
            return request.redirect("/templates")
    return request.render("delete_template.html", template=template)


def _spec(form: Form) -> TemplateSpec:
    chosen: dict[str, Any] = {name: form.text(name) or getattr(_DEFAULTS, name) for name in (*TEXTS, "coe", "driver")}
    chosen |= {name: form.flag(name) for name in (*SWITCHES, *_PUBLISHING)}
    chosen["docker_volume_size"] = form.optional_number("docker_volume_size", 1)
    chosen["apiserver_port"] = form.optional_number("apiserver_port", 1024, 65535)
    chosen["volume_driver"] = form.matching("volume_driver", "cinder", 6, "Enter cinder, or leave it empty", "") or None
    try:
        for address in chosen["dns_nameserver"].split(",") if chosen["dns_nameserver"] else ():
            ipaddress.ip_address(address.strip())
    except ValueError:
        form.errors["dns_nameserver"] = "Enter IP addresses, with commas between them"
    return TemplateSpec(
        name=form.text("name", "Enter a name"),
        image_id=form.text("image_id", "Enter an image"),
        server_type="bm" if form.raw("server_type") == "bm" else "vm",
        labels=form.labels("labels"),
        **chosen,
    )


def _as_text(spec: TemplateSpec) -> dict[str, str]:
    """A copy is neither public nor hidden unless that is asked for."""
    names = (item.name for item in fields(TemplateSpec) if item.name not in _PUBLISHING)
    return {name: str(getattr(spec, name) or "") for name in names} | {"labels": pairs.write(spec.labels)}
