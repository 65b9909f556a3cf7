"""What runs on a node, and how a node joins its cluster and leaves it, whichever driver supplies the machine.

The names here are public: see docs/guides/writing-a-driver.md. The modules below are internal.
"""

from moorage.nodes.description import (
    POD_RANGE,
    SERVICE_RANGE,
    Description,
    NodeFacts,
    NodeOptions,
    Ports,
    Process,
    proxy_environment,
)
from moorage.nodes.engine import Engine
from moorage.nodes.infrastructure import Infrastructure, Node
from moorage.nodes.kubernetes.downloads import add_downloads
from moorage.nodes.kubernetes.engine import Kubernetes
from moorage.nodes.kubernetes.etcd import RESTORE_FILE
from moorage.nodes.mesos.engine import Mesos
from moorage.nodes.render.systemd import systemd_files
from moorage.nodes.render.user_data import cloud_init, ignition
from moorage.nodes.retry import NotReadyError
from moorage.nodes.settings import NODE_LABELS, NodeSettings
from moorage.nodes.standalone.engines import Standalone, StandaloneKubernetes, StandaloneSwarm
from moorage.nodes.standalone.programs import KUBERNETES_VERSIONS, Bundle, Platform
from moorage.nodes.swarm.engine import Swarm

__all__ = [
    "KUBERNETES_VERSIONS",
    "NODE_LABELS",
    "POD_RANGE",
    "RESTORE_FILE",
    "SERVICE_RANGE",
    "Bundle",
    "Description",
    "Engine",
    "Infrastructure",
    "Kubernetes",
    "Mesos",
    "Node",
    "NodeFacts",
    "NodeOptions",
    "NodeSettings",
    "NotReadyError",
    "Platform",
    "Ports",
    "Process",
    "Standalone",
    "StandaloneKubernetes",
    "StandaloneSwarm",
    "Swarm",
    "add_downloads",
    "cloud_init",
    "ignition",
    "proxy_environment",
    "systemd_files",
]
