"""Reads all that an import needs of Magnum, before anything is written."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

from moorage.drivers.openstack.connections import Cloud
from moorage.drivers.openstack.lookups import Lookups
from moorage.model.cluster import Cluster
from moorage.model.credentials import Authority, Keyring
from moorage.model.errors import InvalidError, NotFoundError
from moorage.model.quota import Quota
from moorage.model.template import Template
from moorage.operations.magnum import certificates as stores
from moorage.operations.magnum import leftovers, records
from moorage.operations.magnum.records import Row
from moorage.operations.magnum.source import Source
from moorage.pki import certificates
from moorage.services.magnum_import.report import Entry
from moorage.store import magnum

_CAS = {
    Authority.KUBERNETES: "ca_cert_ref",
    Authority.ETCD: "etcd_ca_cert_ref",
    Authority.FRONT_PROXY: "front_proxy_ca_cert_ref",
}


class Selection(NamedTuple):
    """With neither, everything."""

    project: str | None = None
    cluster: str | None = None

    def has(self, project_id: str, *names: str | None) -> bool:
        return self.project in (None, project_id) and (self.cluster is None or self.cluster in names)

    def check(self, found: Sequence[str]) -> None:
        """`found` are the UUIDs of the clusters that it has."""
        if self.cluster and not found:
            raise NotFoundError(f"There is no such cluster {self.cluster!r}")
        if self.cluster and len(found) > 1:
            raise InvalidError(f"{len(found)} clusters are named {self.cluster!r}; use a UUID: {', '.join(found[:5])}")


class Arrival(NamedTuple):
    cluster: Cluster
    keyring: Keyring
    state: Mapping[str, Any]


@dataclass
class Found:
    templates: dict[str, Template] = field(default_factory=dict)
    quotas: list[Quota] = field(default_factory=list)
    clusters: list[Arrival] = field(default_factory=list)
    left_out: list[Entry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read(source: Source, cloud: Cloud, selection: Selection) -> Found:
    """A project gets the public templates too, since its users make clusters from them."""
    tables, found, groups = magnum.read(source.database_url), Found(), defaultdict(list)
    rows = [row for row in tables["cluster"] if selection.has(row["project_id"], row["uuid"], row["name"])]
    selection.check([row["uuid"] for row in rows])
    for row in tables["nodegroup"]:
        groups[row["cluster_id"]].append(row)
    templates, used = (
        {row["uuid"]: row for row in tables["cluster_template"]},
        {row["cluster_template_id"] for row in rows},
    )
    quotas = [row for row in tables["quotas"] if row["resource"] == "Cluster" and selection.has(row["project_id"])]
    if selection.project and not any(
        row["project_id"] == selection.project for row in (*rows, *templates.values(), *quotas)
    ):
        raise NotFoundError(f"Magnum has nothing of a project with the id {selection.project!r}")
    found.quotas = list(map(records.quota_of, quotas))
    version_of = cache(partial(_version_of_image, cloud, found.warnings))
    for uuid, row in templates.items():
        if uuid in used or selection.has(row["project_id"]) or (row["public"] and not selection.cluster):
            needs_it = records.driver_of(row) == records.CLUSTER_API and "kube_tag" not in (row["labels"] or "")
            found.templates[uuid] = records.template_of(row, version_of(row["image_id"]) if needs_it else None)

    references = [row[column] for row in rows for column in _CAS.values() if row.get(column)]
    stored = stores.read(source, cloud, references, tables["x509keypair"])
    for row in rows:
        try:
            if not (template := templates.get(row["cluster_template_id"])):
                raise InvalidError("Its template has been deleted")
            cluster = records.cluster_of(row, groups[row["uuid"]], template, source.namespace_prefix)
            found.clusters.append(Arrival(cluster, _keyring(row, stored), leftovers.as_state(source, row)))
        except InvalidError as error:
            names = {"uuid": row["uuid"], "name": row["name"] or "", "project_id": row["project_id"]}
            found.left_out.append(Entry(**names, outcome="left out", reason=str(error)))
    return found


def _keyring(row: Row, stored: Mapping[str, stores.Parts]) -> Keyring:
    """It has no key for service accounts: an imported cluster's masters hand on the one that they have."""
    if not row["ca_cert_ref"] and row["status"] in ("CREATE_FAILED", "DELETE_FAILED"):
        return Keyring({0: certificates.new_cas(row["uuid"], 0)}, "")
    authorities = {}
    for kind, column in _CAS.items():
        # Before Magnum had three CAs, the one did all.
        if not (parts := stored.get(reference := row.get(column) or row["ca_cert_ref"])):
            raise InvalidError(f"Its {kind} CA, {reference}, is not in Magnum's store of certificates")
        try:
            pems = parts.get("certificate") or "", parts.get("private_key") or ""
            authorities[kind] = certificates.unlocked(*pems, parts.get("private_key_passphrase"))
        except (ValueError, TypeError) as error:
            raise InvalidError(f"Its {kind} CA, {reference}, cannot be read: {error}") from None
    return Keyring({0: authorities}, "")


def _version_of_image(cloud: Cloud, warnings: list[str], image: str) -> str | None:
    with suppress(InvalidError), cloud.as_service() as connection:
        if version := Lookups(connection).image(image).version({}):
            return version
    warnings.append(f"The image {image} is gone or names no version, so no cluster can be upgraded to its templates")
    return None
