"""Template definitions: which Heat template makes a cluster type, with which parameters, and what its outputs mean.

Another package adds one under the entry-point group `moorage.heat_definitions`.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moorage.drivers import values
from moorage.drivers.contract import Cluster, ClusterType, InvalidError, NodeGroup, TemplateSpec
from moorage.drivers.heat.engines import Engine
from moorage.nodes import Description

__all__ = ["Definition", "Parameter", "Role"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parameter:
    """A stack's parameter. The label counts before the cluster's field, and that before the template's."""

    name: str
    template: str | None = None
    cluster: str | None = None
    label: str | None = None
    convert: Callable[[Any], object] = str
    """It may return None for no value, and raises ValueError, saying what it wants, for a wrong one."""
    required: bool = False

    def value(self, template: TemplateSpec, cluster: Mapping[str, Any], labels: Mapping[str, str]) -> object:
        sources = (
            (f"The label {self.label}", self.label and labels.get(self.label)),
            (f"The field {self.cluster}", self.cluster and cluster.get(self.cluster)),
            (f"The field {self.template}", self.template and getattr(template, self.template)),
        )
        for origin, found in sources:
            if found is not None and found != "":
                return values.converted(origin, found, self.convert)
        return None


@dataclass(frozen=True)
class Role:
    """The names that a template gives to the parameters and the output of its masters, or of its workers."""

    count: str
    to_remove: str
    flavor: str
    addresses: str


@dataclass(frozen=True, kw_only=True)
class Definition:
    provides: tuple[ClusterType, ...]
    template: Path
    parameters: tuple[Parameter, ...]
    masters: Role
    workers: Role
    api_address: str
    """The output that has it."""
    engine: Engine
    """What runs on the nodes."""
    boot: Callable[[Description], str]
    """Writes that as user data."""

    def role(self, group: NodeGroup) -> Role:
        return self.masters if group.is_master else self.workers

    def of_template(self, template: TemplateSpec) -> dict[str, object]:
        """Without a cluster, which may yet bring what is required."""
        return self._mapped(template, {}, template.labels)

    def of_cluster(self, template: TemplateSpec, cluster: Cluster, group: NodeGroup) -> dict[str, object]:
        """The cluster's parameters, with the image, flavor, volume and size of one of its groups."""
        fields = {
            **vars(cluster),
            "master_count": cluster.master_count,
            "master_flavor_id": cluster.masters.flavor_id,
            "node_count": cluster.default_workers.node_count,
            "flavor_id": cluster.default_workers.flavor_id,
            "image_id": group.image_id,
            "docker_volume_size": group.docker_volume_size,
            "master_count" if group.is_master else "node_count": group.node_count,
            "master_flavor_id" if group.is_master else "flavor_id": group.flavor_id,
        }
        mapped = self._mapped(template, fields, cluster.labels)
        for item in self.parameters:
            if item.required and item.name not in mapped:
                places = (("the cluster's", item.cluster), ("the template's", item.template), ("the label", item.label))
                ways = " or ".join(f"{owner} {name}" for owner, name in places if name)
                raise InvalidError(f"The stack's parameter {item.name} is required; set {ways}")
        return mapped

    def _mapped(
        self, template: TemplateSpec, fields: Mapping[str, Any], labels: Mapping[str, str]
    ) -> dict[str, object]:
        """Of two that share a name, the later is laid over the earlier."""
        pairs = ((item.name, item.value(template, fields, labels)) for item in self.parameters)
        return {name: value for name, value in pairs if value is not None}


def output(outputs: Mapping[str, Any], name: str, otherwise: Any) -> Any:
    """Heat gives null for an output that it could not work out, even on a complete stack."""
    if outputs.get(name) is None:
        log.warning("A stack lacks the output %s", name)
        return otherwise
    return outputs[name]
