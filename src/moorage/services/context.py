"""What every use case works with."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TypeVar

from moorage.auth.keystone import Keystone
from moorage.auth.policy import Policy
from moorage.auth.throttle import Throttle
from moorage.drivers.contract import Driver, Target
from moorage.model import limits
from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, ForbiddenError, NotFoundError
from moorage.model.federation import Federation
from moorage.model.identity import Caller
from moorage.model.overview import ClusterOverview
from moorage.model.template import Template
from moorage.operations.dependencies import Dependencies
from moorage.services import label_warnings
from moorage.store.database import Transaction

Record = TypeVar("Record", Cluster, ClusterOverview, Federation, Template)
_WORDS = ("anchor", "beacon", "buoy", "cove", "harbour", "jetty", "keel", "lagoon", "pier", "quay", "tide", "wharf")


@dataclass(frozen=True, kw_only=True)
class Context(Dependencies):
    policy: Policy
    throttle: Throttle
    keystone: Keystone | None
    """None where identity is built in."""
    token_lifetime: timedelta
    default_quota: int

    def driver_for(self, caller: Caller, name: str) -> Driver:
        """The driver, for a use that gives the caller power over its machines."""
        driver = self.drivers.get(name)
        self.policy.require_driver_access(caller, name, admins_only=driver.admins_only)
        return driver

    def check_cluster(self, caller: Caller, target: Target) -> None:
        """It may be slow, so it runs before a write, which makes others wait."""
        cluster, driver = target.cluster, self.driver_for(caller, target.cluster.driver)
        limits.check_size(cluster)
        label_warnings.check_bounds(driver, cluster)
        if self.replica.can_reach(cluster.host):
            driver.check_cluster(target, caller)
            return
        # Its own host's room is for the operation to find out.
        for group in cluster.nodegroups:
            template = replace(target.template_of(group), image_id=group.image_id, flavor_id=group.flavor_id)
            driver.check_template(replace(template, labels=group.labels), caller)

    def find_cluster(
        self, tx: Transaction, caller: Caller, reference: str, all_projects_rule: str | None = None
    ) -> Cluster:
        return self.find(tx.clusters.find, "cluster", caller, reference, all_projects_rule)

    def find_template(
        self, tx: Transaction, caller: Caller, reference: str, all_projects_rule: str | None = None
    ) -> Template:
        return self.find(tx.templates.find, "cluster template", caller, reference, all_projects_rule)

    def find_usable_template(self, tx: Transaction, caller: Caller, reference: str) -> Template:
        template = self.find_template(tx, caller, reference, "clustertemplate:get_one_all_projects")
        if template.hidden and not self.policy.is_admin(caller):
            raise ForbiddenError(f"The cluster template {template.name} is hidden, so only an admin may use it")
        return template

    def find_again(self, tx: Transaction, cluster: Cluster) -> Cluster:
        return _only(tx.clusters.find(cluster.uuid, None), "cluster", cluster.name)

    def find(
        self,
        query: Callable[[str, str | None], list[Record]],
        kind: str,
        caller: Caller,
        reference: str,
        all_projects_rule: str | None,
    ) -> Record:
        """`all_projects_rule` is the rule that lets an admin into other projects. A name in their own comes first."""
        found = query(reference, caller.project_id)
        if not found and all_projects_rule and self.policy.project_scope(caller, all_projects_rule) is None:
            found = query(reference, None)
        return _only([item for item in found if item.project_id == caller.project_id] or found, kind, reference)


def made_up_name(kind: str) -> str:
    return f"{secrets.choice(_WORDS)}-{secrets.randbelow(1000)}-{kind}"


def _only(found: list[Record], kind: str, reference: str) -> Record:
    if not found:
        raise NotFoundError(f"There is no {kind} {reference!r}")
    if len(found) > 1:
        uuids = ", ".join(record.uuid for record in found[:5])
        raise ConflictError(f"{len(found)} {kind}s are named {reference!r}; use a UUID instead: {uuids}")
    return found[0]
