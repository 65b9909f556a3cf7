"""The stand-in's plumbing: watches, a queue of clusters, and writes. A subclass has `_admit` and `_reconcile`."""

import asyncio
import traceback
from collections import defaultdict
from functools import partial

from moorage.kube import background
from moorage.kube.api import KNOWN, MERGE_PATCH, Api, KubeError
from moorage.kube.kubeconfig import Kubeconfig
from moorage.kube.objects import dig
from moorage.kube.watch import Watch
from moorage.model.errors import UnavailableError

CORE = "cluster.x-k8s.io"
CLUSTER_NAME = f"{CORE}/cluster-name"


def name_of(item):
    return item["metadata"]["name"]


def leaving(item):
    return "deletionTimestamp" in item["metadata"]


class Reconciler:
    def __init__(self, server, provider):
        self.server, self.old_provider = server, provider == "v0.14"
        self.violations = []
        self._objects, self._due, self._ended = defaultdict(dict), set(), set()
        background.run(self._start())

    def all(self, cluster, *kinds):
        return [item for (kind, _), item in self._objects[cluster].copy().items() if kind in kinds or not kinds]

    def get(self, cluster, kind, name):
        return self._objects[cluster].get((kind, name))

    def look_again(self):
        """After a test has changed what fails or stalls."""
        self._due.update(self._objects.copy())

    def change(self, item, patch):
        """As some other manager."""
        background.run(self._patch(item, patch))

    def stop(self):
        async def stop():
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self._api.close()

        background.run(stop())

    async def _start(self):
        self._api = Api(Kubeconfig([self.server.kubeconfig("admin")]))
        groups = [f"{prefix}{CORE}/v1beta2" for prefix in ("", "bootstrap.", "controlplane.")]
        groups += [
            f"infrastructure.{CORE}/{version}"
            for version in (("v1beta1", "v1alpha1") if self.old_provider else ("v1beta2",))
        ]
        found = [item for group in groups for item in await self._api.resources(group)]
        self._resources = {item.kind: item for item in (*found, KNOWN["Secret"])}
        self._watches = {
            kind: Watch(self._api, resource, partial(self._note, kind), labelSelector=CLUSTER_NAME)
            for kind, resource in self._resources.items()
        }
        self._busy = set()
        jobs = [*(watch.follow() for watch in self._watches.values()), *(self._work() for _ in range(6))]
        self._tasks = list(map(asyncio.create_task, jobs))

    def _note(self, kind, item, gone):
        if not item or item["metadata"]["uid"] in self._ended:
            return
        cluster = item["metadata"]["labels"][CLUSTER_NAME]
        if gone:
            self._ended.add(item["metadata"]["uid"])
            self._objects[cluster].pop((kind, name_of(item)), None)
        else:
            self._objects[cluster][kind, name_of(item)] = item
            self._admit(kind, item)
        self._due.add(cluster)

    async def _work(self):
        while True:
            if (cluster := next(iter(self._due - self._busy), None)) is None:
                await asyncio.sleep(0.02)
                continue
            self._due.discard(cluster)
            self._busy.add(cluster)
            try:
                await self._reconcile(cluster)
            except Exception as error:
                if not isinstance(error, UnavailableError) and getattr(error, "status", 0) not in (
                    403,
                    404,
                    409,
                    429,
                    503,
                ):
                    self.violations.append(traceback.format_exc())
                await asyncio.sleep(0.2)
                self._due.add(cluster)
            finally:
                self._busy.discard(cluster)

    def _path(self, item):
        return self._resources[item["kind"]].path(item["metadata"]["namespace"], name_of(item))

    async def _create(self, kind, metadata, spec):
        resource = self._resources[kind]
        item = {"apiVersion": resource.api_version, "kind": kind, "metadata": metadata, "spec": spec}
        self._watches[kind].record(
            await self._api.send("POST", resource.path(metadata["namespace"]), item, fieldValidation="Strict")
        )

    async def _patch(self, item, patch):
        def differs(live, wanted):
            if isinstance(wanted, dict):
                return any(differs((live or {}).get(key), value) for key, value in wanted.items())
            return live != wanted

        if differs(item, patch):
            path = self._path(item) + ("/status" if "status" in patch else "")
            options = {"media": MERGE_PATCH, "fieldValidation": "Strict", "fieldManager": "stand-in"}
            self._watches[item["kind"]].record(await self._api.send("PATCH", path, patch, **options))

    async def _delete(self, item):
        if not leaving(item):
            try:
                reply = await self._api.send("DELETE", self._path(item))
            except KubeError as error:
                if error.status != 404:
                    raise
                reply = {}
            lingers = dig(reply, "metadata", "finalizers")
            self._watches[item["kind"]].record(reply if lingers else item, gone=not lingers)

    async def _release(self, item):
        await self._patch(item, {"metadata": {"finalizers": None}})
        self._note(item["kind"], item, True)
