"""Nova, Neutron, Octavia and Cinder as far as the real provider calls them, after their API references."""

import ipaddress
import re
import threading
import uuid
from collections import defaultdict
from itertools import count

from tests.support.cloud import Cloud

FLOATING = ipaddress.ip_network("203.0.113.0/24")
_KINDS = ("routers", "ports", "security_groups", "security_group_rules", "servers", "volumes")
_OCTAVIA = ("loadbalancers", "listeners", "pools", "members", "healthmonitors")
# Each is found in its next state when it is next looked at.
_NEXT = {"BUILD": "ACTIVE", "PENDING_CREATE": "ACTIVE", "PENDING_UPDATE": "ACTIVE", "creating": "available"}
_UNSEEN = ("tags", "fields", "limit", "project_id", "tenant_id", "all_projects", "all_tenants")


class Iaas(Cloud):
    def __init__(self, keystone, folder):
        super().__init__(keystone, folder)
        for kind in (*_KINDS, *_OCTAVIA):
            setattr(self, kind, [])
        self.limits = {}
        """By kind, how many there may be."""
        self.host = None
        """What boots the servers. Without one they are only listed."""
        self.broken_images = set()
        """Their servers end in ERROR."""
        self.tokens = set()
        """Those with which anything has been made."""
        self._lock, self._numbers = threading.RLock(), defaultdict(lambda: count(10))

    def made(self):
        """The ID of everything that can be left behind."""
        kinds = (*_KINDS, *_OCTAVIA, "networks", "subnets", "floatingips", "server_groups")
        return {(kind, item["id"]) for kind in kinds for item in getattr(self, kind)}

    def answer(self, method, base, path, query, token, body):
        if method == "POST":
            self.tokens.add(token)
        status, reply = super().answer(method, base, path, query, token, body)
        if path.strip("/") == "load-balancer":  # The provider goes by the last for what Octavia can do.
            reply["versions"].append(reply["versions"][0] | {"id": "v2.27"})
        return status, reply

    def call(self, method, service, path, query, body):
        with self._lock:
            return self._call(method, service, path, query, body)

    def _call(self, method, service, path, query, body):
        match method, path:
            case _, ["providers" | "availability_zone" | "types" | "keypairs" | "images" | "server_groups", *_]:
                return super().call(method, service, path, query, body)
            case "GET", ["extensions"]:
                return 200, {"extensions": [{"alias": "standard-attr-tag"}]}
            case "PUT", [_, _, "tags"]:
                return 200, body
            case "PUT", ["routers", router, "add_router_interface"]:
                subnet = self._find("subnets", body["subnet_id"])
                port = {"network_id": subnet["network_id"], "device_id": router, "fixed_ips": [body]}
                return 200, {"id": router, "port_id": self._add("ports", port)["id"], **body}
            case "PUT", ["routers", router, "remove_router_interface"]:
                self._drop("ports", device_id=router)
                return 200, {"id": router, **body}
            case "GET", ["servers", server, "os-interface"]:
                attached = [{"port_id": port["id"]} for port in self.ports if port["device_id"] == server]
                return 200, {"interfaceAttachments": attached}
            case _, ["pools", pool, "members", *rest]:
                body = body and {"member": body["member"] | {"pool_id": pool}}
                return self._call(method, service, ["members", *rest], query | {"pool_id": pool}, body)
            case "GET", [kind] | [kind, "detail"]:
                return 200, {kind: [self._seen(item) for item in getattr(self, kind) if _matches(kind, item, query)]}
            case "POST", [kind]:
                return self._create(kind, body)
            case _, [kind, identity] if not self._find(kind, identity):
                return 404, {"message": f"{kind} has no {identity}"}
            case "GET", [kind, identity]:
                return 200, {kind[:-1]: self._seen(self._find(kind, identity))}
            case "PUT", ["floatingips", identity]:
                port = body["floatingip"].get("port_id")
                (item := self._find("floatingips", identity)).update(port_id=port, status="ACTIVE" if port else "DOWN")
                return 200, {"floatingip": item}
            case "PUT", [kind, identity]:
                (item := self._find(kind, identity)).update(body[kind[:-1]])
                return 200, {kind[:-1]: item}
            case "DELETE", [kind, identity]:
                return self._delete(kind, identity)
        raise NotImplementedError(f"{method} {service} {path}")

    def _create(self, kind, body):
        if len(getattr(self, kind)) >= self.limits.get(kind, 1000):
            if kind == "servers":
                return 403, {"forbidden": {"code": 403, "message": "Quota exceeded for instances"}}
            return 409, {"NeutronError": {"type": "OverQuota", "message": f"Quota exceeded for resources: {kind}"}}
        if kind in body:  # Neutron takes several at once.
            return 201, {kind: [self._add(kind, item) for item in body[kind]]}
        hints = {"hints": body.get("os:scheduler_hints")} if kind == "servers" else {}
        return 202 if kind in ("servers", "volumes") else 201, {kind[:-1]: self._add(kind, body[kind[:-1]] | hints)}

    def _add(self, kind, fields):
        item = {"id": str(uuid.uuid4()), "name": "", "description": "", "status": "ACTIVE", **fields}
        if kind in _OCTAVIA:
            item["provisioning_status"] = "PENDING_CREATE"
        getattr(self, f"_new_{kind[:-1]}", lambda _: None)(item)
        getattr(self, kind).append(item)
        return item

    def _new_router(self, item):
        item.setdefault("external_gateway_info", {})["external_fixed_ips"] = [{"ip_address": "203.0.113.2"}]

    def _new_network(self, item):
        item["router:external"] = False

    def _new_port(self, item):
        item.setdefault("device_id", "")
        own = [{"subnet_id": subnet["id"]} for subnet in self.subnets if subnet["network_id"] == item["network_id"]]
        item["fixed_ips"] = [dict(entry) for entry in item.get("fixed_ips") or own]
        for entry in item["fixed_ips"]:
            addresses = ipaddress.ip_network(self._find("subnets", entry["subnet_id"])["cidr"])
            entry["ip_address"] = str(addresses[next(self._numbers[entry["subnet_id"]])])

    def _new_floatingip(self, item):
        item.setdefault("port_id", "")
        item["floating_ip_address"] = str(FLOATING[next(self._numbers["floating"])])

    def _new_loadbalancer(self, item):
        network = self._find("subnets", item["vip_subnet_id"])["network_id"]
        port = self._add("ports", {"network_id": network, "device_id": item["id"]})
        item |= {"vip_port_id": port["id"], "vip_address": port["fixed_ips"][0]["ip_address"]}

    def _new_server(self, item):
        item |= {"status": "BUILD", "addresses": {}}
        for wanted in item["networks"]:
            (port := self._find("ports", wanted["port"]))["device_id"] = item["id"]
            item["addresses"][self._find("networks", port["network_id"])["name"]] = [
                {"addr": entry["ip_address"], "version": 4, "OS-EXT-IPS:type": "fixed"} for entry in port["fixed_ips"]
            ]
        for device in item.get("block_device_mapping_v2", ()):
            if device["source_type"] == "volume":
                self._find("volumes", device["uuid"]).update(status="in-use", server_id=item["id"])
        if item.get("imageRef") in self.broken_images:
            item |= {"status": "ERROR", "fault": {"code": 500, "message": "No valid host was found."}}
        elif self.host:
            self.host.made(item | {"address": next(iter(item["addresses"].values()))[0]["addr"]})

    def _new_volume(self, item):
        item["status"] = "creating"

    def _delete(self, kind, identity):
        if kind == "networks" and any(port["network_id"] == identity for port in self.ports):
            return 409, {"NeutronError": {"type": "NetworkInUse", "message": "There are ports still in use"}}
        (item,) = self._drop(kind, id=identity)
        if kind == "servers":
            self._drop("volumes", server_id=identity)  # The provider asks for that with each.
            if self.host and item["status"] != "ERROR":
                self.host.power_off(item["name"])
        self._drop("subnets", network_id=identity)
        self._drop("security_group_rules", security_group_id=identity)
        if kind == "loadbalancers":
            self._drop("ports", device_id=identity)
            for listener in self._drop("listeners", loadbalancer_id=identity):
                for pool in self._drop("pools", listener_id=listener["id"]):
                    self._drop("members", pool_id=pool["id"])
                    self._drop("healthmonitors", pool_id=pool["id"])
        return 202 if kind in ("servers", "volumes") else 204, {}

    def _drop(self, kind, **fields):
        items = getattr(self, kind)
        dropped = [item for item in items if fields.items() <= item.items()]
        items[:] = [item for item in items if item not in dropped]
        return dropped

    def _find(self, kind, identity):
        return next((item for item in getattr(self, kind) if item["id"] == identity), None)

    def _seen(self, item):
        item |= {key: _NEXT[item[key]] for key in ("status", "provisioning_status") if item.get(key) in _NEXT}
        rules = [rule for rule in self.security_group_rules if rule["security_group_id"] == item["id"]]
        return item | ({"security_group_rules": rules} if rules else {})


def _matches(kind, item, query):
    if kind == "servers":  # Nova takes the name for a regular expression.
        return bool(re.search(query.get("name", ""), item["name"]))
    wanted = {key: value for key, value in query.items() if key not in _UNSEEN and kind != "flavors"}
    return all(str(item.get(key, "")).lower() == value.lower() for key, value in wanted.items())
