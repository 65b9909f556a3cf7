"""Tries what users need of a cluster, in a namespace of its own. Each trial says what it found, or raises."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx2

from moorage.kube.api import KNOWN, Api, Resource
from moorage.kube.objects import Object, condition, dig
from moorage.model.errors import MoorageError

NAMESPACE = "moorage-check"
_GREETING = "hello from moorage-check"
_CLASSES = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
# A controller marks a Service as its own at once, long before the balancer works.
_TAKEN_UP_SECONDS = 10
_MOST_WARNINGS = 5


class NotOfferedError(MoorageError):
    """The cluster has nothing that could pass this trial."""


class Trials:
    def __init__(self, api: Api, image: str, seconds: float) -> None:
        """`image` holds busybox. `seconds` is for each wait."""
        self._api, self._image, self._seconds = api, image, seconds

    async def pods(self) -> str:
        await self._api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
        await self._until("the namespace's service account", lambda: self._get("ServiceAccount", "default"))
        serve = f"echo {_GREETING} >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"
        await self._start("web", serve, readinessProbe={"httpGet": {"port": 8080}, "periodSeconds": 1})

        async def node() -> object:
            pod = await self._get("Pod", "web")
            return condition(pod, "Ready").get("status") == "True" and pod["spec"]["nodeName"]

        return f"A pod serves on {await self._until('the pod web to be ready', node)}"

    async def dns(self) -> str:
        await self._expose("web", "ClusterIP")
        # A Service's rules reach the nodes a moment after its pod is ready.
        await self._run("client", f"until timeout 5 wget -qO- http://web | grep '{_GREETING}'; do sleep 1; done")
        return "Another pod reaches it by its Service's name"

    async def volume(self) -> str:
        classes, _ = await self._api.listing(_CLASSES)
        defaults = [item for item in classes if dig(item, "metadata", "annotations", _DEFAULT_CLASS) == "true"]
        if not defaults:
            raise NotOfferedError("The cluster has no default StorageClass")
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        await self._apply("PersistentVolumeClaim", "data", spec)
        await self._run("writer", "echo kept >/data/note && sync", claim="data")
        await self._run("reader", "grep kept /data/note", claim="data")
        return f"A volume of the class {defaults[0]['metadata']['name']} keeps a file from one pod to the next"

    async def load_balancer(self) -> str:
        await self._expose("public", "LoadBalancer")
        started = time.monotonic()

        async def address() -> object:
            service = await self._get("Service", "public")
            for entry in dig(service, "status", "loadBalancer", "ingress", default=()):
                # A local cluster serves on another port when its host refuses the Service's own.
                port = next((item["port"] for item in entry.get("ports", ())), None)
                return httpx2.URL(scheme="http", host=entry.get("ip") or entry.get("hostname"), port=port)
            if not service["metadata"].get("finalizers") and time.monotonic() - started > _TAKEN_UP_SECONDS:
                raise NotOfferedError("No controller takes up a Service of the type LoadBalancer")
            return None

        url = await self._until("the load balancer's address", address)

        async def answers() -> bool:
            with suppress(httpx2.TransportError):
                async with httpx2.AsyncClient(timeout=5, trust_env=False) as client:
                    return _GREETING in (await client.get(url)).text
            return False

        await self._until(f"{url} to answer this machine", answers)
        return f"It answers at {url}"

    async def ready_nodes(self) -> int:
        nodes, _ = await self._api.listing(KNOWN["Node"])
        return sum(condition(node, "Ready").get("status") == "True" for node in nodes)

    async def clean_up(self) -> str:
        """A cloud's volume would outlive the cluster."""
        if namespace := await self._api.get(KNOWN["Namespace"], "", NAMESPACE):
            await self._api.delete(KNOWN["Namespace"], namespace, dependants_first=False)

        async def gone() -> bool:
            volumes, _ = await self._api.listing(KNOWN["PersistentVolume"])
            is_claimed = any(dig(item, "spec", "claimRef", "namespace") == NAMESPACE for item in volumes)
            return not (is_claimed or await self._get("Service", "public"))

        await self._until("the volume and the load balancer to go", gone)
        return "No volume or load balancer is left"

    async def _run(self, name: str, script: str, claim: str | None = None) -> None:
        await self._start(name, script, claim)

        async def ended() -> Object | None:
            pod = await self._get("Pod", name)
            return pod if dig(pod, "status", "phase") in ("Succeeded", "Failed") else None

        pod = await self._until(f"the pod {name} to end", ended)
        if dig(pod, "status", "phase") == "Failed":
            log = await self._api.send("GET", KNOWN["Pod"].path(NAMESPACE, name) + "/log", tailLines="5")
            raise MoorageError(f"The pod {name} failed: {log.strip() or dig(pod, 'status', 'message')}")

    async def _start(self, name: str, script: str, claim: str | None = None, **more: Any) -> None:
        container = {"name": "main", "image": self._image, "command": ["sh", "-c", script], **more}
        spec = {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
        if claim:
            container["volumeMounts"] = [{"name": claim, "mountPath": "/data"}]
            spec["volumes"] = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}}]
        await self._apply("Pod", name, spec)

    async def _expose(self, name: str, kind: str) -> None:
        ports = [{"port": 80, "targetPort": 8080}]
        await self._apply("Service", name, {"type": kind, "selector": {"app": "web"}, "ports": ports})

    async def _apply(self, kind: str, name: str, spec: Object) -> None:
        metadata = {"name": name, "namespace": NAMESPACE, "labels": {"app": name}}
        await self._api.apply({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})

    async def _get(self, kind: str, name: str) -> Object:
        return await self._api.get(KNOWN[kind], NAMESPACE, name) or {}

    async def _until(self, what: str, look: Callable[[], Awaitable[Any]]) -> Any:
        deadline = time.monotonic() + self._seconds
        while not (found := await look()):
            if time.monotonic() > deadline:
                events, _ = await self._api.listing(KNOWN["Event"], NAMESPACE, fieldSelector="type=Warning")
                said = dict.fromkeys(f"{item['involvedObject']['name']}: {item.get('message')}" for item in events)
                late = f"Timed out after {self._seconds:.0f} s waiting for {what}"
                raise MoorageError("\n".join([late, *list(said)[-_MOST_WARNINGS:]]))
            await asyncio.sleep(0.5)
        return found
