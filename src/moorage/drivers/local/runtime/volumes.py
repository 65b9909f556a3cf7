"""Serves the default StorageClass on one node: a folder on the node's disk for each claim.

The scheduler picks the node (the class waits for the first consumer) and marks the claim with it.
This runs on the node, not in the server, so that claims are served while the server is away.
"""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from moorage.drivers.local.runtime import kube
from moorage.drivers.local.runtime.kube import Api, Object

PROVISIONER = "moorage.local/node-disk"
FOLDER = Path("/var/lib/volumes")
_MARK = {"pv.kubernetes.io/provisioned-by": PROVISIONER}
_RELIST_SECONDS = 60


class Provisioner:
    def __init__(self, api: Api, node: str, disk_label: str) -> None:
        self._api, self._node, self._disk_label = api, node, disk_label

    def follow(self, resource: str, handle: Callable[[Object], None]) -> None:
        """List, then watch for a while, for ever. The next list retries whatever failed."""
        while True:
            try:
                listing = self._api.call("GET", f"/api/v1/{resource}")
                for item in listing["items"]:
                    _attempt(handle, item)
                for kind, item in self._api.changes(f"/api/v1/{resource}?", listing, _RELIST_SECONDS):
                    if kind != "DELETED":
                        _attempt(handle, item)
            except kube.ERRORS as error:
                print(f"watching {resource}: {error}", flush=True)
            time.sleep(0.5)

    def on_claim(self, claim: Object) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        notes = metadata.get("annotations", {})
        if (
            notes.get("volume.kubernetes.io/storage-provisioner") != PROVISIONER
            or notes.get("volume.kubernetes.io/selected-node") != self._node
            or spec.get("volumeName")
            or metadata.get("deletionTimestamp")
        ):
            return
        reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
        reference |= {key: metadata[key] for key in ("namespace", "name", "uid")}
        if refusal := _refusal(spec):
            self._api.warn("PersistentVolumeClaim", claim, "ProvisioningFailed", refusal)
            return
        storage_class = self._api.call("GET", f"/apis/storage.k8s.io/v1/storageclasses/{spec['storageClassName']}")
        folder = FOLDER / f"pvc-{metadata['uid']}"
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o777)  # The pod may run as any user.
        # Not by host name: the folder and this label move to another node when this one is replaced.
        on_this_node = {"key": self._disk_label, "operator": "Exists"}
        volume = {
            "metadata": {"name": folder.name, "annotations": _MARK},
            "spec": {
                "capacity": {"storage": spec["resources"]["requests"]["storage"]},
                "accessModes": spec["accessModes"],
                "storageClassName": spec["storageClassName"],
                "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
                "claimRef": reference,
                "local": {"path": str(folder)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_this_node]}]}},
            },
        }
        self._api.call("POST", "/api/v1/persistentvolumes", volume)

    def on_volume(self, volume: Object) -> None:
        name = volume["metadata"]["name"]
        if (
            _MARK.items() <= volume["metadata"].get("annotations", {}).items()
            and volume["status"].get("phase") == "Released"
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
            and (FOLDER / name).is_dir()
        ):
            # The folder goes last: it is what makes the volume this node's to delete.
            for entry in (FOLDER / name).iterdir():
                shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
            self._api.call("DELETE", f"/api/v1/persistentvolumes/{name}")
            (FOLDER / name).rmdir()


def _refusal(spec: Object) -> str | None:
    if spec.get("volumeMode") == "Block":
        return "A node's disk serves folders, not block devices"
    if spec.get("dataSource") or spec.get("selector"):
        return "A node's disk serves empty folders: remove the claim's dataSource and selector"
    return None


def _attempt(handle: Callable[[Object], None], item: Object) -> None:
    try:
        handle(item)
    except (OSError, KeyError) as error:
        print(f"{item['metadata']['name']}: {error!r}", flush=True)
