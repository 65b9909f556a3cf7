"""What all work on one cluster's releases shares."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from moorage.charts.helm import Helm
from moorage.charts.manifest import ReleaseId
from moorage.charts.meter import Meter
from moorage.charts.sources.library import Library
from moorage.charts.sources.policy import SourcePolicy
from moorage.kube import lease
from moorage.kube.api import Api
from moorage.kube.informers import Informers
from moorage.kube.kubeconfig import Kubeconfig
from moorage.kube.objects import Object

LEASE = "moorage-apply"
Level = Literal["working", "warning", "done", "failed"]


class Note(NamedTuple):
    release: ReleaseId | None
    level: Level
    message: str

    def __str__(self) -> str:
        warning = "Warning: " if self.level == "warning" else ""
        return warning + (f"{self.release}: {self.message}" if self.release else self.message)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What comes from the settings."""

    cache: Path
    cache_bytes: int
    find_helm: Callable[[], Path]
    policy: SourcePolicy = field(default_factory=SourcePolicy)
    lock_seconds: float = 60
    at_once: int = 8

    def library(self, on_note: Callable[[str], None]) -> Library:
        return Library(self.cache, self.cache_bytes, self.policy, lambda place: on_note(f"Fetching {place}"))


class Workspace:
    def __init__(self, kubeconfig: Kubeconfig, setup: Setup, on_note: Callable[[Note], None], meter: Meter) -> None:
        self.setup, self.meter, self._on_note = setup, meter, on_note
        self.api = Api(kubeconfig)
        self.informers = Informers(self.api)
        self.helm = Helm(setup.find_helm, kubeconfig, setup.cache, setup.at_once)
        self.listings: dict[tuple[object, str], asyncio.Task[dict[str, Object]]] = {}
        """For drift: one list for each kind and namespace serves every release."""
        self.capabilities: asyncio.Task[list[str]] | None = None
        self._last_notes: dict[ReleaseId | None, Note] = {}

    def say(self, release: ReleaseId | None, message: str, level: Level = "working") -> None:
        note = Note(release, level, message)
        if self._last_notes.get(release) != note:
            self._last_notes[release] = note
            self._on_note(note)

    def locked(self) -> AbstractAsyncContextManager[None]:
        return lease.held(self.api, LEASE, self.setup.lock_seconds, lambda message: self.say(None, message))


@asynccontextmanager
async def opened(
    kubeconfig: Kubeconfig, setup: Setup, on_note: Callable[[Note], None], meter: Meter | None = None
) -> AsyncIterator[Workspace]:
    work = Workspace(kubeconfig, setup, on_note, meter or Meter())
    try:
        yield work
    finally:
        await work.informers.close()
        await work.api.close()
