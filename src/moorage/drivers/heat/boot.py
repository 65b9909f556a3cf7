"""A server's user data: the node, with the units that get its keys, mount its volume, hold the API's address and
report to Heat."""

from dataclasses import replace
from pathlib import Path

from moorage.drivers.heat import keys, provider
from moorage.drivers.heat.cluster_stack import ClusterStack
from moorage.nodes import RESTORE_FILE, Description, NodeOptions, Process
from moorage.nodes.kubernetes.etcd import RESTORE_UNIT
from moorage.nodes.kubernetes.node_agents import KUBELET_CONFIGURATION
from moorage.nodes.render.systemd import SCRIPTS_FOLDER, script

_FROM_HEAT, _SEALED = "/etc/moorage/from-heat", "/etc/moorage/keys.sealed"
_RECEIVE = "etcd-receive"


def for_the_provider(options: NodeOptions, stack: ClusterStack, *, sends_keys: bool) -> NodeOptions:
    """Without its server's id, which comes with its keys, the cloud controller looks a node up by its name."""
    if provider.TAG not in stack.root.facts:
        return options
    config = {"kubelet": {"providerID": "openstack:///@SERVER_ID@"}} if sends_keys else {}
    return replace(options, flags={"kubelet": {"cloud-provider": "external"}}, config=config)


def add_units(node: Description, stack: ClusterStack, *, sends_keys: bool) -> None:
    facts, engine = node.facts, stack.definition.engine
    if facts.restore_token:
        node.run_before(_receiver(node, facts.restore_token), RESTORE_UNIT)
    if sends_keys:
        private = {path: node.files.pop(path) for path in sorted(node.private_files)}
        node.file(_SEALED, keys.seal(stack.target, facts.name, private))
        # Downloads need no keys, and may go on meanwhile.
        waiting = [process.name for process in node.processes if not process.once or process.name == _RECEIVE]
        node.run_before(_own_unit(node, "keys", "heat", "keys", _SEALED, KUBELET_CONFIGURATION), *waiting)
    if facts.runtime_after:
        node.processes.insert(0, _own_unit(node, "volume", "volume", engine.data_folder))
    if facts.is_master and not stack.balanced:
        hold = script("hold-address", stack.inner_api_host, facts.address, *engine.api_probe(facts))
        # Taking the address takes seconds, and the server must not report success until it answers.
        probe = f"{stack.inner_api_host}:{stack.api_port}"
        node.processes.append(Process(name="api-address", argv=hold, probe=("tcp", probe)))
    names = [process.name for process in node.processes]
    node.processes.append(_own_unit(node, "report", "heat", "report", stack.settings.boot_timeout_minutes * 60, *names))
    signal = f"- {keys.PLACEHOLDER}" if sends_keys else "@SIGNAL_URL@ @SIGNAL_TOKEN@"
    node.unpacked_files[_FROM_HEAT] = f"{signal} @VOLUME_ID@\n"
    if cloud_ca := stack.cloud.private_cas():
        node.file("/etc/moorage/cloud-ca.crt", cloud_ca)


def _receiver(node: Description, token: str) -> Process:
    """Its API server lets in only admins, so that no kubelet takes the empty cluster for its own."""
    facts, by_name = node.facts, {process.name: process for process in node.processes}
    own = {"--authorization-mode": "RBAC", "--endpoint-reconciler-type": "none"}
    api_server = [word for word in by_name["kube-apiserver"].argv if word.partition("=")[0] not in own]
    place = (f"https://{facts.address}:{facts.ports.api}", node.secrets_folder)
    unit = _own_unit(node, _RECEIVE, "receive", token, RESTORE_FILE, *place, *api_server, *map("=".join, own.items()))
    return replace(unit, after=by_name[RESTORE_UNIT].after)


def _own_unit(node: Description, name: str, file: str, *arguments: object) -> Process:
    node.file(f"{SCRIPTS_FOLDER}/{file}.sh", (Path(__file__).with_name("scripts") / f"{file}.sh").read_text())
    return Process(name=name, argv=script(file, *arguments), once=True)
