"""What differs between a local Kubernetes and a local swarm. The hub, the nodes' shells and the records are shared."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, Mode
from moorage.drivers.local.node_spec import Site
from moorage.drivers.local.privileges import Privileges
from moorage.drivers.local.programs import Programs
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.observation import Observation


class Orchestrator(ABC):
    master_memory: ClassVar[int]
    """What an idle master takes."""

    @abstractmethod
    def mode_for(self, cluster: Cluster, rights: Privileges) -> Mode:
        """Raises InvalidError if these rights are too few."""

    @abstractmethod
    def programs(self, mode: Mode, *, egress: bool) -> tuple[str, ...]: ...

    @abstractmethod
    def container_version(self, found: Programs) -> str | None: ...

    @abstractmethod
    def observe(self, cluster: Cluster, folder: ClusterFolder, record: ClusterRecord, *, hub_runs: bool) -> Observation:
        """The driver adds what is the same for all."""

    @abstractmethod
    def ensure(self, site: Site, group: NodeGroup) -> None: ...

    @abstractmethod
    def remove(self, site: Site, group: NodeGroup, name: str) -> None: ...

    @abstractmethod
    def load_image(self, site: Site, node: str, init_pid: int, archive: Path) -> None: ...

    @abstractmethod
    def snapshot(self, site: Site) -> str: ...

    def addons(self, site: Site) -> Sequence[Mapping[str, Any]]:
        return ()
