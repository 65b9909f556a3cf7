"""Does to a cluster's nodes what OpenStack's cloud controller does, whose image cannot be had."""

import threading
from contextlib import contextmanager, nullcontext, suppress

import httpx2

_UNINITIALISED = "node.cloudprovider.kubernetes.io/uninitialized"
_MERGE = {"Content-Type": "application/merge-patch+json"}


@contextmanager
def running(connect, addresses):
    """`connect()` gives a client of the cluster's API, or None; `addresses()` has each server's, by its ID.

    Once it has the cloud's Secret, it initialises new nodes, and deletes those whose servers have gone.
    """
    ended = threading.Event()

    def control():
        while not ended.wait(2):
            with suppress(httpx2.HTTPError), connect() or nullcontext() as api:
                if api and api.get("/api/v1/namespaces/kube-system/secrets/cloud-config").is_success:
                    for node in api.get("/api/v1/nodes").raise_for_status().json()["items"]:
                        _look_after(
                            api, node, addresses().get(node["spec"]["providerID"].removeprefix("openstack:///"))
                        )

    threading.Thread(target=control, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _look_after(api, node, address):
    path = f"/api/v1/nodes/{node['metadata']['name']}"
    if not address:
        api.delete(path)
    elif any(taint["key"] == _UNINITIALISED for taint in node["spec"].get("taints", ())):
        status = {"addresses": [{"type": "InternalIP", "address": address}]}
        node = api.patch(f"{path}/status", json={"status": status}, headers=_MERGE).raise_for_status().json()
        others = [taint for taint in node["spec"]["taints"] if taint["key"] != _UNINITIALISED]
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        api.patch(path, json={"metadata": version, "spec": {"taints": others}}, headers=_MERGE)
