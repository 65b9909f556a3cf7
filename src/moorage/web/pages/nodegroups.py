"""Adding, changing and deleting a node group."""

from collections.abc import Callable

from starlette.responses import Response

from moorage.model import changes
from moorage.model.changes import Fields
from moorage.model.cluster import WORKER_ROLE, NodeGroup, NodeGroupRequest
from moorage.services import dashboard, nodegroups
from moorage.web import pairs
from moorage.web.forms import Field, Form
from moorage.web.page_request import PageRequest, Pages
from moorage.web.pages.changes import LABELS, SIZE

pages = Pages()
_FIELDS = {
    "name": Field("^The name |already has a node group", "any-unused-name"),
    "role": Field("one group of masters", ""),
    "node_labels": Field("^The node label|node_labels|^Node labels", ""),
    "node_taints": Field("^The taint", ""),
    "labels": Field(LABELS, ""),
    "max_node_count": Field("^The min_node_count .* is above", ""),
    "flavor": Field(r"\bflavor\b", ""),
    "node_count": Field(SIZE, "1"),
    "image": Field(r"\bimage\b|kubelet", ""),
    "min_node_count": Field(None, "0"),
}


@pages.at("/clusters/{subject}/groups/new", "GET POST", slow=True)
def add(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, template = dashboard.get_cluster(context, caller, request.subject, "nodegroup:create")
    context.driver_for(caller, cluster.driver)

    def make(spec: NodeGroupRequest) -> str:
        return nodegroups.create_nodegroup(context, caller, cluster.uuid, spec)[0].uuid

    def check(spec: NodeGroupRequest) -> None:
        nodegroups.check(context, caller, nodegroups.adding(context, caller, cluster.uuid, spec))

    if not request.is_post:
        form.values = {"node_count": "1", "min_node_count": "0"}
    elif form.submit(_new_group, make, check, _FIELDS):
        return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render("group.html", cluster=cluster, template=template, group=None)


@pages.at("/clusters/{subject}/groups/{group}", "GET POST", slow=True)
def change(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, template = dashboard.get_cluster(context, caller, request.subject, "nodegroup:update")
    context.driver_for(caller, cluster.driver)
    group = cluster.group(request.http.path_params["group"])
    shown = _as_text(group)

    def read(typed: Form) -> Callable[[NodeGroup], Fields]:
        edited = {name: value for name, value in _settings(typed).items() if typed.raw(name) != shown[name]}
        return lambda _: edited

    def save(edit: Callable[[NodeGroup], Fields]) -> str:
        return nodegroups.update_nodegroup(context, caller, cluster.uuid, group.uuid, edit)[0].uuid

    def check(edit: Callable[[NodeGroup], Fields]) -> None:
        nodegroups.check(context, caller, nodegroups.editing(context, caller, cluster.uuid, group.uuid, edit))

    if not request.is_post:
        form.values = shown
    elif form.submit(read, save, check, {name: field for name, field in _FIELDS.items() if name in shown}):
        return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render("group.html", cluster=cluster, template=template, group=group)


@pages.at("/clusters/{subject}/groups/{group}/delete", "GET POST", slow=True)
def delete(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, _ = dashboard.get_cluster(context, caller, request.subject, "nodegroup:delete")
    changes.check_removable(group := cluster.group(request.http.path_params["group"]))
    if not request.is_post:
        form.values = {}  # A link must not be able to fill in the confirmation.
    elif form.confirms("group", group.name.strip(), "deleted"):
        with form.catching():
            nodegroups.delete_nodegroup(context, caller, cluster.uuid, group.uuid)
            return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render("delete_group.html", cluster=cluster, group=group)


def _new_group(form: Form) -> NodeGroupRequest:
    return NodeGroupRequest(
        name=form.text("name", "Enter a name"),
        role=form.text("role") or WORKER_ROLE,
        node_count=form.number("node_count", 0),
        flavor_id=form.text("flavor") or None,
        image_id=form.text("image") or None,
        merge_labels=True,
        **_settings(form),
    )


def _settings(form: Form) -> Fields:
    return {
        "min_node_count": form.optional_number("min_node_count", 0) or 0,
        "max_node_count": form.optional_number("max_node_count", 1),
        "labels": form.labels("labels"),
        "node_labels": form.labels("node_labels"),
        "node_taints": form.taints("node_taints"),
    }


def _as_text(group: NodeGroup) -> dict[str, str]:
    taints = (f"{item.key}{f'={item.value}' if item.value else ''}:{item.effect}" for item in group.node_taints)
    return {
        "min_node_count": str(group.min_node_count),
        "max_node_count": str(group.max_node_count or ""),
        "labels": pairs.write(group.labels),
        "node_labels": pairs.write(group.node_labels),
        "node_taints": "\n".join(taints),
    }
