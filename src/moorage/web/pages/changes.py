"""Creating, resizing and deleting a cluster."""

from starlette.responses import Response

from moorage.model.cluster import ClusterRequest
from moorage.model.lookup import cluster_name
from moorage.services import cluster_changes, clusters, dashboard
from moorage.web.page_request import PageRequest, Pages

pages = Pages()
_SIZE = r"node_count|at most [\d,]+ nodes|Too little memory|room for|autoscaler"


@pages.at("/create", "GET POST", slow=True)
def create(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    context.policy.require(caller, "cluster:create")
    if request.is_post:
        try:
            cluster_name(name := form.text("name"))
        except ValueError as error:
            form.errors["name"] = f"This cannot be a name: {error}" if name else "Enter a name"
        masters = form.number("master_count", 1)
        spec = ClusterRequest(
            name=name,
            cluster_template_id=form.text("template", "Choose a template"),
            master_count=masters,
            master_lb_enabled=True if masters > 1 else None,
            node_count=form.number("node_count", 0),
            flavor_id=form.text("flavor") or None,
            keypair=form.text("keypair") or None,
            labels=form.labels("labels") or None,
            merge_labels=True,
        )
        if not form.errors:
            with form.catching(
                name="already a cluster",
                master_count="master_count|one master",
                labels=r"\bThe labels? |at most \d+ labels",
                flavor=r"\bflavor\b",
                keypair=r"\bkey ?pair\b",
                node_count=_SIZE,
                template=r"\btemplate\b|\bimage\b|\bdriver\b",
            ):
                operation = clusters.create_cluster(context, caller, spec, sole_name=True)
                return request.redirect(f"/clusters/{operation.cluster_id}")
    else:
        form.values = {"master_count": "1", "node_count": "1", **form.values}
    return request.render("create.html", templates=dashboard.usable_templates(context, caller))


@pages.at("/clusters/{subject}/resize", "GET POST", slow=True)
def resize(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, _ = dashboard.get_cluster(context, caller, request.subject, "cluster:resize")
    group = cluster.group(form.raw("group")) if form.raw("group") else cluster.default_workers
    if request.is_post:
        count = form.number("node_count", 0)
        remove = [name.removeprefix("remove-") for name in form.values if name.startswith("remove-")]
        if not form.errors:
            with form.catching(remove="has no node ", node_count=f"{_SIZE}|master|flavor"):
                cluster_changes.resize_cluster(context, caller, cluster.uuid, group.uuid, count, remove)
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
    elif form.text("name") != cluster.name:
        form.errors["name"] = f"That is not the cluster's name, {cluster.name}; nothing was deleted"
    else:
        with form.catching():
            clusters.delete_cluster(context, caller, cluster.uuid)
            return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render("delete.html", cluster=cluster)
