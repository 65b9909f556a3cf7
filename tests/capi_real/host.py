"""Boots the servers of one cluster, and plays its load balancer and its cloud controller.

It joins the cluster's network to the tests' own, which must be a namespace made for them.
"""

import base64
import re
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress

import yaml

from moorage.drivers.local.runtime import relay
from tests.capi_real import image
from tests.capi_real.iaas import FLOATING
from tests.support import cloud_controller
from tests.support.namespaces import NETWORK, Namespaces
from tests.support.server import plain_http

_OUTSIDE = f"{NETWORK[254]}/{NETWORK.prefixlen}"
_CA = "/etc/kubernetes/pki/ca.crt"


class Host(Namespaces):
    def __init__(self, folder, cloud):
        super().__init__(folder)
        self._cloud, self._listener, self._stack = cloud, None, ExitStack()

    def __enter__(self):
        self._cloud.host = self
        _ip(f"route add local {FLOATING} dev lo")
        self._listener = socket.create_server(("0.0.0.0", self.api_port))
        relay.in_background(self._balance)
        self._stack.enter_context(cloud_controller.running(self._api, self._addresses))
        return self

    def __exit__(self, *error):
        self._cloud.host = None
        self._stack.close()
        self._listener.shutdown(socket.SHUT_RDWR)
        _ip(f"route delete local {FLOATING} dev lo")
        super().__exit__(*error)

    def made(self, server):
        """Does what cloud-init would."""
        facts = {"local_hostname": server["name"], "instance_id": server["id"]}
        text = re.sub(r"\{\{ (\w+) \}\}", lambda match: facts[match[1]], base64.b64decode(server["user_data"]).decode())
        config = yaml.safe_load(text)
        (version,) = [item["kube_version"] for item in self._cloud.images if item["id"] == server["imageRef"]]
        disk, is_first = self.disk(server["name"]), not self.hub
        files, found, processes = image.prepare(server, version[1:5], disk, "\n".join(config["runcmd"]))
        files |= {item["path"]: item["content"] for item in config["write_files"]}
        self.backends = self.backends._replace(authorities=self.backends.authorities or files[_CA])
        self.boot(server, files, found, processes)
        if is_first:
            _ip(f"link add cluster type veth peer name outside netns {self.hub}")
            _ip(f"address add {_OUTSIDE} dev cluster", "link set cluster up")
            _ip("link set outside master hub0 up", f"route add {FLOATING} via {NETWORK[254]}", inside=self.hub)

    def _balance(self):
        def connect(_):
            for member in list(self._cloud.members):
                with suppress(OSError):
                    return socket.create_connection((member["address"], member["protocol_port"]), timeout=1)
            raise OSError("no member answers")

        with self._listener, suppress(OSError):
            while True:
                relay.in_background(relay._relay, self._listener.accept()[0], "", connect)

    def _addresses(self):
        return {item["id"]: next(iter(item["addresses"].values()))[0]["addr"] for item in list(self._cloud.servers)}

    def _api(self):
        """With the first kubeconfig that kubeadm wrote."""
        if not (pem := self.folder.path / "admin.pem").exists():
            if not (path := next(self.folder.path.glob("nodes/*/disk/etc/kubernetes/super-admin.conf"), None)):
                return None
            user = yaml.safe_load(path.read_text())["users"][0]["user"]
            pem.write_bytes(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
        tls = ssl.create_default_context(cadata=self.backends.authorities)
        tls.load_cert_chain(pem)
        address = next((item["floating_ip_address"] for item in self._cloud.floatingips), FLOATING[1])
        return plain_http(base_url=f"https://{address}:{self.api_port}", verify=tls)


def _ip(*commands, inside=None):
    prefix = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
