"""Runs on a test's node in the place of flannel, whose image cannot be had: routes each node's pods to that node."""

import json
import re
import ssl
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

pki = Path("/etc/kubernetes/pki")
server = re.search(r"server: (\S+)", (pki / "kube-proxy.conf").read_text())[1]
tls = ssl.create_default_context(cafile=pki / "kubernetes-ca.crt")
tls.load_cert_chain(pki / "kube-proxy.crt", pki / "kube-proxy.key")
pods = json.loads(Path("/etc/kubernetes/kube-proxy.yaml").read_text())["clusterCIDR"]
rules = "table ip flannel { chain out { type nat hook postrouting priority srcnat;"
subprocess.run(["nft", f"{rules} ip saddr {pods} ip daddr != {pods} masquerade; }}; }}"], check=True)
routed = set()
while True:
    with suppress(OSError, KeyError), urllib.request.urlopen(f"{server}/api/v1/nodes", context=tls) as reply:
        for node in json.load(reply)["items"]:
            route = (node["spec"]["podCIDR"], "via", node["status"]["addresses"][0]["address"])
            if route not in routed and node["metadata"]["name"] != Path("/etc/hostname").read_text():
                subprocess.run(["ip", "route", "replace", *route], check=True)
                routed.add(route)
    time.sleep(1)
