"""A stand-in for the drivers' calls to Glance, Nova, Neutron, Octavia, Cinder and Manila, listed in Keystone."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import yaml

from moorage.auth.keystone import Keystone
from tests.support.keystone import PASSWORD

PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA tests"
_VERSIONS = {"image": "v2", "compute": "v2.1", "network": "v2.0", "load-balancer": "v2"}
_VERSIONS |= {"block-storage": "v3", "shared-file-system": "v2"}
_MICROVERSIONS = {"compute": ("2.1", "2.96"), "block-storage": ("3.0", "3.71"), "shared-file-system": ("2.0", "2.88")}
_FILTERS = ("id", "name", "router:external", "port_id")


def id_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, name))


class Cloud:
    """Tests may add to its lists, and set `failure` to a status that every look-up then gets."""

    def __init__(self, keystone, folder):
        self.keystone, self.failure = keystone, None
        self.images, self.floatingips, self.loadbalancers, self.server_groups, self.servers = [], [], [], [], []
        self.providers = ["amphora", "ovn"]
        """None where Octavia's policy keeps the caller out."""
        self.zones = {"compute": ["east", "west"], "block-storage": ["east"]}
        self.types = {"block-storage": ["ssd", "__DEFAULT__"], "shared-file-system": ["Ceph NFS"]}
        self.quotas = {"instances": 10, "cores": 20, "ram": 51200, "floatingip": 50, "load_balancer": -1}
        for version in ("1.32.8", "1.33.4", "1.34.3"):
            self.add_image(f"ubuntu-{version[:4]}", os_distro="ubuntu", kube_version=f"v{version}")
        for system in ("flatcar", "fedora-coreos"):
            for version in ("1.33.4", "1.34.3"):
                self.add_image(f"{system}-{version[:4]}", os_distro=system, kube_version=version)
        self.add_image("ubuntu", os_distro="ubuntu")
        self.add_image("cirros")
        sizes = {
            "m1.tiny": (1, 512, 1),
            "m1.small": (2, 2048, 20),
            "m1.medium": (2, 4096, 40),
            "m1.large": (4, 8192, 80),
            "diskless": (2, 4096, 0),
        }
        self.flavors = [
            {"id": str(number), "name": name, "vcpus": cpus, "ram": ram, "disk": disk, "extra_specs": {}}
            for number, (name, (cpus, ram, disk)) in enumerate(sizes.items(), 1)
        ]
        self.keypairs = [{"keypair": {"name": "default", "public_key": PUBLIC_KEY}}]
        self.networks = [
            {"id": id_of(name), "name": name, "router:external": name == "public", "project_id": "operator"}
            for name in ("public", "private", "storage")
        ]
        self.subnets = [
            {"id": id_of(f"{name}-subnet"), "name": f"{name}-subnet", "network_id": id_of(name), "cidr": cidr}
            for name, cidr in (("public", "203.0.113.0/24"), ("private", "192.168.7.0/24"))
        ]
        self.project_id = keystone.make("project", name="moorage-service")
        keystone.add_user("moorage", self.project_id, "admin")
        names = {"username": "moorage", "project_name": "moorage-service", "password": PASSWORD}
        account = {"auth_url": keystone.url, "user_domain_id": "default", "project_domain_id": "default", **names}
        (folder / "clouds.yaml").write_text(yaml.safe_dump({"clouds": {"service": {"auth": account}}}))
        self.settings = {
            "keystone_url": keystone.url,
            "openstack_cloud": "service",
            "openstack_clouds_file": folder / "clouds.yaml",
        }
        """For a server, and as a driver's options."""

    def add_image(self, name, **properties):
        self.images.append({"id": str(uuid.uuid4()), "name": name, "status": "active", "min_disk": 10, **properties})
        return self.images[-1]["id"]

    def caller(self, user, project):
        return Keystone(self.keystone.url, None, 0).validate(self.keystone.token(user, project))

    def member(self, name):
        """The caller that a new user is, in a new project of the same name."""
        self.keystone.add_user(name, self.keystone.make("project", name=name), "member")
        return self.caller(name, name)

    def answer(self, method, base, path, query, token, body):
        service, *rest = path.replace("/lbaas/", "/").strip("/").split("/")
        version = {"id": _VERSIONS[service], "status": "CURRENT"}
        version["links"] = [{"rel": "self", "href": f"{base}/{service}/{version['id']}/"}]
        version |= dict(zip(("min_version", "version"), _MICROVERSIONS.get(service, ()), strict=False))
        if len(rest) < 2:
            return 200, {"version": version} if rest else {"versions": [version]}
        if self.failure or not token:
            return self.failure or 401, {"error": {"message": "the stand-in refuses"}}
        return self.call(method, service, [rest[1].removeprefix("os-").replace("-", "_"), *rest[2:]], query, body)

    def call(self, method, service, path, query, body):
        kind, *rest = path
        match method, kind:
            case "GET", "providers" if self.providers is None:
                return 403, {"faultstring": "Policy does not allow this request to be performed."}
            case "GET", "providers":
                return 200, {kind: [{"name": name} for name in self.providers]}
            case "GET", "availability_zone":
                zones = [{"zoneName": name, "zoneState": {"available": True}} for name in self.zones[service]]
                return 200, {"availabilityZoneInfo": zones}
            case "GET", "types":
                key = "volume_types" if service == "block-storage" else "share_types"
                return 200, {key: [{"id": id_of(name), "name": name} for name in self.types[service]]}
            case "GET", "quotas" | "quota_sets":
                return 200, {kind.removesuffix("s"): self.quotas}
            case "POST", "server_groups":
                self.server_groups.append(made := {"id": str(uuid.uuid4()), **body["server_group"]})
                return 200, {"server_group": made}
        items = getattr(self, kind)
        if rest in ([], ["detail"]):
            wanted = {key: value for key, value in query.items() if key in _FILTERS}
            found = [item for item in items if all(str(item[key]).lower() == wanted[key].lower() for key in wanted)]
            return 200, {kind: found}
        if not (item := next((item for item in items if item["id"] == rest[0]), None)):
            return 404, {"message": "not found"}
        if method == "DELETE" and kind == "loadbalancers":
            item["provisioning_status"] = "PENDING_DELETE"  # Until the test takes it away.
        elif method == "DELETE":
            items.remove(item)
        return 200, item if kind == "images" else {kind.removesuffix("s"): item}


@contextmanager
def running(keystone, folder, kind=Cloud):
    cloud = kind(keystone, folder)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
            query, token = dict(parse_qsl(url.query)), self.headers["X-Auth-Token"]
            status, body = cloud.answer(self.command, base, url.path, query, token, sent and json.loads(sent))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_DELETE = do_POST = do_PUT = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        base = f"http://127.0.0.1:{server.server_port}"
        for service, version in _VERSIONS.items():
            keystone.announce(service, f"{base}/{service}" + (f"/{version}" if service in _MICROVERSIONS else ""))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield cloud
        finally:
            server.shutdown()
