"""Warns of a label that has no effect, wherever one is set."""

import difflib
from collections.abc import Mapping

from moorage.drivers.contract import Capability, Driver
from moorage.model import autoscaling, shaping
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError
from moorage.model.template import TemplateSpec
from moorage.reconcile.health import HEALING_LABEL
from moorage.util import origin

_ON_EVERY_DRIVER = (HEALING_LABEL, "min_node_count")
_MOST_NAMED = 20


def check(driver: Driver, template: TemplateSpec, labels: Mapping[str, str], before: Mapping[str, str]) -> None:
    """Checks the labels that differ from `before`. To ignore a port or a mount would mislead, so those raise."""
    new = [key for key, value in labels.items() if before.get(key) != value]
    known = driver.effective_labels(template, labels) if new else None
    for key in {shaping.PORTS, shaping.MOUNTS}.intersection(new).difference(known or ()):
        raise InvalidError(f"Ports and mounts (the label {key}) are for the local driver, not for {template.driver}")
    if known is None or (call := origin.current.get()) is None:
        return
    known = {*known, *_ON_EVERY_DRIVER}
    idle = [key for key in new if key not in known]
    for key in idle[:_MOST_NAMED]:
        close = difflib.get_close_matches(key, known, n=1, cutoff=0.85)
        hint = f"; did you mean {close[0]}?" if close else ""
        call.warn(f"The label {key} is stored, but has no effect on the {template.driver} driver here{hint}")
    if len(idle) > _MOST_NAMED:
        call.warn(f"{len(idle) - _MOST_NAMED} more labels have no effect")


def check_bounds(driver: Driver, cluster: Cluster) -> None:
    if Capability.AUTOSCALE in driver.capabilities and (call := origin.current.get()):
        for group in cluster.nodegroups:
            if autoscaling.is_asked_for(group) and not autoscaling.bounds(group):
                call.warn(f"The node group {group.name} is not autoscaled until it has a max_node_count")


def acted_on(driver: Driver, template: TemplateSpec, labels: Mapping[str, str]) -> set[str]:
    known = driver.effective_labels(template, labels)
    return {*(labels if known is None else known), *_ON_EVERY_DRIVER}
