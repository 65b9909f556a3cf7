"""A live copy of what our clusters have in the management cluster: one watch for each kind, however many they are."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from moorage.drivers.cluster_api import names
from moorage.kube.api import KNOWN, Api
from moorage.kube.background import cancel_all
from moorage.kube.objects import Object, dig
from moorage.kube.watch import Watch
from moorage.model.errors import MoorageError

ClusterKey = tuple[str, str]
"""A cluster's namespace and name."""
_NEEDED = {
    names.CORE: ("Cluster", "MachineDeployment", "MachineSet", "Machine", "MachineHealthCheck"),
    names.BOOTSTRAP: ("KubeadmConfigTemplate",),
    names.CONTROL_PLANE: ("KubeadmControlPlane",),
    names.INFRASTRUCTURE: ("OpenStackCluster", "OpenStackMachineTemplate", "OpenStackMachine"),
}


class Objects:
    """What one cluster has in the management cluster, at one moment."""

    def __init__(self, items: Mapping[tuple[str, str], Object]) -> None:
        self._items = dict(items)

    def __bool__(self) -> bool:
        return bool(self._items)

    def get(self, kind: str, name: str) -> Object:
        """Empty if there is none."""
        return self._items.get((kind, name), {})

    def all(self, *kinds: str, group: str | None = None) -> list[Object]:
        """Of these kinds, or of any; the oldest first. `group` is a node group's UUID."""
        found = [
            item
            for (kind, _), item in self._items.items()
            if (not kinds or kind in kinds) and group in (None, dig(item, "metadata", "labels", names.GROUP_LABEL))
        ]
        return sorted(found, key=lambda item: (item["metadata"]["creationTimestamp"], item["metadata"]["name"]))


class Cache:
    """One connection's worth of discovery and watches. Only the background loop changes it."""

    def __init__(self, api: Api, wake: Callable[[ClusterKey | None], None], *, sees_others: bool) -> None:
        """With `sees_others`, it also has the clusters that we did not make, but none of their Secrets or templates."""
        self.api, self._wake, self.sees_others = api, wake, sees_others
        self.resources = {kind: KNOWN[kind] for kind in ("Namespace", "Secret")}
        self.watches: dict[str, Watch] = {}
        self.by_cluster: dict[ClusterKey, dict[tuple[str, str], Object]] = {}
        self._ended: deque[str] = deque(maxlen=1000)
        self.closed = self.failed = False
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def is_sound(self) -> bool:
        has_died = any(task.done() for task in self._tasks)
        return not (self.failed or has_died or any(watch.error for watch in self.watches.values()))

    def path(self, item: Object) -> str:
        return self.resources[item["kind"]].path(item["metadata"]["namespace"], item["metadata"]["name"])

    def record(self, reply: Object) -> None:
        """The reply to a write can come after the watch has shown the object's end."""
        if reply["metadata"]["uid"] not in self._ended:
            self.watches[reply["kind"]].record(reply)

    async def open(self) -> "Cache":
        try:
            await self._discover()
            for kind, resource in self.resources.items():
                if kind != "Namespace":
                    self.watches[kind] = Watch(self.api, resource, partial(self._note, kind), **self._selector(kind))
                    await self.watches[kind].list()
        except BaseException:
            await self.close()
            raise
        self._tasks = [asyncio.create_task(watch.follow()) for watch in self.watches.values()]
        return self

    async def close(self) -> None:
        self.closed = True
        await cancel_all(self._tasks)
        await self.api.close()

    def _selector(self, kind: str) -> dict[str, str]:
        if self.sees_others and kind == "Cluster":
            return {}
        is_shared = self.sees_others and kind != "Secret" and not kind.endswith("Template")
        # The provider gives a server only Cluster API's own label.
        return {"labelSelector": names.CLUSTER_NAME if is_shared or kind == "OpenStackServer" else names.CLUSTER_LABEL}

    async def _discover(self) -> None:
        missing: list[str] = []
        for group, kinds in _NEEDED.items():
            for version in ("v1beta2", "v1beta1") if group == names.INFRASTRUCTURE else ("v1beta2",):
                found = {item.kind: item for item in await self.api.resources(f"{group}/{version}")}
                if found.keys() >= set(kinds):
                    self.resources |= {kind: found[kind] for kind in kinds}
                    break
            else:
                missing += [kind for kind in kinds if kind not in found]
        if missing:
            raise MoorageError(
                f"It lacks the CRDs of {', '.join(missing)}; install Cluster API 1.11 or later, for v1beta2, "
                "with: clusterctl init --infrastructure openstack"
            )
        # Before v0.15, the provider says why Nova refused a server only here.
        for item in await self.api.resources(f"{names.INFRASTRUCTURE}/v1alpha1"):
            if item.kind == "OpenStackServer":
                self.resources[item.kind] = item

    def _note(self, kind: str, item: Any, gone: bool) -> None:
        if not item:
            self._wake(None)
            return
        metadata = item["metadata"]
        metadata.pop("managedFields", None)  # Half of its size.
        item.setdefault("apiVersion", self.resources[kind].api_version)
        key = (
            metadata["namespace"],
            metadata["name"] if kind == "Cluster" else dig(metadata, "labels", names.CLUSTER_NAME),
        )
        items = self.by_cluster.setdefault(key, {})
        if gone:
            self._ended.append(metadata["uid"])
            items.pop((kind, metadata["name"]), None)
        else:
            items[kind, metadata["name"]] = item
        if not items:
            del self.by_cluster[key]
        self._wake(key)


def is_deleting(item: Object) -> bool:
    return bool(dig(item, "metadata", "deletionTimestamp"))
