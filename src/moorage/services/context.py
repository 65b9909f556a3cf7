"""What every use case works with."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from moorage.auth.keystone import Keystone
from moorage.auth.policy import Policy
from moorage.drivers.contract import Driver
from moorage.drivers.registry import Registry
from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.template import Template
from moorage.operations.queue import Queue
from moorage.pki.sealing import Sealer
from moorage.store.database import Database, Transaction

Record = TypeVar("Record", Cluster, Template)
_WORDS = ("anchor", "beacon", "buoy", "cove", "harbour", "jetty", "keel", "lagoon", "pier", "quay", "tide", "wharf")


@dataclass(frozen=True, kw_only=True)
class Context:
    database: Database
    drivers: Registry
    queue: Queue
    sealer: Sealer
    uploads: Path
    policy: Policy
    keystone: Keystone | None
    """None where identity is built in."""
    token_lifetime: timedelta
    default_quota: int

    def driver_for(self, caller: Caller, name: str) -> Driver:
        """The driver, for a use that gives the caller power over its machines."""
        driver = self.drivers.get(name)
        self.policy.require_driver_access(caller, name, admins_only=driver.admins_only)
        return driver

    def find_cluster(self, tx: Transaction, caller: Caller, reference: str, abroad: str | None = None) -> Cluster:
        """`abroad` is the rule that lets an admin into other projects. A name in their own comes first."""
        found = tx.clusters.find(reference, caller.project_id)
        if not found and abroad and self.policy.reach(caller, abroad) is None:
            found = tx.clusters.find(reference, None)
        return _only(found, "cluster", reference)

    def find_again(self, tx: Transaction, cluster: Cluster) -> Cluster:
        return _only(tx.clusters.find(cluster.uuid, None), "cluster", cluster.name)

    def find_template(self, tx: Transaction, caller: Caller, reference: str, abroad: str | None = None) -> Template:
        found = tx.templates.find(reference, caller.project_id)
        if not found and abroad and self.policy.reach(caller, abroad) is None:
            found = tx.templates.find(reference)
        return _only(found, "cluster template", reference)


def made_up_name(kind: str) -> str:
    return f"{secrets.choice(_WORDS)}-{secrets.randbelow(1000)}-{kind}"


def _only(found: list[Record], kind: str, reference: str) -> Record:
    if not found:
        raise NotFoundError(f"There is no {kind} {reference!r}")
    if len(found) > 1:
        uuids = ", ".join(record.uuid for record in found[:5])
        raise ConflictError(f"{len(found)} {kind}s are named {reference!r}; use a UUID instead: {uuids}")
    return found[0]
