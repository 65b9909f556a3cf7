"""A cluster's snapshots, and the restore of one."""

from starlette.responses import Response, StreamingResponse

from moorage.model.errors import NotFoundError
from moorage.services import dashboard, snapshots
from moorage.web.page_request import PageRequest, Pages

pages = Pages()


@pages.at("/clusters/{subject}/snapshots", "GET POST", slow=True)
def list_snapshots(request: PageRequest) -> Response:
    context, caller, form, subject = request.context, request.caller, request.form, request.subject
    with form.catching():
        if request.is_post and (chosen := form.raw("download")):
            found, contents = snapshots.download(context, caller, subject, chosen)
            headers = {
                "Content-Disposition": f'attachment; filename="{found.uuid}.db"',
                "Content-Length": str(found.size),
            }
            return StreamingResponse(contents, media_type="application/octet-stream", headers=headers)
        if request.is_post:
            operation, _ = snapshots.create_snapshot(context, caller, subject)
            return request.redirect(f"/clusters/{operation.cluster_id}/snapshots")
    cluster, template = dashboard.get_cluster(context, caller, subject)
    history = dashboard.history(context, caller, cluster.uuid, None) if request.may("operation:get") else None
    return request.render(
        "snapshots.html",
        cluster=cluster,
        snapshots=snapshots.list_snapshots(context, caller, cluster.uuid),
        allowed_actions=dashboard.allowed_actions(context, caller, cluster, template),
        is_taking=bool(history and any(item.operation.action == "snapshot" for item in history.unfinished)),
    )


@pages.at("/clusters/{subject}/snapshots/{snapshot}", "GET POST", slow=True)
def restore_or_delete(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    deletes, wanted = form.flag("delete"), request.http.path_params["snapshot"]
    cluster, _ = dashboard.get_cluster(
        context, caller, request.subject, f"snapshot:{'delete' if deletes else 'restore'}"
    )
    if not (found := [item for item in snapshots.list_snapshots(context, caller, cluster.uuid) if item.uuid == wanted]):
        raise NotFoundError(f"The cluster {cluster.name} has no such snapshot")
    with form.catching():
        if not request.is_post:
            form.values = {}  # A link must not be able to fill in the confirmation.
        elif deletes:
            snapshots.delete_snapshot(context, caller, cluster.uuid, wanted)
            return request.redirect(f"/clusters/{cluster.uuid}/snapshots")
        elif form.confirms("cluster", cluster.name, "restored"):
            snapshots.restore(context, caller, cluster.uuid, wanted)
            return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render("snapshot.html", cluster=cluster, snapshot=found[0], deletes=deletes)
