"""The management cluster: reads come from watches, and a write is sent only where something differs."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from moorage.drivers.cluster_api import inherited, names
from moorage.drivers.cluster_api.cache import Cache, ClusterKey, Objects, is_deleting
from moorage.drivers.contract import Cluster, MoorageError, UnavailableError
from moorage.kube import background
from moorage.kube.api import MERGE_PATCH, Api, KubeError, Resource
from moorage.kube.kubeconfig import Kubeconfig
from moorage.kube.objects import Object, dig
from moorage.util.retry import Backoff

Result = TypeVar("Result")
_DIGEST = "moorage/digest"
_RECONNECT_SECONDS = 1
_RETRY_ON_CONFLICT = Backoff(first=0.05, tries=6)


class Management:
    def __init__(self, kubeconfig: Path | None) -> None:
        self._kubeconfig = kubeconfig
        self._cache: Cache | None = None
        self._has_imports = False
        self._connecting = threading.Lock()
        self._failure = (-float("inf"), "")
        self._listeners: dict[Callable[[], None], ClusterKey] = {}

    def provider_version(self) -> str:
        """The API version of the OpenStack provider."""
        return self._connected().resources["OpenStackCluster"].api_version

    def objects(self, cluster: Cluster) -> Objects:
        """Raises UnavailableError in place of an answer that may be out of date."""
        self._has_imports |= cluster.provenance is not None
        items = dict(self._connected().by_cluster.get(_key(cluster), {}))
        return Objects(inherited.as_ours(cluster, items) if cluster.provenance else items)

    def listen(self, cluster: Cluster, wake: Callable[[], None]) -> Callable[[], None]:
        own = partial(wake)
        self._listeners[own] = _key(cluster)

        def stop() -> None:
            self._listeners.pop(own, None)

        return stop

    def fetch(self, kind: str, namespace: str, name: str) -> Object | None:
        """From the API server itself."""
        cache = self._connected()
        return self._run(cache, cache.api.get(cache.resources[kind], namespace, name))

    def ensure_namespace(self, name: str) -> None:
        """Never deleted: another of the project's clusters may be about to use it."""
        labels = {"app.kubernetes.io/managed-by": "moorage"}
        item = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        cache = self._connected()
        self._run(cache, cache.api.apply(item))

    def apply(self, item: Object, live: Object) -> None:
        """Unless `live` already is that. The digest shows a field that we no longer want."""
        item = inherited.fitted(item, live)
        annotations = {**item["metadata"].get("annotations", {}), _DIGEST: names.digest(item)}
        item = {**item, "metadata": {**item["metadata"], "annotations": annotations}}
        if not _covers(live, item):
            cache = self._connected()
            self._write(cache, item, cache.api.apply(item, cache.resources[item["kind"]]))

    def patch(self, live: Object, changes: Object) -> None:
        """For a field that `apply` must leave alone."""
        cache = self._connected()
        options = {"fieldManager": "moorage-patch", "fieldValidation": "Strict"}
        self._write(cache, live, cache.api.send("PATCH", cache.path(live), changes, media=MERGE_PATCH, **options), 404)

    def replace(self, live: Object, change: Callable[[dict[str, Any]], object]) -> None:
        """For fields that another manager has set, which an apply would leave. `change` edits the object."""
        cache = self._connected()

        async def put() -> Any:
            change(item := await cache.api.send("GET", cache.path(live)))
            own = {
                f"/metadata/{key}": item["metadata"].get(key, {})
                for key in ("resourceVersion", "labels", "annotations")
            }
            patch = [
                {"op": "add", "path": path, "value": value} for path, value in (*own.items(), ("/spec", item["spec"]))
            ]
            return await cache.api.send(
                "PATCH", cache.path(live), patch, media="application/json-patch+json", fieldManager="moorage"
            )

        self._write(
            cache, live, _RETRY_ON_CONFLICT.call_async(put, on=lambda error: getattr(error, "status", 0) == 409)
        )

    def call(self, work: Callable[[Api], Coroutine[Any, Any, Result]]) -> Result:
        """For objects that are not watched."""
        cache = self._connected()
        return self._run(cache, work(cache.api))

    def let_go_of_replicas(self, live: Object) -> None:
        """A field that its only manager stops applying is removed, so another manager takes it first."""
        cache = self._connected()
        identity = {"apiVersion": cache.resources[live["kind"]].api_version, "kind": live["kind"]}
        item = {
            **identity,
            "metadata": {"name": live["metadata"]["name"]},
            "spec": {"replicas": live["spec"]["replicas"]},
        }
        options = {"media": "application/apply-patch+yaml", "fieldManager": "moorage-handover"}
        # A conflict means that the autoscaler has it already.
        self._write(cache, live, cache.api.send("PATCH", cache.path(live), item, **options), 409)

    def delete(self, live: Object) -> None:
        """In the background: the controllers' finalizers keep the order, which a foreground deletion would upset."""
        if is_deleting(live):
            return
        cache = self._connected()
        options = {"propagationPolicy": "Background", "preconditions": {"uid": live["metadata"]["uid"]}}

        async def delete() -> Object | None:
            reply = await _unless(cache.api.send("DELETE", cache.path(live), options), 404, 409)
            if dig(reply, "metadata", "finalizers"):
                return reply
            cache.watches[live["kind"]].record(live, gone=True)
            return None

        self._write(cache, live, delete())

    def apply_unwatched(self, resource: Resource, item: Object) -> None:
        cache = self._connected()
        self._run(cache, cache.api.apply(item, resource), f" the {item['kind']} {item['metadata']['name']}")

    def delete_unwatched(self, resource: Resource, namespace: str, name: str) -> None:
        cache = self._connected()
        self._run(cache, _unless(cache.api.send("DELETE", resource.path(namespace, name)), 404))

    def listing(self, resource: Resource, selector: str) -> list[Object]:
        """From the API server itself, in every namespace."""
        cache = self._connected()
        return self._run(cache, cache.api.listing(resource, labelSelector=selector))[0]

    def kinds(self, api_version: str) -> set[str]:
        cache = self._connected()
        return {item.kind for item in self._run(cache, cache.api.resources(api_version))}

    def needs(self) -> list[tuple[str, Resource]]:
        """Each verb that making clusters takes, besides those of the watches."""
        resources = self._connected().resources
        verbs = dict.fromkeys(resources, ("create", "patch", "delete")) | {
            "Namespace": ("get", "create", "patch"),
            "Machine": ("patch", "delete"),
            **dict.fromkeys(("MachineSet", "OpenStackMachine", "OpenStackServer"), ()),
        }
        return [(verb, resource) for kind, resource in resources.items() for verb in verbs[kind]]

    def denied(self, needs: Iterable[tuple[str, Resource]]) -> list[str]:
        """Those of these that we may not do."""
        cache = self._connected()

        async def check(verb: str, resource: Resource) -> str | None:
            group = resource.api_version.rpartition("/")[0]
            review = {"spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": resource.plural}}}
            reply = await cache.api.send("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
            return None if reply["status"]["allowed"] else f"{verb} {resource.plural}"

        async def check_all() -> list[str | None]:
            return await asyncio.gather(*(check(*pair) for pair in needs))

        return list(filter(None, self._run(cache, check_all())))

    def close(self) -> None:
        cache, self._cache = self._cache, None
        if cache:
            background.run(cache.close())

    def _connected(self) -> Cache:
        """Any error means a fresh start: the kubeconfig, or the provider's version, may have changed."""
        with self._connecting:
            if self._cache and self._cache.is_sound and self._cache.sees_others == self._has_imports:
                return self._cache
            self.close()
            if time.monotonic() > self._failure[0] + _RECONNECT_SECONDS:
                try:
                    self._cache = background.run(Cache(self._api(), self._wake, sees_others=self._has_imports).open())
                    return self._cache
                except MoorageError as error:
                    self._failure = (time.monotonic(), f"Cannot use the management cluster. {error}")
            raise UnavailableError(self._failure[1])

    def _api(self) -> Api:
        if not (self._kubeconfig and self._kubeconfig.is_file()):
            raise MoorageError("The setting cluster_api_kubeconfig must name its kubeconfig, and names no file")
        return Api(Kubeconfig([self._kubeconfig]), tries=2)

    def _wake(self, changed: ClusterKey | None) -> None:
        for wake, key in self._listeners.copy().items():
            if changed in (None, key):
                wake()

    def _write(self, cache: Cache, item: Object, call: Coroutine[Any, Any, Any], *harmless: int) -> None:
        async def write() -> None:
            if reply := await _unless(call, *harmless):
                cache.record(reply)

        self._run(cache, write(), f" the {item['kind']} {item['metadata']['name']}")

    def _run(self, cache: Cache, call: Coroutine[Any, Any, Result], subject: str = "") -> Result:
        try:
            result = background.run(call)
            if not cache.closed:
                return result
        except RuntimeError:
            if not cache.closed:
                raise
        except KubeError as error:
            # A 500 is also how an API server refuses an unknown field, which no retry would mend.
            mistaken = error.status == 500 and "typed patch" in str(error)
            if not mistaken and (error.status >= 500 or error.status in (401, 429)):
                raise UnavailableError(f"Cannot use the management cluster. {error}") from None
            raise MoorageError(f"The management cluster refuses{subject}. {error}") from None
        except UnavailableError as error:
            cache.failed = True  # The watches may take a while to notice.
            raise UnavailableError(f"Cannot use the management cluster. {error}") from None
        # Another thread has connected anew, and its watches may not show this call's effect yet.
        raise UnavailableError("The connection to the management cluster was lost")


async def _unless(call: Coroutine[Any, Any, Object | None], *statuses: int) -> Object | None:
    try:
        return await call
    except KubeError as error:
        if error.status in statuses:
            return None
        raise


def _key(cluster: Cluster) -> ClusterKey:
    return names.namespace(cluster), names.of_cluster(cluster)


def _covers(live: Any, wanted: Any) -> bool:
    """Fields that the API server or a controller has added make no difference."""
    if isinstance(wanted, Mapping):
        return isinstance(live, Mapping) and all(_covers(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(_covers, live, wanted))
    return bool(live == wanted)
