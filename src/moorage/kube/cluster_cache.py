"""A live view of one cluster, kept by watches, and the few writes that an operation makes."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from moorage.kube import background, nodes, workloads
from moorage.kube.api import KNOWN, MERGE_PATCH, Api, KubeError, explain
from moorage.kube.connection import Access
from moorage.kube.drain import Drainer
from moorage.kube.objects import Object, dig, key_of
from moorage.kube.watch import UNASKED, Watch
from moorage.model.errors import MoorageError, UnavailableError
from moorage.model.node_settings import Taint
from moorage.model.observation import KubeView
from moorage.util.retry import Backoff

Result = TypeVar("Result")
_ADDON_LABEL = {"app.kubernetes.io/managed-by": "moorage"}
_OPTIONAL_LABEL = "moorage/addon"
# Written after the add-ons, and naming their Deployments: its presence proves that all were applied.
_RECEIPT = "moorage-addons"
_SCOPES: dict[str, tuple[str, str, dict[str, str]]] = {
    "nodes": ("Node", "", {}),
    "volumes": ("PersistentVolume", "", {}),
    "account": ("ServiceAccount", "default", {"fieldSelector": "metadata.name=default"}),
    "receipt": ("ConfigMap", "kube-system", {"fieldSelector": f"metadata.name={_RECEIPT}"}),
    "cas": ("ConfigMap", "kube-system", {"fieldSelector": "metadata.name=kube-root-ca.crt"}),
    "addons": ("Deployment", "", {"labelSelector": "app.kubernetes.io/managed-by=moorage"}),
}
_ON_CONFLICT = Backoff(first=0.01, tries=5)
_LEADERS = ("kube-controller-manager", "kube-scheduler")


class ClusterCache:
    """A write that the API did not take, but may later, raises UnavailableError."""

    def __init__(self, access: Access, on_change: Callable[[], None]) -> None:
        self._api, self._on_change = Api(access, tries=1), on_change
        self._watches = {
            name: Watch(self._api, KNOWN[kind], lambda *_: on_change(), namespace, **query)
            for name, (kind, namespace, query) in _SCOPES.items()
        }
        self._drainer = Drainer(self._api)
        self._drains: dict[str, str | None] = {}
        self._tasks: dict[object, asyncio.Task[None]] = {}
        background.run(self._begin())

    def view(self) -> KubeView:
        for watch in self._watches.values():
            if watch.error:
                return KubeView(api_error=explain(watch.error))
        known = {name: list(dict(watch.objects).values()) for name, watch in self._watches.items()}
        awaited = [name for item in known["receipt"] for name in dig(item, "data", "deployments", default="").split()]
        addons = {item["metadata"]["name"]: item for item in known["addons"]}
        ready = {name for name, item in addons.items() if not workloads.obstacle(item, workloads.Demand())}
        optional = {
            name: workloads.obstacle(item, workloads.Demand())
            for item in known["addons"]
            if (name := dig(item, "metadata", "labels", _OPTIONAL_LABEL))
        }
        return KubeView(
            nodes={node["metadata"]["name"]: nodes.view(node, known["volumes"]) for node in known["nodes"]},
            addons_installed=bool(known["receipt"]),
            unready_addons=tuple(name for name in awaited if name not in ready),
            addon_replicas={name: item["spec"].get("replicas", 1) for name, item in addons.items()},
            optional_addons={name: lack and lack.reason for name, lack in optional.items()},
            failed_addons=frozenset(name for name, lack in optional.items() if lack and lack.is_final),
            default_service_account=bool(known["account"]),
            published_cas=sum(str(item.get("data")).count("BEGIN CERT") for item in known["cas"]),
            drains=dict(self._drains),
        )

    def wait_for_sync(self, seconds: float) -> None:
        """Give an API that is up the moment it needs to answer, so that it is not reported as awaited."""
        deadline = time.monotonic() + seconds
        while any(watch.error == UNASKED for watch in self._watches.values()) and time.monotonic() < deadline:
            time.sleep(0.01)

    def install_addons(self, objects: Sequence[Object]) -> None:
        for item in objects:
            labels = {**item["metadata"].get("labels", {}), **_ADDON_LABEL}
            applying = self._api.apply({**item, "metadata": {**item["metadata"], "labels": labels}})
            self._write(applying, "addons" if item["kind"] == "Deployment" else None)

    def add_optional(self, name: str, objects: Sequence[Object]) -> None:
        """Its Deployment is the last, and marks it as installed. A definition that the user has made stays theirs."""
        for item in objects:
            is_definition = item["kind"] == "CustomResourceDefinition"
            if not (is_definition and self._write(self._api.get(KNOWN[item["kind"]], *key_of(item)))):
                labels = {**item["metadata"].get("labels", {}), _OPTIONAL_LABEL: name}
                self.install_addons([{**item, "metadata": {**item["metadata"], "labels": labels}}])

    def remove_optional(self, _name: str, objects: Sequence[Object]) -> None:
        """Definitions stay, since users' own objects would go with them."""

        async def remove(item: Object) -> None:
            resource = await self._api.resource_of(item)
            if resource and (live := await self._api.get(resource, *key_of(item))):
                await self._api.delete(resource, live, dependants_first=False)
                if item["kind"] == "Deployment":
                    self._watches["addons"].record(live, gone=True)

        for item in objects:
            if item["kind"] != "CustomResourceDefinition":
                self._write(remove(item))

    def write_receipt(self, objects: Sequence[Object]) -> None:
        deployments = " ".join(item["metadata"]["name"] for item in objects if item["kind"] == "Deployment")
        metadata = {"name": _RECEIPT, "namespace": "kube-system", "labels": _ADDON_LABEL}
        receipt = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"deployments": deployments}}
        self._write(self._api.apply(receipt), "receipt")

    def scale_addon(self, name: str, replicas: int) -> None:
        for key in [key for key in dict(self._watches["addons"].objects) if key[1] == name]:
            patch = {"spec": {"replicas": replicas}}
            self._write(self._api.send("PATCH", KNOWN["Deployment"].path(*key), patch, media=MERGE_PATCH), "addons")

    def configure_node(self, name: str, labels: Mapping[str, str], taints: frozenset[Taint]) -> None:
        self._write(self._patch_node(name, lambda node: nodes.configuring(node, labels, taints)), "nodes")

    def cordon(self, name: str, *, leaving: bool) -> None:
        async def mark() -> Object:
            if task := self._tasks.get(name):
                await background.cancel_all([task])
            self._drains.pop(name, None)
            return await self._patch_node(name, lambda node: nodes.marking(node, leaving=leaving))

        self._write(mark(), "nodes")

    def pods_with_data(self, name: str) -> list[str]:
        node = self.view().nodes.get(name)
        return self._write(self._drainer.pods_with_data(name, (*node.claims, *node.movable_claims) if node else ()))

    def drain(self, name: str) -> None:
        """Returns at once. The evictions go on until the cache is closed, and the view says how far they are."""

        def report(remaining: str | None) -> None:
            if name in self._drains:
                self._drains[name] = remaining
                self._on_change()

        async def begin() -> None:
            self._drains[name] = f"the pods to leave {name}"
            self._tasks[name] = asyncio.create_task(self._drainer.drain(name, report))

        self._write(begin())

    def delete_node(self, name: str) -> None:
        """Its machine has gone, so nothing need wait for its leases to run out, or for its pods to be collected."""

        async def forget() -> None:
            for leader in _LEADERS:
                lease = await self._api.get(KNOWN["Lease"], "kube-system", leader)
                if lease and dig(lease, "spec", "holderIdentity", default="").startswith(f"{name}_"):
                    released = {**lease, "spec": {**lease["spec"], "holderIdentity": ""}}
                    await self._api.send("PUT", KNOWN["Lease"].path("kube-system", leader), released)
            if node := self._watches["nodes"].objects.get(("", name)):
                # Or else the pods' successors could be sent to it.
                await self._api.send(
                    "PATCH", KNOWN["Node"].path(name=name), {"spec": {"unschedulable": True}}, media=MERGE_PATCH
                )
                for pod in (await self._api.listing(KNOWN["Pod"], fieldSelector=f"spec.nodeName={name}"))[0]:
                    await self._api.delete(KNOWN["Pod"], pod, dependants_first=False, at_once=True)
                await self._api.delete(KNOWN["Node"], node, dependants_first=False)
                self._watches["nodes"].record(self._watches["nodes"].objects.get(("", name), node), gone=True)

        self._write(forget())

    def close(self) -> None:
        async def end() -> None:
            await background.cancel_all(list(self._tasks.values()))
            await self._api.close()

        background.run(end())

    async def _begin(self) -> None:
        self._tasks |= {watch: asyncio.create_task(watch.follow()) for watch in self._watches.values()}

    async def _patch_node(self, name: str, patch_for: Callable[[Object], dict[str, Any]]) -> Object:
        """A patch replaces the whole list of taints, so it must not pass someone else's change."""
        path = KNOWN["Node"].path(name=name)

        async def attempt() -> Object:
            node = await self._api.send("GET", path)
            patch = patch_for(node)
            patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
            return dict(await self._api.send("PATCH", path, patch, media=MERGE_PATCH))

        return await _ON_CONFLICT.call_async(attempt, on=lambda error: getattr(error, "status", None) == 409)

    def _write(self, call: Coroutine[Any, Any, Result], watch: str | None = None) -> Result:
        async def write_and_remember() -> Result:
            written: Any = await call
            # Without this the next plan could run before the watch has caught up, and write again.
            if watch:
                self._watches[watch].record(written)
            return written  # type: ignore[no-any-return]

        try:
            return background.run(write_and_remember())
        except MoorageError as error:
            if isinstance(error, KubeError) and error.status in (400, 422):
                raise
            raise UnavailableError(f"The Kubernetes API did not take a change ({explain(error)})") from error
