"""What only the pages read. Each use case asks the rule that the API asks for the same facts."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from moorage.charts import releases
from moorage.drivers.contract import Capability
from moorage.kube.objects import dig
from moorage.model.cluster import Cluster
from moorage.model.credentials import Authority
from moorage.model.errors import MoorageError, NotFoundError
from moorage.model.federation import Federation, FederationView
from moorage.model.identity import Caller
from moorage.model.lookup import Page, as_uuid
from moorage.model.operation import Event, Operation
from moorage.model.status import Status
from moorage.model.template import Template
from moorage.operations.kinds.upgrade import Upgrade
from moorage.pki import certificates
from moorage.services import addons, admission, federation_rollouts, federations, label_warnings, templates, upgrades
from moorage.services.context import Context
from moorage.store import search
from moorage.store.search import Brief, ClusterRow, Totals, Usage
from moorage.util import origin

Condition = search.Condition

PAGE_SIZE = 25
_HISTORY_SIZE, _MOST_STEPS = 8, 200
_RULES = {
    "resize": "cluster:resize",
    "upgrade": "cluster:upgrade",
    "steer": "operation:update",
    "kubeconfig": "certificate:create",
    "apply": "cluster:change_releases",
    "releases": "cluster:get_releases",
    "delete": "cluster:delete",
    "stop": "cluster:stop",
    "start": "cluster:start",
    "snapshots": "snapshot:get_all",
    "take snapshot": "snapshot:create",
    "restore": "snapshot:restore",
    "download snapshot": "snapshot:download",
    "delete snapshot": "snapshot:delete",
    "schedule": "schedule:get",
    "change schedule": "schedule:update",
    "add group": "nodegroup:create",
    "change group": "nodegroup:update",
    "delete group": "nodegroup:delete",
}
_CAPABILITIES = {
    "stop": Capability.STOP,
    "start": Capability.STOP,
    "snapshots": Capability.SAVE_ETCD,
    "take snapshot": Capability.SAVE_ETCD,
    "restore": Capability.RESTORE,
}
_NEED_IT_RUNNING = {
    "resize",
    "upgrade",
    "apply",
    "releases",
    "take snapshot",
    "restore",
    "add group",
    "change group",
    "delete group",
}
_FEDERATION_RULES = {
    "members": "federation:update",
    "upgrade": "cluster:upgrade",
    "apply": "cluster:change_releases",
    "resume": "cluster:change_releases",
    "steer": "operation:update",
    "delete": "federation:delete",
}
_CA_NAMES = {Authority.KUBERNETES: "Cluster", Authority.ETCD: "etcd", Authority.FRONT_PROXY: "Front proxy"}
_CROSS_PROJECT_RULES = {
    "upgrade": "cluster:upgrade",
    "steer": "cluster:upgrade",
    "delete": "cluster:delete",
    "snapshots": "cluster:get_one",
    "schedule": "cluster:get_one",
}


@dataclass(frozen=True)
class Results:
    clusters: list[ClusterRow]
    matches: int
    page: int
    pages: int
    totals: Totals
    nodes: int
    spans_projects: bool


class OperationLog(NamedTuple):
    operation: Operation
    events: list[Event]
    left_out: int
    """How many events came before these."""
    summary: str


class History(NamedTuple):
    unfinished: list[OperationLog]
    finished: list[OperationLog]
    older: str | None
    """The marker of the next page."""


class TemplateDetails(NamedTuple):
    clusters: list[Brief]
    addons: addons.Addons | None
    warnings: list[str]


class StoppedUpgrade(NamedTuple):
    operation: Operation
    kind: Upgrade
    template: Template | None
    """None once it has been deleted."""
    earlier: list[Template]


class LooseEnds(NamedTuple):
    upgrade: StoppedUpgrade | None
    failed_apply: Operation | None


class Release(NamedTuple):
    namespace: str
    name: str
    revision: int
    status: str
    chart: str
    manifest: str | None


class Expiry(NamedTuple):
    subject: str
    time: datetime


def search_clusters(context: Context, caller: Caller, terms: str, condition: Condition | None, page: int) -> Results:
    """A page past the last gives the last."""
    context.policy.require(caller, "cluster:detail")
    project_id = context.policy.project_scope(caller, "cluster:detail_all_projects")
    with context.database.read() as tx:
        matches = search.count(tx.connection, project_id, terms, condition)
        pages = max(1, -(-matches // PAGE_SIZE))
        page = min(max(page, 1), pages)
        found = search.find(tx.connection, project_id, terms, condition, (page - 1) * PAGE_SIZE, PAGE_SIZE)
        totals, nodes = search.totals(tx.connection, project_id), tx.clusters.count(project_id)[1]
    return Results(found, matches, page, pages, totals, nodes, spans_projects=project_id is None)


def quota_use(context: Context, caller: Caller) -> list[Usage]:
    """The caller's project first; then, for an admin, the others, from the fullest."""
    context.policy.require(caller, "quota:get")
    with context.database.read() as tx:
        found = search.usage(
            tx.connection, context.policy.project_scope(caller, "quota:get_all"), context.default_quota
        )
    by_id = {item.project_id: item for item in found}
    own = by_id.pop(caller.project_id, Usage(caller.project_id, "", 0, context.default_quota))
    others = sorted(by_id.values(), key=lambda item: (-item.used / max(item.limit, 1), item.project))
    return [own._replace(project=caller.project_name), *others]


def template_use(context: Context, caller: Caller, page: Page) -> list[tuple[Template, int]]:
    """Each with the number of its clusters that the caller may see."""
    found = templates.list_templates(context, caller, page, whole=True)
    project_id = context.policy.project_scope(caller, "cluster:get_all_all_projects")
    with context.database.read() as tx:
        counts = search.clusters_by_template(tx.connection, project_id, [template.uuid for template in found])
    return [(template, counts.get(template.uuid, 0)) for template in found]


def usable_templates(context: Context, caller: Caller) -> list[Template]:
    return [item for item in _offered_templates(context, caller) if not driver_refusal(context, caller, item.driver)]


def template_refusals(context: Context, caller: Caller) -> list[str]:
    """Why some templates are not among the usable ones."""
    drivers = sorted({item.driver for item in _offered_templates(context, caller)})
    return [refusal for driver in drivers if (refusal := driver_refusal(context, caller, driver))]


def template_details(context: Context, caller: Caller, template: Template) -> TemplateDetails:
    project_id, found = context.policy.project_scope(caller, "cluster:get_all_all_projects"), None
    with context.database.read() as tx:
        may_list = context.policy.allows(caller, "cluster:get_all")
        users = search.briefs(tx.connection, project_id, search.made_from(template.uuid)) if may_list else []
    with suppress(NotFoundError):
        found = addons.get_addons(context, caller, template.uuid)
    with suppress(MoorageError):  # Its driver may have been disabled since.
        label_warnings.check(context.drivers.get(template.driver), template, template.labels, {})
    call = origin.current.get()
    return TemplateDetails(users, found, call.warnings if call else [])


def free_clusters(context: Context, caller: Caller) -> list[Brief]:
    """The Kubernetes clusters of the caller's project that are in no federation."""
    context.policy.require(caller, "cluster:get_all")
    with context.database.read() as tx:
        return search.briefs(tx.connection, caller.project_id, search.free_to_join())


def clusters_by_uuid(context: Context, caller: Caller, uuids: Collection[str]) -> dict[str, Brief]:
    with context.database.read() as tx:
        found = search.briefs(tx.connection, context.policy.project_scope(caller), search.among(uuids))
    return {item.uuid: item for item in found}


def project_name(context: Context, caller: Caller, project_id: str) -> str:
    if project_id == caller.project_id:
        return caller.project_name
    if context.policy.project_scope(caller) is not None:
        return "another project"
    with context.database.read() as tx:
        return search.project_name(tx.connection, project_id)


def name_of(context: Context, caller: Caller, uuid: str) -> str:
    """What to call, in a message, something that the caller may see. Anything else keeps its UUID."""
    project_id = context.policy.project_scope(caller)
    with context.database.read() as tx:
        if found := tx.templates.find(uuid, project_id) or tx.clusters.find(uuid, project_id):
            return found[0].name
        operation = tx.operations.get(uuid)
    is_seen = operation and project_id in (None, operation.project_id)
    return f"of {operation.created_at:%H:%M} UTC" if operation and is_seen else uuid


def loose_ends(context: Context, caller: Caller, cluster: Cluster) -> LooseEnds:
    """What a cluster's status does not tell."""
    if not context.policy.allows(caller, "operation:get"):
        return LooseEnds(None, None)
    with context.database.read() as tx:
        apply_id, upgrade = search.failed_apply(tx.connection, cluster.uuid), None
        if stopped := upgrades.stopped_upgrade(tx, cluster):
            operation, kind = stopped
            known = tx.templates.by_uuid([kind.template, *kind.origins])
            before = [known[uuid] for uuid in kind.origins if uuid in known and uuid != kind.template]
            upgrade = StoppedUpgrade(operation, kind, known.get(kind.template), before)
        return LooseEnds(upgrade, tx.operations.get(apply_id) if apply_id else None)


def federation_of(context: Context, caller: Caller, cluster: Cluster) -> Federation | None:
    with context.database.read() as tx:
        federation = tx.federations.of_cluster(cluster.uuid)
    return federation if federation and context.policy.allows(caller, "federation:get", federation) else None


def get_federation(context: Context, caller: Caller, reference: str, rule: str) -> FederationView:
    """`rule` is that of the page's action, as for a cluster."""
    with context.database.read() as tx:
        federation = federations.find(context, tx, caller, reference, rule, federations.READ_ANY)
        context.policy.require(caller, "federation:get", federation)
        return federations.view(tx, federation)


def federation_actions(context: Context, caller: Caller, view: FederationView) -> set[str]:
    """What is worth a button, as for a cluster."""
    federation, allows = view.federation, context.policy.allows
    names = {name for name, rule in _FEDERATION_RULES.items() if allows(caller, rule, federation)}
    if not allows(caller, "federation:update", federation):
        names &= {"steer", "delete"}
    if federation.project_id != caller.project_id:
        names &= {name for name in ("steer", "members", "delete") if context.policy.is_admin(caller)}
    with context.database.read() as tx:
        if view.status.endswith("_IN_PROGRESS") or not federation_rollouts.stopped_rollout(tx, federation.uuid):
            names -= {"resume"}
    if not view.members:
        names -= {"upgrade", "apply"}
    return set() if view.status == "DELETE_IN_PROGRESS" else names


def get_cluster(
    context: Context, caller: Caller, reference: str, rule: str = "cluster:get"
) -> tuple[Cluster, Template]:
    """`rule` is that of the page's action. It is asked first, since the first names a request in the audit trail."""
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference, "cluster:get_one_all_projects")
        context.policy.require(caller, rule, cluster)
        context.policy.require(caller, "cluster:get", cluster)
        return cluster, context.target(tx, cluster).template


def allowed_actions(context: Context, caller: Caller, cluster: Cluster, template: Template) -> set[str]:
    """What is worth a button. The use cases behind the buttons still decide for themselves."""
    allows = context.policy.allows
    names = {name for name, rule in _RULES.items() if allows(caller, rule, cluster)}
    if cluster.project_id != caller.project_id:
        names &= {name for name, rule in _CROSS_PROJECT_RULES.items() if allows(caller, f"{rule}_all_projects")}
    if driver_refusal(context, caller, cluster.driver):
        names &= {"releases", "delete", "snapshots", "schedule"}
    if template.coe != "kubernetes" or not cluster.api_address or cluster.status is Status.CREATE_IN_PROGRESS:
        names -= {"kubeconfig", "apply", "releases", "snapshots"}
    capabilities = driver.capabilities if (driver := context.drivers.enabled.get(cluster.driver)) else frozenset()
    names -= {name for name, needed in _CAPABILITIES.items() if needed not in capabilities}
    if cluster.stopped_at:
        names -= {*_NEED_IT_RUNNING, *(() if cluster.status.failed else ("stop",))}
    elif not (cluster.status.failed and _last_action(context, cluster) == "start"):
        names -= {"start"}
    if cluster.status is Status.CREATE_FAILED or cluster.status.deleting:
        names &= set() if cluster.status is Status.DELETE_IN_PROGRESS else {"delete"}
    return names


def history(context: Context, caller: Caller, cluster_id: str, marker: str | None) -> History:
    """It outlives the cluster. The newest of the finished come first."""
    context.policy.require(caller, "operation:get")
    project_id = context.policy.project_scope(caller, "cluster:get_one_all_projects")
    if not (uuid := as_uuid(cluster_id)):
        raise NotFoundError(f"There is no cluster {cluster_id!r}")
    with context.database.read() as tx:
        unfinished = [item for item in tx.operations.unfinished(uuid) if project_id in (None, item.project_id)]
        page = Page(limit=_HISTORY_SIZE + len(unfinished) + 1, marker=marker, descending=True)
        finished = [item for item in tx.operations.page(project_id, uuid, page) if item.state.finished]
        now, past = (
            [OperationLog(item, *search.last_events(tx.connection, item.uuid, _MOST_STEPS)) for item in items]
            for items in (unfinished, finished[:_HISTORY_SIZE])
        )
    return History(now, past, past[-1].operation.uuid if len(finished) > _HISTORY_SIZE else None)


def list_releases(context: Context, caller: Caller, reference: str) -> list[Release]:
    cluster = admission.find(context, caller, reference, "cluster:get_releases")
    admission.require_kubernetes(context, cluster, "Releases")
    target = context.read_target(cluster)
    found = context.charts.run(target, lambda work: releases.find(work.api))
    return [
        Release(
            namespace=release.namespace,
            name=release.name,
            revision=latest.number,
            status=latest.status,
            chart=" ".join(dig(latest.record, "chart", "metadata", key, default="") for key in ("name", "version")),
            manifest=latest.labels.get(releases.MANIFEST_LABEL),
        )
        for release, (*_, latest) in found.items()
        if latest.status != "uninstalled"
    ]


def expiries(context: Context, caller: Caller, reference: str) -> tuple[list[Expiry], str | None]:
    """The soonest first; with the reason, if the driver could not tell of the nodes."""
    cluster, _ = get_cluster(context, caller, reference)
    with context.database.read() as tx:
        target = context.target(tx, cluster)
        found = [
            Expiry(f"{_CA_NAMES[kind]} CA{', outgoing' if age else ''}", certificates.expiry(certificate))
            for kind in Authority
            for age, certificate in enumerate(tx.keys.certificates(cluster.uuid, kind).values())
        ]
    try:
        machines, error = context.drivers.get(cluster.driver).observe(target).machines, None
    except MoorageError as cause:
        machines, error = (), str(cause)
    if times := [machine.certified_at for machine in machines if machine.certified_at]:
        found.append(Expiry("Oldest node", min(times) + context.certificate_lifetime))
    return sorted(found, key=lambda item: item.time), error


def driver_refusal(context: Context, caller: Caller, driver: str) -> str | None:
    """Why the caller may not use it."""
    try:
        context.driver_for(caller, driver)
    except MoorageError as error:
        return str(error)
    return None


def _last_action(context: Context, cluster: Cluster) -> str | None:
    with context.database.read() as tx:
        return next((item.action for item in tx.operations.newest(cluster.uuid, 1)), None)


def _offered_templates(context: Context, caller: Caller) -> list[Template]:
    found = templates.list_templates(context, caller, Page(sort_key="name"), whole=True)
    is_admin = context.policy.is_admin(caller)
    return [item for item in found if is_admin or not item.hidden]
