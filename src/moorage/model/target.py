"""A cluster with all that a driver needs to work on it. `moorage.drivers.contract` makes it public."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.credentials import ClusterKeys, Credential, Keyring
from moorage.model.driver_state import MemoryState, State
from moorage.model.template import Template


@dataclass(frozen=True, kw_only=True)
class Target:
    """The cluster that a method works on."""

    cluster: Cluster
    templates: Mapping[str, Template]
    keyring: Callable[[], Keyring] = field(repr=False)
    """Internal: it decrypts on first use."""
    progress: Callable[[str, int, int], None] = field(default=lambda *_: None, repr=False)
    """Tells the user of slow work: what it is, bytes done, bytes in all (or 0). Raises on a cancel."""
    batch_size: int = 1
    """How many of a group's nodes a rollout may replace at once."""
    certificate_lifetime: timedelta = timedelta(days=365)
    """For the certificates of new machines."""
    state: State = field(default_factory=MemoryState, repr=False, compare=False)
    """What the driver stores about this cluster. It is deleted with the cluster."""

    @property
    def template(self) -> Template:
        return self.templates[self.cluster.cluster_template_id]

    def template_of(self, group: NodeGroup) -> Template:
        return self.templates[group.template_id]

    @property
    def keys(self) -> ClusterKeys:
        """For calling the cluster. A machine gets `keys_of` its group."""
        return self.keyring().for_clients(self.cluster.masters.key_stage)

    def keys_of(self, group: NodeGroup) -> ClusterKeys:
        return self.keyring().at(group.key_stage)

    @property
    def credential(self) -> Credential | None:
        """The newest that `issue_credential` has made."""
        return next(reversed(self.keyring().credentials), None)
