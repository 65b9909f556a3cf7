"""Charts from a Helm repository. Its index names each archive's digest, which is checked."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import yaml

from moorage.charts.manifest import Source
from moorage.charts.sources import archives, eviction, ranges, registries
from moorage.charts.sources.policy import SourcePolicy, public
from moorage.model.errors import InvalidError
from moorage.util.files import write_private

_LARGEST_INDEX = 128 * 1024 * 1024
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, yaml.YAMLError)


async def from_repository(source: Source, cache: Path, policy: SourcePolicy) -> Path:
    """An exact version is taken never to change, so once it is cached the repository is not asked again."""
    policy.check_url(source.location)
    note = cache / f"{archives.key(source.location, source.subpath, source.reference)}.version"
    with suppress(FileNotFoundError):
        if source.reference and (folder := cache / note.read_text()).is_dir():
            eviction.mark_used(note)
            return folder
    index = await policy.read(_resolved(source.location, "index.yaml"), _LARGEST_INDEX, proxy=source.proxy)
    where = public(source.location).rstrip("/") + "/"
    try:
        entries = await asyncio.to_thread(_entries, index, source.subpath)
        if not entries:
            raise InvalidError(f"{where} has no chart {source.subpath}")
        entry = entries[ranges.required(list(entries), source.reference, where)]
        url, digest = _resolved(source.location, entry["urls"][0]), entry.get("digest", "")
    except _MALFORMED:
        raise InvalidError(f"{where}index.yaml is not the index of a Helm repository") from None
    if url.startswith("oci://"):
        has_version = re.search("[:@]", url.rpartition("/")[2])
        there = replace(source, location=url, subpath=".", reference=None if has_version else entry["version"])
        folder = await registries.from_registry(there, cache, policy)
    else:
        folder = await archives.download(url, cache, policy, source.proxy, digest=digest)
    if entry["version"].removeprefix("v") == (source.reference or "").removeprefix("v"):
        write_private(note, folder.name)
    return folder


def _resolved(repository: str, reference: str) -> str:
    """As in Helm, a relative one keeps the repository's query, and the password goes to that host alone."""
    base, given = urlsplit(repository), urlsplit(reference)
    if not given.scheme:
        joined = urlsplit(urljoin(base._replace(path=base.path.rstrip("/") + "/").geturl(), reference))
        return joined._replace(query=joined.query or base.query * (joined.netloc == base.netloc)).geturl()
    is_home = (given.scheme, given.netloc) == (base.scheme, base.netloc.rpartition("@")[2])
    return given._replace(netloc=base.netloc).geturl() if is_home else reference


def _entries(index: bytes, chart: str) -> dict[str, Any]:
    """One chart's versions. Only their part of the index is built: the rest may be huge, or nested without end."""
    path: list[str] = []
    kept, level = [], 0
    for event in yaml.parse(index, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        level += isinstance(event, yaml.CollectionStartEvent)
        if level > 50:
            raise ValueError("nested too deeply")
        if level >= 3 and path == ["entries", chart]:
            kept.append(event)
        elif isinstance(event, yaml.ScalarEvent) and level <= 2:
            path = [*path[: level - 1], event.value]
        level -= isinstance(event, yaml.CollectionEndEvent)
    start, end = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()], [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    versions = yaml.load(yaml.emit([*start, *kept, *end]), yaml.BaseLoader) if kept else []
    return {entry["version"]: entry for entry in versions}
