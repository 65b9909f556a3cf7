"""Has a machine fetch, as it boots, the Kubernetes programs that its image lacks."""

from moorage.binaries import makers
from moorage.nodes.description import PROGRAMS_FOLDER, Description, Process
from moorage.nodes.kubernetes import control_plane, node_agents
from moorage.nodes.kubernetes.containerd import CNI_FOLDER
from moorage.nodes.render.systemd import script


def add_downloads(node: Description, version: str, mirror: str | None = None) -> None:
    """`version` is like v1.34.3. A mirror has the publishers' host names as its first folders."""
    arguments = []
    for program in ("ptp", *node_agents.PROGRAMS, *(control_plane.PROGRAMS if node.facts.is_master else ())):
        addresses = (
            f"{makers.base_url(mirror)}{item}" for item in makers.download_of(program, version, "ARCHITECTURE")
        )
        arguments += [CNI_FOLDER if program == "ptp" else PROGRAMS_FOLDER, program, *addresses]
    fetch = Process(name="programs", argv=script("fetch", *arguments), env=node.facts.options.proxy_env, once=True)
    node.run_before(fetch, *(process.name for process in node.processes))
