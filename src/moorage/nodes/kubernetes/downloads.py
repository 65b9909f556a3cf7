"""Has a machine fetch, as it boots, the Kubernetes programs that its image lacks."""

from moorage.nodes.description import PROGRAMS_FOLDER, Description, Process
from moorage.nodes.kubernetes import control_plane, node_agents
from moorage.nodes.kubernetes.containerd import CNI_FOLDER
from moorage.nodes.render.systemd import script

ETCD_VERSION, CNI_VERSION = "v3.5.24", "v1.7.1"


def add_downloads(node: Description, version: str, mirror: str | None = None) -> None:
    """`version` is like v1.34.3. A mirror has the publishers' host names as its first folders."""
    base = f"{mirror.rstrip('/')}/" if mirror else "https://"
    cni = f"{base}github.com/containernetworking/plugins/releases/download/{CNI_VERSION}"
    cni += f"/cni-plugins-linux-ARCHITECTURE-{CNI_VERSION}.tgz"
    arguments = [CNI_FOLDER, "ptp", cni, f"{cni}.sha256"]
    for program in (*node_agents.PROGRAMS, *(control_plane.PROGRAMS if node.facts.is_master else ())):
        if program.startswith("kube"):
            url = f"{base}dl.k8s.io/release/{version}/bin/linux/ARCHITECTURE/{program}"
            arguments += [PROGRAMS_FOLDER, program, url, f"{url}.sha256"]
        else:
            release = f"{base}github.com/etcd-io/etcd/releases/download/{ETCD_VERSION}"
            url = f"{release}/etcd-{ETCD_VERSION}-linux-ARCHITECTURE.tar.gz"
            arguments += [PROGRAMS_FOLDER, program, url, f"{release}/SHA256SUMS"]
    fetch = Process(name="programs", argv=script("fetch", *arguments), env=node.facts.options.proxy_env, once=True)
    node.run_before(fetch, *(process.name for process in node.processes))
