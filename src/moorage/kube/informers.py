"""Live copies of a namespace's objects, one watch for each kind, shared by all who wait on them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from moorage.kube.api import KNOWN, Api
from moorage.kube.background import cancel_all
from moorage.kube.objects import Object, Ref
from moorage.kube.watch import Watch


class Informers:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._watches: dict[tuple[str, str], Watch] = {}
        self._first_lists: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._changed = asyncio.Event()
        self.deleted_jobs: list[Object] = []
        """As last seen. A Job's TTL can remove it before anyone has looked at how it ended."""

    async def follow(self, wanted: Iterable[tuple[str, str]]) -> None:
        """Each is a kind and a namespace. Returns once they have been listed."""
        keys = list(wanted)
        for key in keys:
            if key not in self._first_lists:
                self._first_lists[key] = asyncio.create_task(self._begin(self._watch(*key)))
        await asyncio.gather(*(asyncio.shield(self._first_lists[key]) for key in keys))

    def all(self, kind: str, namespace: str) -> Iterable[Object]:
        return self._watch(kind, namespace).objects.values()

    def get(self, ref: Ref) -> Object | None:
        watch = self._watches.get((ref.kind, ref.namespace))
        return watch.objects.get((ref.namespace, ref.name)) if watch else None

    def errors(self) -> list[str]:
        """Why copies may be out of date."""
        return [error for key in self._first_lists if (error := self._watches[key].error)]

    async def refresh(self, ref: Ref) -> None:
        """After a write, the watch may still show the object as it was before, and ready."""
        if fresh := await self._api.get(KNOWN[ref.kind], ref.namespace, ref.name):
            self._watch(ref.kind, ref.namespace).record(fresh)

    async def next_change(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds)

    async def close(self) -> None:
        tasks = [*self._first_lists.values(), *self._tasks]
        await cancel_all(tasks)
        await asyncio.gather(*tasks, return_exceptions=True)

    def _watch(self, kind: str, namespace: str) -> Watch:
        if (kind, namespace) not in self._watches:
            self._watches[kind, namespace] = Watch(self._api, KNOWN[kind], partial(self._on_change, kind), namespace)
        return self._watches[kind, namespace]

    async def _begin(self, watch: Watch) -> None:
        await watch.list()
        self._tasks.append(asyncio.create_task(watch.follow()))

    def _on_change(self, kind: str, item: Object, gone: bool) -> None:
        if gone and kind == "Job":
            self.deleted_jobs.append(item)
        self._changed.set()
        self._changed = asyncio.Event()
