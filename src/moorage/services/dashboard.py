"""What only the pages read. Each use case asks the rule that the API asks for the same facts."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from moorage.charts import releases
from moorage.drivers.contract import Capability
from moorage.kube.objects import dig
from moorage.model.cluster import Cluster
from moorage.model.credentials import Authority
from moorage.model.errors import ForbiddenError, MoorageError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import Page, as_uuid
from moorage.model.operation import Event, Operation
from moorage.model.status import Status
from moorage.model.template import Template
from moorage.pki import certificates
from moorage.services import admission, templates
from moorage.services.context import Context
from moorage.store import search
from moorage.store.search import ClusterRow, Totals, Usage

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
    "schedule": "schedule:get",
}
_CAPABILITIES = {"stop": Capability.STOP, "start": Capability.STOP, "snapshots": Capability.SAVE_ETCD}
_CA_NAMES = {Authority.KUBERNETES: "Cluster", Authority.ETCD: "etcd", Authority.FRONT_PROXY: "Front proxy"}
_CROSS_PROJECT_RULES = {"upgrade": "cluster:upgrade", "steer": "cluster:upgrade", "delete": "cluster:delete"}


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
    found = templates.list_templates(context, caller, Page(sort_key="name"), whole=True)
    is_admin = context.policy.is_admin(caller)
    return [item for item in found if (is_admin or not item.hidden) and _may_use_driver(context, caller, item.driver)]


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
    if not _may_use_driver(context, caller, cluster.driver):
        names &= {"releases", "delete"}
    if template.coe != "kubernetes" or not cluster.api_address or cluster.status is Status.CREATE_IN_PROGRESS:
        names -= {"kubeconfig", "apply", "releases", "snapshots"}
    capabilities = driver.capabilities if (driver := context.drivers.enabled.get(cluster.driver)) else frozenset()
    names -= {name for name, needed in _CAPABILITIES.items() if needed not in capabilities}
    if cluster.stopped_at:
        names -= {"resize", "upgrade", "apply", "releases", *(() if cluster.status.failed else ("stop",))}
    elif not cluster.status.failed:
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


def _may_use_driver(context: Context, caller: Caller, driver: str) -> bool:
    if driver not in context.drivers.enabled:
        return False
    try:
        context.driver_for(caller, driver)
    except ForbiddenError:
        return False
    return True
