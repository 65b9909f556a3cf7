"""The labels that take effect: the user's own, over the defaults that held when the cluster was made."""

from collections.abc import Callable
from dataclasses import replace

from moorage.drivers.cluster_api import facts, names, options
from moorage.drivers.cluster_api.cache import Objects
from moorage.drivers.contract import NodeGroup, Target
from moorage.model.labels import Labels

BUILT_IN_DEFAULTS = {"auto_healing_enabled": "true", "metrics_server_enabled": "true"}


def resolved(target: Target, objects: Objects, defaults: Labels, model: Callable[[NodeGroup], str]) -> Target:
    """`defaults` are for a cluster that is not made yet. `model` names a group's machine template."""
    if secret := objects.get("Secret", names.of_cloud_secret(target.cluster)):
        defaults = facts.of_cluster(secret).default_labels
    labels = {**defaults, **target.cluster.labels}

    def resolve(group: NodeGroup) -> NodeGroup:
        own = {**{key: labels[key] for key in defaults}, **group.labels}
        # The first format stored these labels and did not read them. Reading them now would replace its machines.
        as_then = replace(group, labels={key: text for key, text in own.items() if key not in options.LATER_LABELS})
        template = objects.get("OpenStackMachineTemplate", model(as_then))
        return as_then if template and facts.of_server(template).format == 1 else replace(group, labels=own)

    groups = tuple(map(resolve, target.cluster.nodegroups))
    return replace(target, cluster=replace(target.cluster, labels=labels, nodegroups=groups))
