"""The one process of ours among a node's programs. It serves volumes and enforces NetworkPolicy, without the server."""

import os
import ssl
import sys
import threading

from moorage.drivers.local.runtime import network_policy
from moorage.drivers.local.runtime.kube import Api
from moorage.drivers.local.runtime.volumes import Provisioner


def _die(fault: threading.ExceptHookArgs) -> None:
    threading.__excepthook__(fault)
    os._exit(1)


def main(node: str, label_prefix: str, pod_range: str, server: str, ca: str, certificate: str, key: str) -> None:
    tls = ssl.create_default_context(cafile=ca)
    tls.load_cert_chain(certificate, key)
    provisioner = Provisioner(api := Api(server, tls), node, label_prefix + node)
    # If a thread dies, so does the process, which the node's init restarts and reports.
    threading.excepthook = _die
    threading.Thread(target=network_policy.enforce, args=(api, pod_range), daemon=True).start()
    threading.Thread(target=provisioner.follow, args=("persistentvolumes", provisioner.on_volume), daemon=True).start()
    provisioner.follow("persistentvolumeclaims", provisioner.on_claim)


if __name__ == "__main__":
    main(*sys.argv[1:])
