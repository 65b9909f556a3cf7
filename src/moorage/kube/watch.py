"""A live copy of some objects of one kind."""

import asyncio
import logging
from collections.abc import Callable

import httpx2

from moorage.kube.api import Api, KubeError, Resource
from moorage.kube.objects import Object, key_of, revision
from moorage.model.errors import MoorageError
from moorage.util.retry import Backoff

log = logging.getLogger(__name__)
Key = tuple[str, str]
OnChange = Callable[[Object, bool], None]
UNASKED = "no answer yet"
_RETRY = Backoff(first=0.2, longest=2)


class Watch:
    """`on_change` gets an object and whether it has gone; or an empty one, when `error` has changed."""

    def __init__(self, api: Api, resource: Resource, on_change: OnChange, namespace: str = "", **query: str) -> None:
        self._api, self._resource, self._on_change = api, resource, on_change
        self._namespace, self._query = namespace, query
        self._version: str | None = None
        self.objects: dict[Key, Object] = {}
        """By namespace and name. Another thread must copy it before a loop over it."""
        self.error: str | None = UNASKED
        """Why the copy may be out of date."""

    async def list(self) -> None:
        items, version = await self._api.listing(self._resource, self._namespace, **self._query)
        keys = set(map(key_of, items))
        for key, old in dict(self.objects).items():
            if key not in keys and revision(old) <= int(version):
                self.record(old, gone=True)
        for item in items:
            self.record(item)
        self._version = version
        self._note(None)

    async def follow(self) -> None:
        """Until it is cancelled. Whatever breaks the watch, a new list mends the copy."""
        failures, was_refused = 0, False
        while True:
            try:
                if self._version is None:
                    await self.list()
                changes = self._api.watch(self._resource, self._namespace, self._version or "", **self._query)
                async for change, item in changes:
                    self._version = item["metadata"]["resourceVersion"]
                    if change != "BOOKMARK":
                        self.record(item, gone=change == "DELETED")
                    failures = 0
                failures = 0
            except Exception as error:
                is_expected = isinstance(error, MoorageError | httpx2.HTTPError | OSError | ValueError)
                if not is_expected:
                    log.exception("The watch of %s has met a fault; listing them again", self._resource.plural)
                elif isinstance(error, KubeError) and error.status in (403, 405) and self._version and not was_refused:
                    was_refused = True
                    log.warning("The watch of %s is refused, so they are polled (%s)", self._resource.plural, error)
                if self._version is None or not is_expected:
                    self._note(str(error) or type(error).__name__)
                self._version, failures = None, failures + 1
            await asyncio.sleep(_RETRY.delay(failures))

    def record(self, item: Object, *, gone: bool = False) -> None:
        """Also for the reply to a write, which the watch may not show for a moment yet."""
        key = key_of(item)
        if key in self.objects and revision(self.objects[key]) > revision(item):
            return
        if gone:
            self.objects.pop(key, None)
        else:
            self.objects[key] = item
        self._on_change(item, gone)

    def _note(self, error: str | None) -> None:
        if error != self.error:
            self.error = error
            try:
                self._on_change({}, False)
            except Exception:
                log.exception("A listener to %s has met a fault", self._resource.plural)
