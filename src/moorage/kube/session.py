"""A live view of one cluster, kept by watches, and the few writes that an operation makes.

lightkube's blocking watch cannot be stopped, so the session runs its asynchronous client on a thread
of its own and offers plain calls.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any

import httpx2
from lightkube import ApiError, codecs
from lightkube.resources.apps_v1 import Deployment
from lightkube.resources.core_v1 import ConfigMap, Node, PersistentVolume, ServiceAccount
from lightkube.types import PatchType

from moorage.kube import drain, nodes, readiness
from moorage.kube.connection import Access, open_client
from moorage.kube.objects import Object, revision
from moorage.kube.tasks import cancel_all
from moorage.model.errors import MoorageError
from moorage.model.node_settings import Taint
from moorage.model.observation import KubeView

log = logging.getLogger(__name__)

_ADDON_LABEL = {"app.kubernetes.io/managed-by": "moorage"}
# Written after the add-ons, and naming their Deployments: its presence proves that all were applied.
_RECEIPT = "moorage-addons"
_UNASKED = "no answer yet"
_WATCHES: dict[Any, dict[str, Any]] = {
    Node: {},
    PersistentVolume: {},
    ServiceAccount: {"namespace": "default", "fields": {"metadata.name": "default"}},
    ConfigMap: {"namespace": "kube-system", "fields": {"metadata.name": _RECEIPT}},
    Deployment: {"namespace": "*", "labels": _ADDON_LABEL},
}


class KubeUnavailableError(MoorageError):
    """The API server did not take a write, but may later."""


class Session:
    def __init__(self, access: Access, on_change: Callable[[], None]) -> None:
        self._client = open_client(access)
        self._on_change = on_change
        # Each kind's objects by name, or why they are unknown. Entries are replaced, never changed.
        self._seen: dict[Any, dict[str, Object] | str] = dict.fromkeys(_WATCHES, _UNASKED)
        self._drains: dict[str, str | None] = {}
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="kube-session", daemon=True)
        self._thread.start()

    def view(self) -> KubeView:
        known = {}
        for kind, objects in dict(self._seen).items():
            if isinstance(objects, str):
                return KubeView(api_error=objects)
            known[kind] = objects
        receipt = known[ConfigMap].get(_RECEIPT)
        awaited = receipt.get("data", {}).get("deployments", "").split() if receipt else []
        ready = {name for name, item in known[Deployment].items() if readiness.deployment_is_ready(item)}
        return KubeView(
            nodes={name: nodes.view(node, known[PersistentVolume].values()) for name, node in known[Node].items()},
            addons_installed=receipt is not None,
            unready_addons=tuple(name for name in awaited if name not in ready),
            addon_replicas={name: item["spec"].get("replicas", 1) for name, item in known[Deployment].items()},
            default_service_account=bool(known[ServiceAccount]),
            drains=dict(self._drains),
        )

    def catch_up(self, seconds: float) -> None:
        """Give an API that is up the moment it needs to answer, so that it is not reported as awaited."""
        deadline = time.monotonic() + seconds
        while _UNASKED in self._seen.values() and time.monotonic() < deadline:
            time.sleep(0.01)

    def install_addons(self, objects: Sequence[Object]) -> None:
        deployments = " ".join(item["metadata"]["name"] for item in objects if item["kind"] == "Deployment")
        metadata = {"name": _RECEIPT, "namespace": "kube-system"}
        receipt = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"deployments": deployments}}
        for item in (*objects, receipt):
            labels = {**item["metadata"].get("labels", {}), **_ADDON_LABEL}
            labelled: Any = codecs.from_dict({**item, "metadata": {**item["metadata"], "labels": labels}})
            self._write(self._client.apply(labelled, force=True))

    def scale_addon(self, name: str, replicas: int) -> None:
        deployments = self._seen[Deployment]
        if isinstance(deployments, dict) and name in deployments:
            namespace = deployments[name]["metadata"]["namespace"]
            self._write(self._client.patch(Deployment, name, {"spec": {"replicas": replicas}}, namespace=namespace))

    def configure_node(self, name: str, labels: Mapping[str, str], taints: frozenset[Taint]) -> None:
        self._write(self._patch_node(name, lambda node: nodes.configuring(node, labels, taints)))

    def mark_leaving(self, name: str, *, leaving: bool) -> None:
        async def mark() -> Node:
            if task := self._tasks.get(name):
                task.cancel()
            self._drains.pop(name, None)
            return await self._patch_node(name, lambda node: nodes.marking(node, leaving=leaving))

        self._write(mark())

    def drain(self, name: str) -> None:
        """Returns at once. The evictions go on while the session lasts, and the view says how far they are."""

        def report(remaining: str | None) -> None:
            if name in self._drains:
                self._drains[name] = remaining
                self._on_change()

        async def begin() -> None:
            self._drains[name] = f"the pods to leave {name}"
            self._tasks[name] = asyncio.create_task(drain.drain(self._client, name, report))

        self._write(begin())

    def forget_node(self, name: str) -> None:
        async def delete() -> None:
            try:
                await self._client.delete(Node, name)
            except ApiError as error:
                if error.status.code != 404:
                    raise
            if isinstance(known := self._seen[Node], dict) and name in known:
                self._record(Node, known[name], gone=True)

        self._write(delete())

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(timeout=5)

    async def _patch_node(self, name: str, patch_for: Callable[[Object], dict[str, Any]]) -> Node:
        """A patch replaces the whole list of taints, so it must not pass someone else's change."""
        tries_left = 5
        while True:
            node = (await self._client.get(Node, name)).to_dict()
            patch = patch_for(node)
            patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
            try:
                return await self._client.patch(Node, name, patch, patch_type=PatchType.MERGE)
            except ApiError as error:
                tries_left -= 1
                if error.status.code != 409 or not tries_left:
                    raise

    def _write(self, call: Coroutine[Any, Any, Any]) -> None:
        async def write_and_remember() -> None:
            # Without this the next plan could run before the watch has caught up, and write again.
            written = await call
            if isinstance(written, Node | Deployment) or (written and written.metadata.name == _RECEIPT):
                self._record(type(written), written.to_dict(), gone=False)

        try:
            asyncio.run_coroutine_threadsafe(write_and_remember(), self._loop).result()
        except ApiError as error:
            if error.status.code in (400, 422):
                raise MoorageError(f"Kubernetes refused an object: {error.status.message}") from error
            raise KubeUnavailableError(_explain(error)) from error
        except (httpx2.HTTPError, OSError) as error:
            raise KubeUnavailableError(_explain(error)) from error

    def _run(self) -> None:
        async def watch_until_closed() -> None:
            self._tasks |= {kind: asyncio.create_task(self._follow(kind, scope)) for kind, scope in _WATCHES.items()}
            await self._closing.wait()
            await cancel_all(list(self._tasks.values()))
            with suppress(httpx2.HTTPError, OSError):
                await self._client.close()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(watch_until_closed())

    async def _follow(self, kind: Any, scope: dict[str, Any]) -> None:
        while True:
            try:
                listing = self._client.list(kind, **scope)
                self._seen[kind] = {item.metadata.name: item.to_dict() async for item in listing}
                self._on_change()
                async for change, item in self._client.watch(kind, resource_version=listing.resourceVersion, **scope):
                    self._record(kind, item.to_dict(), gone=change == "DELETED")
            except Exception as error:  # Whatever broke the watch, a new list mends the view.
                log.debug("Watching %s failed", kind.__name__, exc_info=True)
                self._seen[kind] = _explain(error)
                self._on_change()
            await asyncio.sleep(0.2)

    def _record(self, kind: Any, item: Object, *, gone: bool) -> None:
        objects, name = self._seen[kind], item["metadata"]["name"]
        if isinstance(objects, str) or (name in objects and revision(objects[name]) > revision(item)):
            return
        others = {key: value for key, value in objects.items() if key != name}
        self._seen[kind] = others if gone else {**others, name: item}
        self._on_change()


def _explain(error: Exception) -> str:
    if isinstance(error, ApiError):
        return f"it answers {error.status.code}: {error.status.message}"
    return "it does not answer" if isinstance(error, httpx2.TransportError | OSError) else repr(error)
