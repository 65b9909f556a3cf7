"""Puts a service's refusal in the words of the pages, which show neither the API's field names nor UUIDs."""

import re
from collections.abc import Callable

_WORDS = {
    "master_count": "number of masters",
    "node_count": "number of nodes",
    "min_node_count": "minimum size",
    "max_node_count": "maximum size",
    "master_lb_enabled": "a load balancer for the masters",
    "node_labels": "node labels",
    "node_taints": "taints",
    "image_id": "image",
    "flavor_id": "flavor",
    "master_flavor_id": "masters' flavor",
    "keypair_id": "key pair",
    "external_network_id": "external network",
    "apiserver_port": "API port",
    "dns_nameserver": "DNS servers",
    "docker_volume_size": "volume size",
    "docker_storage_driver": "storage driver",
    "stop_cron": "stop time",
    "start_cron": "start time",
    "tls_disabled": "choice of no TLS",
    **{
        name: name.replace("_", " ")
        for name in (
            "network_driver",
            "volume_driver",
            "server_type",
            "fixed_network",
            "fixed_subnet",
            "time_zone",
            "maintenance_window",
            "insecure_registry",
        )
    },
}
# What follows `label` is a key, which the user has typed just so.
_FIELD = re.compile(rf"(?<= )(?<!label )({'|'.join(_WORDS)})\b")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_NAMED = 10


def plain(message: str, name_of: Callable[[str], str]) -> str:
    message = _FIELD.sub(lambda match: _WORDS[match[0]], message)
    return message if "UUID" in message else _UUID.sub(lambda match: name_of(match[0]), message, _MOST_NAMED)
