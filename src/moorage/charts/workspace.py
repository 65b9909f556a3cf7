"""What all work on one cluster's releases shares."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

from moorage.charts import masking
from moorage.charts.helm import Helm
from moorage.charts.manifest import Chart, ReleaseId
from moorage.charts.sources.library import Library
from moorage.charts.sources.policy import SourcePolicy
from moorage.kube import lease
from moorage.kube.api import Api
from moorage.kube.informers import Informers
from moorage.kube.kubeconfig import Kubeconfig

LEASE = "moorage-apply"
Level = Literal["working", "warning", "done", "failed"]


class Note(NamedTuple):
    release: ReleaseId | None
    level: Level
    message: str

    def __str__(self) -> str:
        warning = "Warning: " if self.level == "warning" else ""
        return warning + (f"{self.release}: {self.message}" if self.release else self.message)


OnNote = Callable[[Note], None]
Result = TypeVar("Result")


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


class Meter:
    """Where an apply reports its actions. This one keeps nothing; `prometheus` has the one that does."""

    def measuring(self, action: str, *labels: str, timeout: float | None = None) -> AbstractContextManager[None]:
        return nullcontext()


class Workspace:
    def __init__(self, kubeconfig: Kubeconfig, setup: Setup, on_note: OnNote, meter: Meter | None = None) -> None:
        self.setup, self.meter, self._on_note = setup, meter or Meter(), on_note
        self.api = Api(kubeconfig)
        self.informers = Informers(self.api)
        self.helm = Helm(setup.find_helm, kubeconfig, setup.cache, setup.at_once)
        self._shared: dict[object, asyncio.Task[Any]] = {}
        self._last_notes: dict[ReleaseId | None, Note] = {}
        self._secrets: dict[ReleaseId | None, list[str]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.informers.close()
        await self.api.close()

    async def once(self, key: object, fetch: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        """One request serves every release that asks for `key`, even if the first to ask is cancelled."""
        task: asyncio.Task[Result] = self._shared.get(key) or asyncio.create_task(fetch())
        self._shared[key] = task
        return await asyncio.shield(task)

    def hide(self, chart: Chart) -> None:
        self._secrets[chart.release] = masking.forms(chart.secrets)

    def masked(self, release: ReleaseId | None, message: str) -> str:
        return str(masking.masked(message, self._secrets.get(release, [])))

    def say(self, release: ReleaseId | None, message: str, level: Level = "working") -> None:
        note = Note(release, level, self.masked(release, message))
        if self._last_notes.get(release) != note:
            self._last_notes[release] = note
            self._on_note(note)

    def locked(self) -> AbstractAsyncContextManager[None]:
        return lease.held(self.api, LEASE, self.setup.lock_seconds, lambda message: self.say(None, message))
