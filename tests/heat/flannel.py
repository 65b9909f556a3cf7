"""Runs on a test's node in the place of flannel, whose image cannot be had: routes each node's pods to that node."""

import json
import ssl
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

login = json.loads(Path("/etc/kubernetes/kube-proxy.conf").read_text())
cluster, user = login["clusters"][0]["cluster"], login["users"][0]["user"]
tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
tls.load_cert_chain(user["client-certificate"], user["client-key"])
pods = json.loads(Path("/etc/kubernetes/kube-proxy.yaml").read_text())["clusterCIDR"]
rules = "table ip flannel { chain out { type nat hook postrouting priority srcnat;"
subprocess.run(["nft", f"{rules} ip saddr {pods} ip daddr != {pods} masquerade; }}; }}"], check=True)
routed = set()
while True:
    with suppress(OSError, KeyError), urllib.request.urlopen(f"{cluster['server']}/api/v1/nodes", context=tls) as reply:
        for node in json.load(reply)["items"]:
            route = (node["spec"]["podCIDR"], "via", node["status"]["addresses"][0]["address"])
            if route not in routed and node["metadata"]["name"] != Path("/etc/hostname").read_text():
                subprocess.run(["ip", "route", "replace", *route], check=True)
                routed.add(route)
    time.sleep(1)
