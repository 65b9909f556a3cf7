"""Live copies of a namespace's objects, one watch for each kind, shared by all who wait on them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

import httpx2

from moorage.kube.api import KNOWN, Api
from moorage.kube.objects import Object, Ref, revision
from moorage.kube.tasks import cancel_all
from moorage.model.errors import MoorageError

_RETRY_SECONDS = 0.5


class Mirror:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._objects: dict[tuple[str, str], dict[str, Object]] = {}
        self._first_lists: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._watches: list[asyncio.Task[None]] = []
        self._changed = asyncio.Event()
        self.deleted_jobs: list[Object] = []
        """As last seen. A Job's TTL can remove it before anyone has looked at how it ended."""
        self.trouble: dict[tuple[str, str], str] = {}
        """Why a copy may be out of date."""

    async def follow(self, wanted: Iterable[tuple[str, str]]) -> None:
        """Each is a kind and a namespace. Returns once they have been listed."""
        keys = list(wanted)
        for key in keys:
            if key not in self._first_lists:
                self._first_lists[key] = asyncio.create_task(self._begin(key))
        await asyncio.gather(*(asyncio.shield(self._first_lists[key]) for key in keys))

    def all(self, kind: str, namespace: str) -> Iterable[Object]:
        return self._objects.get((kind, namespace), {}).values()

    def get(self, ref: Ref) -> Object | None:
        return self._objects.get((ref.kind, ref.namespace), {}).get(ref.name)

    async def refresh(self, ref: Ref) -> None:
        """After a write, the watch may still show the object as it was before, and ready."""
        if fresh := await self._api.get(KNOWN[ref.kind], ref.namespace, ref.name):
            self._record((ref.kind, ref.namespace), fresh, gone=False)

    async def next_change(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds)

    async def close(self) -> None:
        tasks = [*self._first_lists.values(), *self._watches]
        await cancel_all(tasks)
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _begin(self, key: tuple[str, str]) -> None:
        self._watches.append(asyncio.create_task(self._watch(key, await self._list(key))))

    async def _list(self, key: tuple[str, str]) -> str:
        items, version = await self._api.listing(KNOWN[key[0]], key[1])
        names = {item["metadata"]["name"] for item in items}
        for name, old in list(self._objects.setdefault(key, {}).items()):
            if name not in names and revision(old) <= int(version):
                self._record(key, old, gone=True)
        for item in items:
            self._record(key, item, gone=False)
        self.trouble.pop(key, None)
        return version

    async def _watch(self, key: tuple[str, str], version: str | None) -> None:
        while True:
            try:
                version = version or await self._list(key)
                async for change, item in self._api.watch(KNOWN[key[0]], key[1], version):
                    version = item["metadata"]["resourceVersion"]
                    if change != "BOOKMARK":
                        self._record(key, item, gone=change == "DELETED")
            except (MoorageError, httpx2.HTTPError, OSError, ValueError) as error:
                version, self.trouble[key] = None, str(error) or type(error).__name__
            await asyncio.sleep(_RETRY_SECONDS)

    def _record(self, key: tuple[str, str], item: Object, *, gone: bool) -> None:
        objects, name = self._objects.setdefault(key, {}), item["metadata"]["name"]
        if name in objects and revision(objects[name]) > revision(item):
            return
        if gone:
            objects.pop(name, None)
            self.deleted_jobs += [item] if key[0] == "Job" else []
        else:
            objects[name] = item
        self._changed.set()
        self._changed = asyncio.Event()
