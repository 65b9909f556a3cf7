"""Gets every chart of a manifest before any release is touched, and each location only once."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

from moorage.charts.manifest import Recipe, Source
from moorage.charts.sources import archives, bundle, eviction, git, registries, repositories, schema_links
from moorage.charts.sources.bundle import Bundle
from moorage.charts.sources.policy import SourcePolicy, public
from moorage.model.errors import InvalidError
from moorage.util.retry import Backoff

_AT_ONCE = 8
_REFETCH = Backoff(tries=3)
_FETCHERS: dict[str, Callable[[Source, Path, SourcePolicy], Coroutine[Any, Any, Path]]] = {
    "git": git.checkout,
    "helm": repositories.from_repository,
    "oci": registries.from_registry,
}


class Library:
    """Charts are read into memory, so the cache can be trimmed as the block ends."""

    def __init__(self, cache: Path, cache_bytes: int, policy: SourcePolicy, on_fetch: Callable[[str], None]) -> None:
        self._cache, self._cache_bytes, self._policy, self._on_fetch = cache, cache_bytes, policy, on_fetch
        self._roots: dict[object, asyncio.Task[Path]] = {}
        self._bundles: dict[Path, Bundle] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(eviction.trim, self._cache, self._cache_bytes)

    async def bundle(self, recipe: Recipe) -> Bundle:
        try:
            own = await _REFETCH.call_async(lambda: self._load(recipe.source), on=eviction.EvictedError)
            if self._policy.is_limited:
                schema_links.refuse_outside_links(own.files.items())
            own.metadata  # noqa: B018 (it raises for a broken Chart.yaml)
        except (InvalidError, OSError, ValueError, RuntimeError) as error:
            source = recipe.source
            where = public(source.location) + ("" if source.subpath == "." else f", {source.subpath}")
            raise InvalidError(f"Chart {recipe.name} ({where}): {error}") from None
        if recipe.dependencies is None:
            return own
        return own.with_dependencies([await self.bundle(other) for other in recipe.dependencies])

    async def _load(self, source: Source) -> Bundle:
        is_versioned = source.type in ("helm", "oci")
        own = source.file if source.type in ("local", "tar") and "://" not in source.location else None
        identity = (source.type, source.location, source.reference, is_versioned and source.subpath, own)
        if identity not in self._roots:
            self._roots[identity] = asyncio.create_task(self._fetch(source))
        root = await self._roots[identity]
        try:
            with eviction.reading(root) if root.parent == self._cache else nullcontext():
                return self._read(source, root)
        except eviction.EvictedError:
            self._roots.pop(identity, None)
            raise

    async def _fetch(self, source: Source) -> Path:
        if source.type == "local" or (source.type == "tar" and not source.location.startswith(("http://", "https://"))):
            path = self._local_path(source)
            return archives.unpack(path, source.location, self._cache) if path.is_file() else path
        async with self._slots:
            self._on_fetch(public(source.location))
            if source.type == "tar":
                return await archives.download(source.location, self._cache, self._policy, source.proxy)
            return await _FETCHERS[source.type](source, self._cache, self._policy)

    def _local_path(self, source: Source) -> Path:
        """A relative one is taken from the working folder, as in Armada, or else from beside its document."""
        path = Path(source.location.removeprefix("file://"))
        beside = Path(source.file).parent / path
        if beside.exists() and (self._policy.is_limited or not (path / source.subpath).exists()):
            path = beside
        if not self._policy.path(path).exists():
            raise InvalidError("there is no such file or folder")
        return path.resolve()

    def _read(self, source: Source, root: Path) -> Bundle:
        def stay_inside(path: Path) -> None:
            if not path.resolve().is_relative_to(root):
                raise InvalidError(f"{path.relative_to(root)} leads outside its source")

        is_fetched = root.is_relative_to(self._cache)
        check: Callable[[Path], object] = stay_inside if is_fetched else self._policy.path
        folder = root if source.type in ("helm", "oci") else root / source.subpath.lstrip("/")
        is_packaged = is_fetched and source.type != "git" and folder == root and not (root / "Chart.yaml").exists()
        if is_packaged:
            # A packaged chart is one folder, of the chart's name.
            folder = next((path.parent for path in root.glob("*/Chart.yaml") if len(list(root.iterdir())) == 1), root)
        check(folder)
        if folder not in self._bundles:
            self._bundles[folder] = (bundle.read_packaged if is_packaged else bundle.read)(folder, check)
        return self._bundles[folder]
