"""Creating, resizing and deleting a cluster."""

from functools import partial

from starlette.responses import Response

from moorage.model.cluster import ClusterRequest
from moorage.services import cluster_changes, clusters, dashboard
from moorage.web.forms import Field, Form
from moorage.web.page_request import PageRequest, Pages

pages = Pages()
SIZE = r"node_count|at most [\d,]+ nodes|Too little memory|room for|autoscaler"
LABELS = r"\bThe labels? |at most \d+ labels"
_FIELDS = {
    "name": Field("already a cluster|^The name ", "any-unused-name"),
    "master_count": Field("master_count|one master", "1"),
    "labels": Field(LABELS, ""),
    "flavor": Field(r"\bflavor\b", ""),
    "keypair": Field(r"\bkey ?pair\b", ""),
    "node_count": Field(SIZE, "1"),
    "template": Field(r"\btemplate\b|\bimage\b|\bdriver\b"),
}


@pages.at("/create", "GET POST", slow=True)
def create(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    context.policy.require(caller, "cluster:create")

    def make(spec: ClusterRequest) -> str:
        return clusters.create_cluster(context, caller, spec, sole_name=True).cluster_id

    if not request.is_post:
        form.values = {"master_count": "1", "node_count": "1", **form.values}
    elif uuid := form.submit(_new_cluster, make, partial(clusters.check_cluster, context, caller), _FIELDS):
        return request.redirect(f"/clusters/{uuid}")
    return request.render(
        "create.html",
        templates=dashboard.usable_templates(context, caller),
        refusals=dashboard.template_refusals(context, caller),
    )


@pages.at("/clusters/{subject}/resize", "GET POST", slow=True)
def resize(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, _ = dashboard.get_cluster(context, caller, request.subject, "cluster:resize")
    context.driver_for(caller, cluster.driver)
    group = cluster.group(form.raw("group")) if form.raw("group") else cluster.default_workers
    if request.is_post:
        count = form.number("node_count", 0)
        if not form.errors:
            with form.catching(remove="has no node ", node_count=f"{SIZE}|master|flavor"):
                cluster_changes.resize_cluster(context, caller, cluster.uuid, group.uuid, count, form.checked("remove"))
                return request.redirect(f"/clusters/{cluster.uuid}")
    else:
        form.values = {"node_count": str(group.node_count)}
    return request.render("resize.html", cluster=cluster, group=group)


@pages.at("/clusters/{subject}/delete", "GET POST", slow=True)
def delete(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, _ = dashboard.get_cluster(context, caller, request.subject, "cluster:delete")
    if not request.is_post:
        form.values = {}  # A link must not be able to fill in the confirmation.
    elif form.confirms("cluster", cluster.name, "deleted"):
        with form.catching():
            clusters.delete_cluster(context, caller, cluster.uuid)
            return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render("delete.html", cluster=cluster, federation=dashboard.federation_of(context, caller, cluster))


def _new_cluster(form: Form) -> ClusterRequest:
    masters = form.number("master_count", 1)
    if masters % 2 == 0:
        form.errors["master_count"] = "The number of masters must be odd, such as 1 or 3, for etcd to have a majority"
    return ClusterRequest(
        name=form.cluster_name("name"),
        cluster_template_id=form.text("template", "Choose a template"),
        master_count=masters,
        master_lb_enabled=True if masters > 1 else None,
        node_count=form.number("node_count", 0),
        flavor_id=form.text("flavor") or None,
        keypair=form.text("keypair") or None,
        labels=form.labels("labels") or None,
        merge_labels=True,
    )
