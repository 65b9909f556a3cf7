"""Answers an autoscaler's calls. The optional ones, such as those for prices, are left out."""

import logging
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from moorage.api.autoscaler.messages import MESSAGES
from moorage.drivers.local.layout import HOST_ALIAS
from moorage.kube.provider_ids import PREFIX
from moorage.model import autoscaling, errors
from moorage.model.cluster import NodeGroup
from moorage.model.credentials import KeyPair
from moorage.model.node_settings import NODEGROUP_LABEL, ROLE_LABEL, label_value
from moorage.nodes.description import role_labels
from moorage.pki import certificates
from moorage.services.autoscaler import Autoscaler
from moorage.services.context import Context

log = logging.getLogger(__name__)
SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"
Reply = Mapping[str, Any]
_STATES = {"running": 1, "creating": 2, "deleting": 3}
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    409: grpc.StatusCode.FAILED_PRECONDITION,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
}
_THREADS, _MOST_CALLS = 8, 200


def serve(context: Context, ca: KeyPair, hosts: Collection[str]) -> Callable[[], object]:
    """Starts the gRPC server, and returns a function that stops it."""
    handlers = {name: _handler(context, *method) for name, method in _METHODS.items()}
    server = grpc.server(
        ThreadPoolExecutor(_THREADS, "autoscaler"),
        [grpc.method_handlers_generic_handler(SERVICE, handlers)],
        options=[("grpc.so_reuseport", 0)],  # Or else a second server would take some of our calls.
        maximum_concurrent_rpcs=_MOST_CALLS,
    )
    published = (driver.context.autoscaler_host for driver in context.drivers.enabled.values())
    own = certificates.issue(
        ca, "moorage", serves={"127.0.0.1", HOST_ALIAS, *filter(None, published)}, serves_only=True
    )
    pair = (own.key.encode(), own.certificate.encode())
    tls = grpc.ssl_server_credentials([pair], ca.certificate.encode(), require_client_auth=True)
    for host in hosts:
        address = f"{f'[{host}]' if ':' in host else host}:{context.autoscalers.port}"
        try:
            server.add_secure_port(address, tls)
        except RuntimeError:
            server.stop(0)
            raise errors.MoorageError(f"Cannot listen for autoscalers at {address}; see autoscaler_port") from None
    server.start()
    return lambda: server.stop(0)


def _handler(context: Context, asked: str, answered: str, answer: Callable[[Autoscaler, Any], Reply | None]) -> Any:
    def handle(request: Any, call: Any) -> Any:
        (cluster_id,) = call.auth_context()["x509_common_name"]
        try:
            return MESSAGES[answered](**answer(Autoscaler(context, cluster_id.decode()), request) or {})
        except errors.MoorageError as error:
            log.debug("The autoscaler of %s is refused: %s", cluster_id.decode(), error)
            return call.abort(_CODES.get(errors.http_status(error), grpc.StatusCode.UNAVAILABLE), str(error))

    return grpc.unary_unary_rpc_method_handler(handle, MESSAGES[asked].FromString, MESSAGES[answered].SerializeToString)


def _group(group: NodeGroup) -> Reply:
    fewest, most = autoscaling.bounds(group) or (0, 0)
    return {"id": group.name, "min_size": fewest, "max_size": most}


def _group_for_node(autoscaler: Autoscaler, request: Any) -> Reply:
    """A group with no id means that the autoscaler must leave the node alone."""
    name = request.node.name.removeprefix(PREFIX)
    label = next((pair.value for pair in request.node.labels if pair.key == NODEGROUP_LABEL), None)
    for group in autoscaler.groups():
        if label == label_value(group.name) or any(node.name == name for node in group.nodes):
            return {"group": _group(group)}
    return {"group": {}}


def _instances(autoscaler: Autoscaler, request: Any) -> Reply:
    found = autoscaler.instances(autoscaler.group(request.id))
    return {"instances": [{"id": provider_id, "status": {"state": _STATES[state]}} for provider_id, state in found]}


def _template(autoscaler: Autoscaler, request: Any) -> Reply:
    """What a new node would be like. The autoscaler needs it to grow a group that has no nodes."""
    size, name = autoscaler.node_size(group := autoscaler.group(request.id)), f"template-{label_value(group.name)}"
    amounts = {"cpu": str(size.cpus), "memory": f"{size.memory_mb}Mi", "pods": "110"}
    resources = [{"key": key, "value": {"text": text}} for key, text in amounts.items()]
    labels = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/hostname": name,
        NODEGROUP_LABEL: label_value(group.name),
        ROLE_LABEL: label_value(group.role),
        **role_labels(group.role, group.name),
        **group.node_labels,
    }
    node = {
        "metadata": {"name": name, "labels": [{"key": key, "value": value} for key, value in labels.items()]},
        "spec": {"taints": [taint._asdict() for taint in group.node_taints]},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }
    return {"node": node, "node_bytes": node}


# By name: the request's message, the reply's, and what makes the reply.
_METHODS: dict[str, tuple[str, str, Callable[[Autoscaler, Any], Reply | None]]] = {
    **dict.fromkeys(("Refresh", "Cleanup", "GPULabel", "GetAvailableGPUTypes"), ("Empty", "Empty", lambda *_: None)),
    "NodeGroups": ("Empty", "Groups", lambda own, _: {"groups": list(map(_group, own.groups()))}),
    "NodeGroupForNode": ("OneMember", "OneGroup", _group_for_node),
    "NodeGroupTargetSize": ("GroupId", "Size", lambda own, asked: {"size": own.group(asked.id).node_count}),
    "NodeGroupIncreaseSize": ("Delta", "Empty", lambda own, asked: own.grow(asked.id, asked.delta)),
    "NodeGroupDecreaseTargetSize": ("Delta", "Empty", lambda own, asked: own.call_off(asked.id, asked.delta)),
    "NodeGroupDeleteNodes": (
        "Removal",
        "Empty",
        lambda own, asked: own.remove(asked.id, [n.name for n in asked.nodes]),
    ),
    "NodeGroupNodes": ("GroupId", "Instances", _instances),
    "NodeGroupTemplateNodeInfo": ("GroupId", "Template", _template),
}
