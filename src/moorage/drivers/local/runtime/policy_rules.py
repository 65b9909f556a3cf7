"""Turns NetworkPolicies into one node's nftables rules. Pure.

Every packet between pods is routed, so it passes the forward hook of both nodes. One between a pod and its own node
does not, and Kubernetes always allows that. Only addresses and numbers reach the rules, never a user's text.
"""

import ipaddress
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Object = dict[str, Any]
Labels = Mapping[str, str]
TABLE = "ip network-policy"
_PROTOCOLS = {"TCP": "tcp", "UDP": "udp", "SCTP": "sctp"}
# For each direction: the field of the pod that a policy selects, that of its peer, and the key of the peers.
_SIDES = {"Egress": ("saddr", "daddr", "to"), "Ingress": ("daddr", "saddr", "from")}


class Pod(NamedTuple):
    namespace: str
    labels: Labels
    address: str | None
    """None unless it has one of its own now."""
    ports: Mapping[tuple[str, str], int]
    """By name and protocol."""

    @classmethod
    def of(cls, item: Object) -> "Pod":
        spec, status = item["spec"], item.get("status", {})
        has_none = spec.get("hostNetwork") or status.get("phase") in ("Succeeded", "Failed")
        address = None if has_none or ":" in status.get("podIP", "") else status.get("podIP")
        containers = (*spec["containers"], *spec.get("initContainers", ()))
        named = (port for container in containers for port in container.get("ports", ()) if "name" in port)
        ports = {(port["name"], port["protocol"]): port["containerPort"] for port in named}
        return cls(item["metadata"]["namespace"], item["metadata"].get("labels", {}), address, ports)


def ruleset(
    policies: Sequence[Object], pods: Iterable[Pod], namespaces: Mapping[str, Labels], own_range: str
) -> list[str]:
    """It replaces the table in one transaction. A pod that is not known yet is cut off, so none starts unprotected."""
    lines = [f"add table {TABLE}", f"delete table {TABLE}"]
    if not policies:
        return lines
    lines.append(f"add table {TABLE}")
    network, running = ipaddress.ip_network(own_range), [pod for pod in pods if pod.address]
    local = [pod for pod in running if ipaddress.ip_address(str(pod.address)) in network]
    for direction, (own, _, _) in _SIDES.items():
        rules, isolated = list[str](), set()
        for policy in (item for item in policies if direction in item["spec"]["policyTypes"]):
            namespace, selector = policy["metadata"]["namespace"], policy["spec"].get("podSelector", {})
            chosen = [pod for pod in local if pod.namespace == namespace and selects(selector, pod.labels)]
            isolated |= {pod.address for pod in chosen}
            for rule in policy["spec"].get(direction.lower(), ()) if chosen else ():
                rules += _allowing(rule, direction, chosen, running, namespaces)
        if unselected := [pod for pod in local if pod.address not in isolated]:
            rules.append(f"ip {own} {_set(pod.address for pod in unselected)}")
        # A pod may reach itself through a Service.
        rules += [f"ip saddr . ip daddr {_set(f'{pod.address} . {pod.address}' for pod in local)}"] * bool(local)
        chain = f"{TABLE} {direction.lower()}"
        lines.append(f"add chain {chain} {{ type filter hook forward priority 10; }}")
        lines += [f"add rule {chain} {rule} accept" for rule in ("ct state established,related", *rules)]
        lines.append(f"add rule {chain} ip {own} {network} drop")
    return lines


def selects(selector: Object, labels: Labels) -> bool:
    def holds(term: Object) -> bool:
        found = labels.get(term["key"]) in term["values"] if term["operator"].endswith("In") else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        map(holds, selector.get("matchExpressions", ()))
    )


def _allowing(
    rule: Object, direction: str, chosen: list[Pod], pods: list[Pod], namespaces: Mapping[str, Labels]
) -> Iterator[str]:
    own, other, key = _SIDES[direction]
    peers = [match for peer in rule.get(key, ()) for match in _peer(peer, other, chosen[0].namespace, pods, namespaces)]
    targets = pods if direction == "Egress" else chosen
    ports = [match for port in rule.get("ports", ()) for match in _port(port, targets)]
    for peer in peers if rule.get(key) else [""]:
        for port in ports if rule.get("ports") else [""]:
            yield f"ip {own} {_set(pod.address for pod in chosen)} {peer} {port}"


def _peer(peer: Object, field: str, home: str, pods: list[Pod], namespaces: Mapping[str, Labels]) -> Iterator[str]:
    if block := peer.get("ipBlock"):
        ranges = [ipaddress.ip_network(text, strict=False) for text in (block["cidr"], *block.get("except", ()))]
        if ranges[0].version == 4:
            yield f"ip {field} {ranges[0]}" + "".join(f" ip {field} != {item}" for item in ranges[1:])
        return
    spaces = peer.get("namespaceSelector")
    names = {home} if spaces is None else {name for name, labels in namespaces.items() if selects(spaces, labels)}
    if found := [pod for pod in pods if pod.namespace in names and selects(peer.get("podSelector", {}), pod.labels)]:
        yield f"ip {field} {_set(pod.address for pod in found)}"


def _port(port: Object, targets: list[Pod]) -> Iterator[str]:
    protocol, number = port.get("protocol", "TCP"), port.get("port")
    word = _PROTOCOLS[protocol]
    if number is None:
        yield f"meta l4proto {word}"
    elif isinstance(number, int):
        yield f"{word} dport {number}" + (f"-{port['endPort']}" if port.get("endPort", number) != number else "")
    elif named := [
        f"{pod.address} . {pod.ports[number, protocol]}" for pod in targets if (number, protocol) in pod.ports
    ]:
        yield f"ip daddr . {word} dport {_set(named)}"


def _set(members: Iterable[str | None]) -> str:
    return "{ " + ", ".join(sorted(set(map(str, members)))) + " }"
