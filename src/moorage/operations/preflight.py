"""Inspects a running cluster before an upgrade, and changes nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from moorage.drivers.contract import Capability, Target
from moorage.kube import inspection
from moorage.kube.connection import Access
from moorage.model.template import Template
from moorage.operations.dependencies import Dependencies
from moorage.reconcile import rollout, upgrade
from moorage.reconcile.steps import Retarget
from moorage.reconcile.upgrade import Report

_LATER = "The cluster is busy, or on another host; it is checked when the upgrade starts"


class Checked(NamedTuple):
    report: Report
    left_broken: list[str]
    """Unhealthy machines that an earlier try has left, which this one replaces."""


def check(
    deps: Dependencies,
    target: Target,
    moves: Sequence[Retarget],
    template: Template,
    *,
    goes_back: bool,
    follows_failure: bool = False,
    only_versions: bool = False,
) -> Checked:
    """Raises InvalidError for what no force can allow."""
    cluster, driver, observed = target.cluster, deps.drivers.get(target.cluster.driver), deps.observe(target)
    upgrade.check_skew(cluster, observed, moves, template, goes_back=goes_back)
    kept = [move for move in moves if rollout.would_downgrade(cluster, observed, move)]
    moves = [move for move in moves if move not in kept]
    outline = list(upgrade.outline(cluster, observed, moves, target.batch_size))
    has_snapshots = driver.capabilities & {Capability.SAVE_ETCD, Capability.SNAPSHOT}
    takes_snapshot = has_snapshots and observed.has_kubernetes and not goes_back
    if takes_snapshot and moves and moves[0].group == cluster.masters.uuid:
        outline.insert(0, "Take a snapshot of etcd")
    if only_versions:
        return Checked(Report(steps=outline, obstacles=[], warnings=[_LATER]), [])

    inspected = None
    if observed.has_kubernetes and observed.api_address:
        inspected = inspection.inspect(Access.to(target, observed.api_address), cluster.master_count)
    moved = {cluster.group(move.group).name for move in moves}
    unhealthy = upgrade.unhealthy(observed, inspected) if follows_failure or goes_back else []
    left_broken = [machine.name for machine in unhealthy if machine.nodegroup in moved]
    obstacles, warnings = upgrade.hazards(cluster, observed, inspected, moves, excused=left_broken)
    warnings += [f"The node {name} is not healthy, and is replaced first" for name in left_broken]
    if kept:
        warnings.append(f"The control plane has finished upgrading, and stays at {observed.coe_version}")
    return Checked(Report(steps=outline, obstacles=obstacles, warnings=warnings), left_broken)


def refusal(report: Report) -> str:
    return f"No node was touched. {'. '.join(report.obstacles)}. Mend that, or force the upgrade"
