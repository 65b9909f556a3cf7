"""The Armada manifest that a template carries."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from moorage.charts.documents import load
from moorage.charts.documents.document import Text
from moorage.charts.manifest import Manifest, ReleaseId
from moorage.charts.package import Charts, Package
from moorage.model.errors import InvalidError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.target import Target
from moorage.services import templates
from moorage.services.context import Context


class Addons(NamedTuple):
    manifest: Manifest
    text: str | None
    """Its values may hold passwords, so only those who could change it get this."""


def set_addons(context: Context, caller: Caller, reference: str, manifest: str, charts: Charts) -> Addons:
    with context.database.read() as tx:
        template = templates.patchable_template(context, tx, caller, reference)
    if template.coe != "kubernetes":
        raise InvalidError(f"Add-ons are Helm charts, which need Kubernetes; {template.name} is for {template.coe}")
    package = Package.of(manifest, charts)
    _store(context, caller, template.uuid, package.pack())
    return Addons(package.manifest(), manifest)


def get_addons(context: Context, caller: Caller, reference: str) -> Addons:
    template = templates.get_template(context, caller, reference)
    with context.database.read() as tx:
        packed = tx.templates.addons(template.uuid, context.sealer)
    if packed is None:
        raise NotFoundError(f"The cluster template {template.name} has no add-ons")
    package = Package.unpack(packed)
    is_own = context.policy.project_scope(caller) in (None, template.project_id)
    may_read = is_own and context.policy.allows(caller, "clustertemplate:update", template)
    return Addons(package.manifest(), package.given.documents[0].content.decode() if may_read else None)


def copy_addons(context: Context, caller: Caller, source: str, copy: str) -> None:
    """It copies nothing unless the caller may read their text."""
    if get_addons(context, caller, source).text is not None:
        with context.database.read() as tx:
            packed = tx.templates.addons(source, context.sealer)
        _store(context, caller, copy, packed)


def remove_addons(context: Context, caller: Caller, reference: str) -> None:
    _store(context, caller, reference, None)


def left_behind(context: Context, before: Target, after: Target) -> list[str]:
    """For an upgrade's plan. An add-on may hold data, so none is uninstalled unasked."""
    return [
        f"Leave the add-on {release} installed, though {after.template.name} does not have it; "
        f"to remove it, run: helm uninstall --namespace {release.namespace} {release.name}"
        for release in sorted(_releases(context, before) - _releases(context, after))
    ]


def _releases(context: Context, target: Target) -> set[ReleaseId]:
    with context.database.read() as tx:
        packed = tx.templates.addons(target.template.uuid, context.sealer)
    manifests = [Package.unpack(packed).manifest()] if packed else []
    if own := context.drivers.get(target.cluster.driver).addon_manifest(target):
        path, settings = own
        manifests.append(load.load(load.Input(documents=[Text(str(path), path.read_bytes())], settings=settings))[0])
    return {chart.release for manifest in manifests for chart in manifest.charts}


def _store(context: Context, caller: Caller, reference: str, packed: str | None) -> None:
    with context.database.write() as tx:
        template = templates.patchable_template(context, tx, caller, reference)
        if packed != tx.templates.addons(template.uuid, context.sealer):
            templates.check_unused(context, tx, template, "its add-ons cannot be changed")
            tx.templates.set_addons(template.uuid, packed, context.sealer)
            tx.templates.save(replace(template, updated_at=datetime.now(UTC)))
