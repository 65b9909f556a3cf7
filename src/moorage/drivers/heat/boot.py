"""A server's user data: the node, with the units that mount its volume, hold the API's address and report to Heat."""

from pathlib import Path

from moorage.drivers.heat.cluster_stack import ClusterStack
from moorage.nodes import Description, Process
from moorage.nodes.render.systemd import SCRIPTS_FOLDER, script


def add_units(node: Description, stack: ClusterStack) -> None:
    facts, engine = node.facts, stack.definition.engine
    if facts.runtime_after:
        node.processes.insert(0, _own_unit(node, "volume", engine.data_folder))
    if facts.is_master and not stack.balanced:
        hold = script("hold-address", stack.inner_api_host, facts.address, *engine.api_probe(facts))
        # Taking the address takes seconds, and the server must not report success until it answers.
        probe = f"{stack.inner_api_host}:{stack.api_port}"
        node.processes.append(Process(name="api-address", argv=hold, probe=("tcp", probe)))
    names = [process.name for process in node.processes]
    node.processes.append(_own_unit(node, "report", stack.settings.boot_timeout_minutes * 60, *names))
    node.unpacked_files["/etc/moorage/from-heat"] = "@SIGNAL_URL@ @SIGNAL_TOKEN@ @VOLUME_ID@\n"
    if stack.cloud_ca:
        node.file("/etc/moorage/cloud-ca.crt", stack.cloud_ca)


def _own_unit(node: Description, name: str, *arguments: object) -> Process:
    node.file(f"{SCRIPTS_FOLDER}/{name}.sh", (Path(__file__).with_name("scripts") / f"{name}.sh").read_text())
    return Process(name=name, argv=script(name, *arguments), once=True)
