"""Calls to a Kubernetes API, for any kind of object, as plain JSON."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import quote

import httpx2

from moorage.kube.kubeconfig import Kubeconfig, Login
from moorage.kube.objects import Object, dig, key_of
from moorage.model.errors import MoorageError, UnavailableError
from moorage.model.hosts import is_loopback
from moorage.util.retry import Backoff

log = logging.getLogger(__name__)
Result = TypeVar("Result")
_AT_ONCE = 8
_TRIES = 4
_PAGE = 500
_LONGEST_RETRY_AFTER = 30
MERGE_PATCH = "application/merge-patch+json"


class Endpoint(Protocol):
    @property
    def server(self) -> str: ...
    @property
    def server_name(self) -> str | None: ...
    @property
    def proxy(self) -> str | None: ...
    def log_in(self) -> Login: ...


class KubeError(MoorageError):
    def __init__(self, status: int, message: str, cause: str | None = None) -> None:
        super().__init__(f"Kubernetes answered {status}: {message}")
        self.status, self.cause = status, cause or message


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        place = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        return f"{_root(self.api_version)}{place}/{self.plural}" + (f"/{quote(name, safe='')}" if name else "")


KNOWN = {
    item.kind: item
    for item in (
        Resource("v1", "Namespace", "namespaces", namespaced=False),
        Resource("v1", "Node", "nodes", namespaced=False),
        Resource("v1", "PersistentVolume", "persistentvolumes", namespaced=False),
        Resource("v1", "ServiceAccount", "serviceaccounts"),
        Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
        Resource("v1", "Secret", "secrets"),
        Resource("v1", "ConfigMap", "configmaps"),
        Resource("v1", "Service", "services"),
        Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        Resource("v1", "Event", "events"),
        Resource("v1", "Pod", "pods"),
        Resource("batch/v1", "Job", "jobs"),
        Resource("batch/v1", "CronJob", "cronjobs"),
        Resource("apps/v1", "Deployment", "deployments"),
        Resource("apps/v1", "DaemonSet", "daemonsets"),
        Resource("apps/v1", "StatefulSet", "statefulsets"),
        Resource("coordination.k8s.io/v1", "Lease", "leases"),
        Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False),
    )
}


class Api:
    def __init__(self, kubeconfig: Endpoint, *, tries: int = _TRIES) -> None:
        self._kubeconfig, self._retry = kubeconfig, Backoff(first=0.2, tries=tries)
        self._clients: list[httpx2.AsyncClient] = []
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._discovered = {(item.api_version, item.kind): item for item in KNOWN.values()}
        self._extensions = {"sni_hostname": kubeconfig.server_name} if kubeconfig.server_name else {}
        self._logging_in = asyncio.Lock()
        # A plug-in may take minutes, which the other clusters of this event loop must not wait for.
        if not (isinstance(kubeconfig, Kubeconfig) and kubeconfig.has_plugin):
            self._log_in()

    async def close(self) -> None:
        for client in self._clients:
            await client.aclose()

    async def send(
        self, method: str, path: str, body: object = None, *, media: str = "application/json", **query: str
    ) -> Any:
        """Tries again where that may help. Any request here is safe to repeat, or is refused the second time."""
        log.debug("%s %s", method, path)
        content, headers = None if body is None else json.dumps(body), {"Content-Type": media}

        pause, refused = 0, None

        async def attempt() -> httpx2.Response:
            nonlocal pause, refused
            if pause:
                await asyncio.sleep(pause)
            client = await self._client(refused)
            async with self._turns:
                reply = await client.request(
                    method, path, content=content, params=query, headers=headers, extensions=self._extensions
                )
            refused, asked = client if reply.status_code == 401 else None, reply.headers.get("Retry-After", "")
            # A drain asks again by itself, and has other pods to see to meanwhile.
            pause = (
                min(int(asked[:9]), _LONGEST_RETRY_AFTER) if asked.isdecimal() and not path.endswith("/eviction") else 0
            )
            if not reply.is_success:
                raise _refusal(reply)
            return reply

        try:
            reply = await self._retry.call_async(attempt, on=_is_transient)
        except (httpx2.TransportError, OSError) as error:
            cause = str(error) or type(error).__name__
            raise UnavailableError(
                f"The Kubernetes API at {self._kubeconfig.server} does not answer ({cause})"
            ) from None
        return reply.json() if "json" in reply.headers.get("Content-Type", "") else reply.text

    async def get(self, resource: Resource, namespace: str, name: str) -> Object | None:
        try:
            return dict(await self.send("GET", resource.path(namespace, name)))
        except KubeError as error:
            if error.status != 404:
                raise
            return None

    async def listing(self, resource: Resource, namespace: str = "", **query: str) -> tuple[list[Object], str]:
        """With the list's resource version."""
        items: list[Object] = []
        query["limit"] = str(_PAGE)
        while True:
            try:
                page = await self.send("GET", resource.path(namespace), **query)
            except KubeError as error:
                if error.status != 410 or "continue" not in query:
                    raise
                # Its pages are too slow for etcd's compaction, so it is read whole.
                items, query = [], {key: value for key, value in query.items() if key not in ("continue", "limit")}
                continue
            items += [{"kind": resource.kind, **item} for item in page["items"] or ()]
            if not page["metadata"].get("continue"):
                return items, page["metadata"].get("resourceVersion", "")
            query["continue"] = page["metadata"]["continue"]

    async def watch(
        self, resource: Resource, namespace: str, version: str, **query: str
    ) -> AsyncIterator[tuple[str, Object]]:
        """It ends before an Octavia amphora drops it as idle, at 50 s; so a dead connection is not waited on either."""
        query |= {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": "45"}
        client = await self._client()
        async with client.stream(
            "GET", resource.path(namespace), params=query, timeout=55, extensions=self._extensions
        ) as reply:
            if not reply.is_success:
                await reply.aread()
                raise _refusal(reply)
            rest = b""
            async for chunk in reply.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        raise KubeError(event["object"]["code"], event["object"]["message"])
                    yield event["type"], event["object"]

    async def apply(self, item: Object, resource: Resource | None = None) -> Object:
        """Server-side, and taking fields over from other managers. An unknown field is an error."""
        resource = resource or await self.resource_of(item)
        if resource is None:
            raise KubeError(404, f"there is no kind {item['kind']} in {item.get('apiVersion')}")
        path = resource.path(*key_of(item))
        options = {"fieldManager": "moorage", "force": "true", "fieldValidation": "Strict"}
        return dict(await self.send("PATCH", path, item, media="application/apply-patch+yaml", **options))

    async def delete(
        self, resource: Resource, item: Object, *, dependants_first: bool = True, at_once: bool = False
    ) -> None:
        """Never a later object of the same name."""
        policy = "Foreground" if dependants_first else "Background"
        options = {
            "propagationPolicy": policy,
            "preconditions": {"uid": item["metadata"]["uid"]},
            **({"gracePeriodSeconds": 0} if at_once else {}),
        }
        try:
            await self.send("DELETE", resource.path(*key_of(item)), options)
        except KubeError as error:
            if error.status not in (404, 409):
                raise

    async def resource_of(self, item: Object) -> Resource | None:
        """None for a kind that the cluster does not have."""
        key = (item.get("apiVersion", ""), item["kind"])
        if key not in self._discovered:
            self._discovered |= {(found.api_version, found.kind): found for found in await self.resources(key[0])}
        return self._discovered.get(key)

    async def resources(self, api_version: str) -> list[Resource]:
        try:
            entries: list[Mapping[str, Any]] = (await self.send("GET", _root(api_version))).get("resources", [])
        except KubeError as error:
            if error.status not in (404, 503):
                raise
            return []
        return [
            Resource(api_version, item["kind"], item["name"], item["namespaced"])
            for item in entries
            if "/" not in item["name"]
        ]

    async def _client(self, refused: httpx2.AsyncClient | None = None) -> httpx2.AsyncClient:
        """Requests that are refused together share one new login."""
        if not self._clients or self._clients[-1] is refused:
            async with self._logging_in:
                if not self._clients or self._clients[-1] is refused:
                    await asyncio.to_thread(self._log_in)
        return self._clients[-1]

    def _log_in(self) -> None:
        login, kubeconfig = self._kubeconfig.log_in(), self._kubeconfig
        try:
            client = httpx2.AsyncClient(
                base_url=kubeconfig.server,
                verify=login.tls,
                headers=login.headers,
                proxy=kubeconfig.proxy,
                trust_env=not is_loopback(httpx2.URL(kubeconfig.server).host),
                timeout=httpx2.Timeout(60, connect=10),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            )
        except ImportError:
            raise MoorageError("A SOCKS proxy needs the Python package socksio; install that with pip") from None
        except (ValueError, httpx2.InvalidURL):
            raise MoorageError("The cluster's server or proxy is no http, https or socks5 URL") from None
        self._clients.append(client)


async def ask(endpoint: Endpoint, question: Callable[[Api], Awaitable[Result]], seconds: float) -> Result:
    """On a connection of its own, which is closed afterwards."""
    api = Api(endpoint, tries=2)
    try:
        return await asyncio.wait_for(question(api), seconds)
    except TimeoutError:
        raise UnavailableError("it does not answer") from None
    finally:
        await api.close()


def explain(error: object) -> str:
    """Shorter, and the same from one try to the next."""
    if "CERTIFICATE" in (text := str(error)):
        return "its certificate is not from the cluster's CA"
    return "it does not answer" if "does not answer" in text else text.replace("Kubernetes answered", "it answers")


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, KubeError):
        return error.status in (401, 429, 502, 503, 504)
    return isinstance(error, httpx2.TransportError | OSError) and "CERTIFICATE" not in str(error)


def _refusal(reply: httpx2.Response) -> KubeError:
    try:
        status = reply.json()
        causes = dig(status, "details", "causes", default=[{}])
        return KubeError(reply.status_code, status["message"], causes[0].get("message"))
    except (ValueError, LookupError, TypeError):
        return KubeError(reply.status_code, reply.reason_phrase)
