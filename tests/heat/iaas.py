"""Stands in for Nova, Neutron, Octavia and Cinder: keeps what Heat has made, and refuses what they would refuse.

Floating IPs are loopback addresses, so nothing that Moorage calls is outside this machine.
"""

import base64
import ipaddress
import json
import random
import threading
import traceback
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.heat.agent import Agent, in_background
from tests.support.cloud import id_of

NOVA_USER_DATA_LIMIT = 65535


class RefusalError(Exception):
    pass


class Iaas:
    """A server only says that it has booted, unless `hosts` has something for its cluster's name."""

    def __init__(self):
        self.resources = {}
        self.history = []
        """Each ("create" or "delete", resource), in order."""
        self.faults = {}
        """By (cluster's name, "create" or "delete", kind), the error to give."""
        self.hosts = {}
        self._lock = threading.RLock()
        self._floating = (
            f"127.{block}.{n >> 8}.{n & 255}" for block in [random.randrange(64, 255)] for n in count(257)
        )
        private = {"id": id_of("private-subnet"), "network": id_of("private"), "cidr": "192.168.7.0/24"}
        self._subnets = {private["id"]: private | {"numbers": count(10)}}

    def of(self, cluster, kind=None):
        with self._lock:
            return [
                item for item in self.resources.values() if item["cluster"] == cluster and kind in (None, item["kind"])
            ]

    def create(self, **request):
        # The stacks of the cluster "shop" are moorage-shop-..., nested ones too.
        cluster, kind = request["stack"].split("-")[1], request["type"].rpartition(":")[2]
        item = {
            **request["properties"],
            "id": str(uuid.uuid4()),
            "kind": kind,
            "cluster": cluster,
            "name_in_stack": request["name"],
        }
        with self._lock:
            self._fail_if_told("create", item)
            attributes = getattr(self, f"_new_{kind.lower()}", lambda _: {})(item)
            self.resources[item["id"]] = item = item | attributes
            self.history.append(("create", item))
        if host := self.hosts.get(cluster):
            host.made(item)
        elif kind == "Server":
            in_background(Agent(item).boot)
        return {"id": item["id"], **attributes}

    def delete(self, **request):
        with self._lock:
            item = self.resources[request["id"]]
            self._fail_if_told("delete", item)
            # Neutron takes a port away from its server, and from its floating IP.
            users = [
                other for other in self.resources.values() if other is not item and item["id"] in json.dumps(other)
            ]
            if users and item["kind"] != "Port":
                raise RefusalError(f"The {item['kind']} is in use by a {users[0]['kind']}")
            del self.resources[item["id"]]
            self.history.append(("delete", item))
        if host := self.hosts.get(item["cluster"]):
            host.deleted(item)
        return {}

    def _fail_if_told(self, verb, item):
        if message := self.faults.get((item["cluster"], verb, item["kind"])):
            raise RefusalError(message)

    def _new_subnet(self, item):
        self._subnets[item["id"]] = item | {"numbers": count(10)}
        return {}

    def _new_port(self, item):
        network = item["network"] if item["network"] in self.resources else id_of(item["network"])
        (subnet,) = [one for one in self._subnets.values() if one["network"] in (network, item["network"])]
        address = str(ipaddress.ip_network(subnet["cidr"])[next(subnet["numbers"])])
        for group in item["security_groups"]:
            assert self.resources[group]["kind"] == "SecurityGroup"
        # A dual-stack network adds its own address unasked, in no set order.
        ipv6 = [{"subnet_id": id_of("private-ipv6"), "ip_address": "2001:db8::7"}] * (
            subnet["id"] not in self.resources
        )
        addresses = [*ipv6, {"subnet_id": subnet["id"], "ip_address": address}]
        return {"network_id": subnet["network"], "fixed_ips": addresses}

    def _new_loadbalancer(self, item):
        address = ipaddress.ip_network(self._subnets[item["vip_subnet"]]["cidr"])[1]
        return {"vip_address": str(address), "vip_port_id": item["id"]}

    def _new_pool(self, item):
        balancer = self.resources[self.resources[item["listener"]]["loadbalancer"]]
        if (balancer["provider"] == "ovn") != (item["lb_algorithm"] == "SOURCE_IP_PORT"):
            raise RefusalError(f"The provider {balancer['provider']} does not support {item['lb_algorithm']}")
        return {}

    def _new_floatingip(self, item):
        port = self.resources[item["port_id"]]
        fixed = port.get("vip_address") or port["fixed_ips"][-1]["ip_address"]
        return {"floating_ip_address": next(self._floating), "fixed_ip_address": fixed}

    def _new_server(self, item):
        if len(base64.b64encode(item["user_data"].encode())) > NOVA_USER_DATA_LIMIT:
            raise RefusalError("User data too large")
        (network,) = item["networks"]
        return {"address": self.resources[network["port"]]["fixed_ips"][-1]["ip_address"]}


@contextmanager
def running():
    iaas = Iaas()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                answer = getattr(iaas, self.path.strip("/"))(**request)
            except RefusalError as refusal:
                answer = {"error": str(refusal)}
            except Exception:
                answer = {"error": traceback.format_exc()}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield iaas, f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
