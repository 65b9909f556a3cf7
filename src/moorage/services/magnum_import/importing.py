"""Stores what was read from Magnum, and takes it out again. Each is one transaction, and neither calls a cluster."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from moorage.drivers.openstack.connections import Cloud
from moorage.model.cluster import Cluster
from moorage.model.credentials import Authority
from moorage.model.errors import InvalidError
from moorage.model.operation import Operation, State
from moorage.operations.dependencies import Dependencies
from moorage.operations.kinds.import_cluster import Import
from moorage.operations.magnum.source import Source
from moorage.pki import certificates
from moorage.services.magnum_import import reading, report
from moorage.services.magnum_import.reading import Arrival, Selection
from moorage.services.magnum_import.report import Entry, Outcome, Report
from moorage.store import magnum
from moorage.store.database import Transaction
from moorage.store.driver_state import first_state

_SOON = timedelta(days=90)


def import_magnum(deps: Dependencies, source: Source, cloud: Cloud, selection: Selection, *, dry_run: bool) -> Report:
    found = reading.read(source, cloud, selection)
    if missing := {item.cluster.driver for item in found.clusters} - deps.drivers.enabled.keys():
        raise InvalidError(
            f"Those clusters need more drivers; add to the setting enabled_drivers: {', '.join(sorted(missing))}"
        )
    result = Report(warnings=found.warnings)
    for name in sorted({item.driver for item in found.templates.values()} - deps.drivers.enabled.keys()):
        result.warnings.append(f"Some templates can make new clusters only once enabled_drivers has {name}")
    with magnum.refusing_clashes(), deps.database.read() if dry_run else deps.database.write() as tx:
        known = tx.templates.by_uuid(found.templates)
        templates = [item for item in found.templates.values() if item.uuid not in known]
        quotas = [item for item in found.quotas if not tx.quotas.get(item.project_id)]
        result.templates, result.quotas = len(templates), len(quotas)
        for template in () if dry_run else templates:
            tx.templates.add(template)
            tx.imports.note("template", template.uuid)
        for quota in () if dry_run else quotas:
            tx.quotas.add(quota)
            tx.imports.note("quota", quota.project_id)
        for arrival in found.clusters:
            cluster, (outcome, reason) = arrival.cluster, _decide(tx, arrival.cluster)
            if outcome != "unchanged" and not dry_run:
                _store(deps, tx, arrival)
            template, driver = found.templates[cluster.cluster_template_id], deps.drivers.get(cluster.driver)
            result.clusters.append(report.entry(cluster, template, driver, outcome, reason))
            ends = certificates.expiry(arrival.keyring.generations[0][Authority.KUBERNETES].certificate)
            if ends < datetime.now(UTC) + _SOON:
                result.warnings.append(
                    f"The CA of {cluster.name} ends on {ends:%Y-%m-%d}, and Moorage cannot replace it"
                )
    result.clusters += found.left_out
    return result


def undo(deps: Dependencies, selection: Selection, *, dry_run: bool) -> Report:
    """Templates and quotas go too, unless a cluster that stays needs them."""
    result, files, gone = Report(), [], set()
    with deps.database.read() if dry_run else deps.database.write() as tx:
        imported = filter(None, map(tx.clusters.get, tx.imports.cluster_ids()))
        chosen = [item for item in imported if selection.has(item.project_id, item.uuid, item.name)]
        selection.check([item.uuid for item in chosen])
        for cluster in chosen:
            obstacle = _obstacle_to_undo(tx, cluster)
            has_changed = not _is_untouched(tx, cluster)
            reason = obstacle or "Magnum does not know of the changes that Moorage has made to it" * has_changed
            names = {"uuid": cluster.uuid, "name": cluster.name, "project_id": cluster.project_id}
            result.clusters.append(Entry(**names, outcome="left out" if obstacle else "removed", reason=reason))
            gone |= set() if obstacle else {cluster.uuid}
        for cluster_id in () if dry_run else gone:
            files += [item.location for item in tx.snapshots.of(cluster_id)]
            tx.clusters.delete(cluster_id)
        leaving = {(item.name, item.project_id) for item in chosen if item.uuid in gone and dry_run}
        used = {group.template_id for item in chosen for group in item.nodegroups}
        for template in tx.templates.by_uuid(tx.imports.keys("template")).values():
            is_chosen = template.uuid in used or selection.has(template.project_id)
            if is_chosen and set(tx.clusters.names_using(template.uuid)) <= leaving:
                result.templates += 1
                if not dry_run:
                    tx.templates.delete(template.uuid)
                    tx.imports.forget("template", template.uuid)
        staying = {item.project_id for item in chosen if item.uuid not in gone}
        for project_id in (key for key in tx.imports.keys("quota") if selection.has(key) and key not in staying):
            result.quotas += 1
            if not dry_run:
                tx.quotas.delete(project_id)
                tx.imports.forget("quota", project_id)
    for location in files:
        deps.snapshot_files.remove(location)
    return result


def _decide(tx: Transaction, cluster: Cluster) -> tuple[Outcome, str]:
    """While both run, Magnum may have changed a cluster since. Whoever changed it last is believed."""
    if not (ours := tx.clusters.get(cluster.uuid)):
        was_deleted = any(item.action == "delete" for item in tx.operations.newest(cluster.uuid, 1))
        return ("unchanged", "It has been deleted here") if was_deleted else ("new", "")
    if _spec(ours) == _spec(cluster):
        return "unchanged", ""
    if _is_untouched(tx, ours) and not tx.federations.of_cluster(ours.uuid):
        return "refreshed", "Magnum has changed it since the last import"
    return "unchanged", "It differs from Magnum's, and Moorage has worked on it since its import"


def _spec(cluster: Cluster) -> object:
    groups = {item.uuid: (item.node_count, item.min_node_count, item.max_node_count) for item in cluster.nodegroups}
    return cluster.name, cluster.cluster_template_id, cluster.labels, groups


def _is_untouched(tx: Transaction, cluster: Cluster) -> bool:
    return all(item.action == Import.action for item in tx.operations.newest(cluster.uuid, 1))


def _store(deps: Dependencies, tx: Transaction, arrival: Arrival) -> None:
    cluster, now = arrival.cluster, datetime.now(UTC)
    schedule = tx.schedules.get(cluster.uuid)
    tx.clusters.delete(cluster.uuid)
    tx.clusters.add(cluster)
    tx.schedules.save(schedule)
    tx.keys.add(cluster.uuid, arrival.keyring, deps.sealer)
    first_state(tx, cluster.uuid, arrival.state, deps.sealer)
    operation = Operation(
        uuid=str(uuid.uuid4()),
        cluster_id=cluster.uuid,
        cluster_name=cluster.name,
        project_id=cluster.project_id,
        user_id=None,
        action=Import.action,
        timeout_seconds=0,
        created_at=now,
    )
    tx.operations.add(
        replace(operation, state=State.SUCCEEDED, reason="Imported from Magnum", started_at=now, finished_at=now)
    )
    tx.operations.add_event(operation.uuid, "Imported from Magnum")


def _obstacle_to_undo(tx: Transaction, cluster: Cluster) -> str | None:
    if tx.operations.unfinished(cluster.uuid):
        return "An operation on it is under way; wait for that"
    if cluster.stopped_at:
        return "It is stopped; start it first"
    if federation := tx.federations.of_cluster(cluster.uuid):
        return f"It is in the federation {federation.name}; have it leave first"
    if own := [group.name for group in cluster.nodegroups if not group.is_inherited]:
        return f"Moorage has made or upgraded its node group {own[0]}, which Magnum could not manage"
    return None
