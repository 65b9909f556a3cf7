"""What an import says of each cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from moorage.drivers.contract import Driver
from moorage.model.cluster import Cluster
from moorage.model.provenance import Maker
from moorage.model.status import Status
from moorage.model.template import Template
from moorage.services import label_warnings

Outcome = Literal["new", "refreshed", "unchanged", "left out", "removed"]
_ALWAYS = ("show", "health", "kubeconfigs", "manifests", "federations", "delete")


@dataclass(frozen=True, kw_only=True)
class Entry:
    uuid: str
    name: str
    project_id: str
    outcome: Outcome
    reason: str = ""
    made_by: str = ""
    works: Sequence[str] = ()
    refused: Sequence[str] = ()
    idle_labels: Sequence[str] = ()
    """Those that Moorage does not act on. What they have done to the cluster stays."""


@dataclass
class Report:
    clusters: list[Entry] = field(default_factory=list)
    templates: int = 0
    quotas: int = 0
    warnings: list[str] = field(default_factory=list)


def entry(cluster: Cluster, template: Template, driver: Driver, outcome: Outcome, reason: str = "") -> Entry:
    assert cluster.provenance
    works, refused = [*_ALWAYS, "resize of workers", "delete of node groups"], ["CA rotation", "restore"]
    if cluster.provenance.maker is Maker.HEAT:
        refused += ["upgrade", "new node groups", "resize of masters", "snapshots", "stop"]
    else:
        works += ["resize of masters", "new node groups", "upgrade", "snapshots", "stop"]
    if template.coe != "kubernetes":
        works = [name for name in works if name not in ("kubeconfigs", "manifests")]
    if cluster.status is Status.CREATE_FAILED or cluster.status.deleting:
        works, refused = ["show", "delete"], [f"all else, since it is {cluster.status}"]
    labels = {key: text for group in cluster.nodegroups for key, text in group.labels.items()} | dict(cluster.labels)
    return Entry(
        uuid=cluster.uuid,
        name=cluster.name,
        project_id=cluster.project_id,
        outcome=outcome,
        reason=reason,
        made_by=cluster.provenance.maker,
        works=works,
        refused=refused,
        idle_labels=sorted(labels.keys() - label_warnings.acted_on(driver, template, labels)),
    )
