"""Armada's use cases, on a Moorage cluster or through the operator's kubeconfig."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from moorage.charts import apply, maintenance, plan, releases, results
from moorage.charts.deploy import Options
from moorage.charts.documents import load
from moorage.charts.documents.document import Text
from moorage.charts.documents.problems import Problem
from moorage.charts.manifest import ReleaseId
from moorage.charts.package import Charts, Package
from moorage.charts.sources import hrefs
from moorage.charts.workspace import Workspace
from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import ForbiddenError, InvalidError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import as_uuid
from moorage.model.operation import Operation
from moorage.services import admission, operations
from moorage.services.context import Context

Result = TypeVar("Result")
_READING_RULES = ("armada:validate_manifest", "armada:get_release", "tiller:get_status")
_MOST_HREFS = 100


class Armada:
    """Making one checks the caller's right to it, so nothing is read or fetched for someone who has none."""

    def __init__(self, context: Context, caller: Caller, cluster: str | None, rule: str) -> None:
        self._context, self._caller, self._work = context, caller, context.charts
        self._cluster: Cluster | None = None
        if cluster is None:
            context.policy.require(caller, rule)
            if self._work.operators_kubeconfig is None and rule != "armada:validate_manifest":
                raise NotFoundError(
                    "The operator has set no armada_kubeconfig; for a Moorage cluster, use /armada/CLUSTER/api/v1.0"
                )
        elif rule in _READING_RULES:
            self._cluster = admission.find(context, caller, cluster, "cluster:get_releases")
        else:
            self._cluster = admission.find(context, caller, cluster, "cluster:change_releases")
            context.driver_for(caller, self._cluster.driver)
        if self._cluster:
            admission.require_kubernetes(context, self._cluster, "Manifests")
            changes.check_not_stopped(self._cluster)

    def read(self, locations: Sequence[str]) -> list[Text]:
        if not 0 < len(locations) <= _MOST_HREFS:
            raise InvalidError(f"Give from 1 to {_MOST_HREFS} hrefs")
        policy, token = self._work.setup.policy, self._caller.token or None
        return [text for location in locations for text in asyncio.run(hrefs.read(location, policy, token))]

    def validate(self, given: load.Input) -> list[Problem]:
        """Returns the warnings, and raises for an error."""
        return load.load(given, any_manifest=True)[1]

    def apply(
        self, given: load.Input, options: Options, *, dry_run: bool, charts: Charts | None = None
    ) -> Operation | dict[str, Any]:
        """Armada's message; or, for a Moorage cluster, the operation that will have it."""
        package = Package(given, options, charts or {})
        manifest = package.manifest()
        if dry_run:
            planned = self._run(lambda work: plan.plan(work, manifest, cleanup=options.cleanup))
            if (outcome := plan.as_outcome(planned)).failed:
                raise apply.ApplyError(outcome)
            return results.message(outcome, planned)
        if self._cluster is None:
            return results.message(self._run(lambda work: apply.apply(work, manifest, options)))
        return operations.submit_apply(self._context, self._caller, self._cluster, manifest.name, package.pack())

    def releases(self) -> list[ReleaseId]:
        found = self._run(lambda work: releases.find(work.api))
        return [release for release, (*_, latest) in found.items() if latest.status != "uninstalled"]

    def helm_version(self) -> str:
        """It raises unless the cluster answers too."""

        async def ask(work: Workspace) -> str:
            await work.api.send("GET", "/version")
            return await work.helm.version()

        return self._run(ask)

    def test_release(self, name: str, namespace: str | None, *, cleanup: bool) -> maintenance.Tests:
        return self._run(lambda work: maintenance.test_release(work, name, namespace, cleanup=cleanup))

    def test_manifest(self, given: load.Input, *, enable_all: bool, cleanup: bool) -> maintenance.Tests:
        manifest, _ = load.load(given)
        return self._run(lambda work: maintenance.test_manifest(work, manifest, enable_all=enable_all, cleanup=cleanup))

    def roll_back(self, name: str, how: maintenance.Rollback) -> None:
        self._run(lambda work: maintenance.roll_back(work, name, how))

    def _run(self, task: Callable[[Workspace], Awaitable[Result]]) -> Result:
        if self._cluster is None:
            return self._work.run(None, task)
        with self._context.database.read() as tx:
            target = self._context.target(tx, self._context.find_again(tx, self._cluster))
        return self._work.run(target, task)


def metrics(context: Context, caller: Caller | None, cluster: str | None) -> bytes:
    """Armada serves metrics to anyone. A cluster's metrics name its manifests, so they need its UUID or a token."""
    if cluster and caller:
        cluster = admission.find(context, caller, cluster, "cluster:get_releases").uuid
    elif cluster:
        with context.database.read() as tx:
            found = tx.clusters.get(cluster) if as_uuid(cluster) else None
        if found is None:
            raise ForbiddenError("Without a token, a cluster's metrics need its UUID in the path")
        cluster = found.uuid
    return context.charts.meters.text(cluster)
