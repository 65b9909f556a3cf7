"""The management cluster: reads come from watches, and a write is sent only where something differs."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from moorage.drivers.cluster_api import names
from moorage.drivers.cluster_api.link import Link, Objects, Place, is_deleting
from moorage.kube import background
from moorage.kube.api import MERGE_PATCH, Api, KubeError, Resource
from moorage.kube.kubeconfig import Kubeconfig
from moorage.kube.objects import Object, dig
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError, UnavailableError

Result = TypeVar("Result")
_DIGEST = "moorage/digest"
_RECONNECT_SECONDS = 1


class Management:
    def __init__(self, kubeconfig: Path | None) -> None:
        self._kubeconfig = kubeconfig
        self._link: Link | None = None
        self._connecting = threading.Lock()
        self._failure = (-float("inf"), "")
        self._listeners: dict[Callable[[], None], Place] = {}

    def provider_version(self) -> str:
        """The API version of the OpenStack provider."""
        return self._connected().resources["OpenStackCluster"].api_version

    def objects(self, cluster: Cluster) -> Objects:
        """Raises UnavailableError in place of an answer that may be out of date."""
        return Objects(self._connected().by_cluster.get(_place(cluster), {}))

    def listen(self, cluster: Cluster, wake: Callable[[], None]) -> Callable[[], None]:
        own = partial(wake)
        self._listeners[own] = _place(cluster)

        def stop() -> None:
            self._listeners.pop(own, None)

        return stop

    def fetch(self, kind: str, namespace: str, name: str) -> Object | None:
        """From the API server itself."""
        link = self._connected()
        return self._run(link, link.api.get(link.resources[kind], namespace, name))

    def ensure_namespace(self, name: str) -> None:
        """Never deleted: another of the project's clusters may be about to use it."""
        labels = {"app.kubernetes.io/managed-by": "moorage"}
        item = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        link = self._connected()
        self._run(link, link.api.apply(item))

    def apply(self, item: Object, live: Object) -> None:
        """Unless `live` already is that. The digest shows a field that we no longer want."""
        annotations = {**item["metadata"].get("annotations", {}), _DIGEST: names.digest(item)}
        item = {**item, "metadata": {**item["metadata"], "annotations": annotations}}
        if not _covers(live, item):
            link = self._connected()
            self._write(link, item, link.api.apply(item, link.resources[item["kind"]]))

    def patch(self, live: Object, changes: Object) -> None:
        """For a field that `apply` must leave alone."""
        link = self._connected()
        options = {"fieldManager": "moorage-patch", "fieldValidation": "Strict"}
        self._write(link, live, link.api.send("PATCH", link.path(live), changes, media=MERGE_PATCH, **options), 404)

    def let_go_of_replicas(self, live: Object) -> None:
        """A field that its only manager stops applying is removed, so another manager takes it first."""
        link = self._connected()
        identity = {"apiVersion": link.resources[live["kind"]].api_version, "kind": live["kind"]}
        item = {
            **identity,
            "metadata": {"name": live["metadata"]["name"]},
            "spec": {"replicas": live["spec"]["replicas"]},
        }
        options = {"media": "application/apply-patch+yaml", "fieldManager": "moorage-handover"}
        # A conflict means that the autoscaler has it already.
        self._write(link, live, link.api.send("PATCH", link.path(live), item, **options), 409)

    def delete(self, live: Object) -> None:
        """In the background: the controllers' finalizers keep the order, which a foreground deletion would upset."""
        if is_deleting(live):
            return
        link = self._connected()
        options = {"propagationPolicy": "Background", "preconditions": {"uid": live["metadata"]["uid"]}}

        async def delete() -> Object | None:
            reply = await _unless(link.api.send("DELETE", link.path(live), options), 404, 409)
            if dig(reply, "metadata", "finalizers"):
                return reply
            link.watches[live["kind"]].record(live, gone=True)
            return None

        self._write(link, live, delete())

    def denied(self) -> list[str]:
        """What we need to do, and may not."""
        link = self._connected()

        async def check(verb: str, resource: Resource) -> str | None:
            group = resource.api_version.rpartition("/")[0]
            review = {"spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": resource.plural}}}
            reply = await link.api.send("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
            return None if reply["status"]["allowed"] else f"{verb} {resource.plural}"

        async def check_all() -> list[str | None]:
            verbs = dict.fromkeys(link.resources, ("create", "patch", "delete")) | {
                "Namespace": ("get", "create", "patch"),
                "Machine": ("patch", "delete"),
                "OpenStackMachine": (),
                "OpenStackServer": (),
            }
            pairs = [(verb, resource) for kind, resource in link.resources.items() for verb in verbs[kind]]
            return await asyncio.gather(*(check(*pair) for pair in pairs))

        return list(filter(None, self._run(link, check_all())))

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            background.run(link.close())

    def _connected(self) -> Link:
        """Any trouble means a fresh start: the kubeconfig, or the provider's version, may have changed."""
        with self._connecting:
            if self._link and self._link.is_sound:
                return self._link
            self.close()
            if time.monotonic() > self._failure[0] + _RECONNECT_SECONDS:
                try:
                    self._link = background.run(Link(self._api(), self._wake).open())
                    return self._link
                except MoorageError as error:
                    self._failure = (time.monotonic(), f"Cannot use the management cluster. {error}")
            raise UnavailableError(self._failure[1])

    def _api(self) -> Api:
        if not (self._kubeconfig and self._kubeconfig.is_file()):
            raise MoorageError("The setting cluster_api_kubeconfig must name its kubeconfig, and names no file")
        return Api(Kubeconfig([self._kubeconfig]), tries=2)

    def _wake(self, changed: Place | None) -> None:
        for wake, place in self._listeners.copy().items():
            if changed in (None, place):
                wake()

    def _write(self, link: Link, item: Object, call: Coroutine[Any, Any, Any], *harmless: int) -> None:
        async def write() -> None:
            if reply := await _unless(call, *harmless):
                link.record(reply)

        self._run(link, write(), f" the {item['kind']} {item['metadata']['name']}")

    def _run(self, link: Link, call: Coroutine[Any, Any, Result], subject: str = "") -> Result:
        try:
            result = background.run(call)
            if not link.closed:
                return result
        except RuntimeError:
            if not link.closed:
                raise
        except KubeError as error:
            # A 500 is also how an API server refuses an unknown field, which no retry would mend.
            mistaken = error.status == 500 and "typed patch" in str(error)
            if not mistaken and (error.status >= 500 or error.status in (401, 429)):
                raise UnavailableError(f"Cannot use the management cluster. {error}") from None
            raise MoorageError(f"The management cluster refuses{subject}. {error}") from None
        except UnavailableError as error:
            link.failed = True  # The watches may take a while to notice.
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


def _place(cluster: Cluster) -> Place:
    return names.namespace(cluster), names.of_cluster(cluster)


def _covers(live: Any, wanted: Any) -> bool:
    """Fields that the API server or a controller has added make no difference."""
    if isinstance(wanted, Mapping):
        return isinstance(live, Mapping) and all(_covers(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(_covers, live, wanted))
    return bool(live == wanted)
