"""Charts from a Helm repository, or from an OCI registry. Both name each archive's digest, which is checked."""

import asyncio
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urljoin, urlsplit

import yaml

from moorage.charts.manifest import Source
from moorage.charts.sources import archives, eviction
from moorage.charts.sources.policy import SourcePolicy, chunks, public
from moorage.model.errors import InvalidError
from moorage.model.hosts import is_loopback
from moorage.util.files import write_private

_LARGEST_INDEX = 128 * 1024 * 1024
_LARGEST_REPLY = 4 * 1024 * 1024
_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, yaml.YAMLError)


async def from_repository(source: Source, cache: Path, policy: SourcePolicy) -> Path:
    """A version is taken never to change, so once it is cached the repository is not asked again."""
    policy.check_url(source.location)
    note = cache / f"{archives.key(source.location, source.subpath, source.reference)}.version"
    with suppress(FileNotFoundError):
        if source.reference and (folder := cache / note.read_text()).is_dir():
            eviction.mark_used(note)
            return folder
    base = source.location.rstrip("/") + "/"
    index = await policy.read(base + "index.yaml", _LARGEST_INDEX, proxy=source.proxy)
    try:
        entries = await asyncio.to_thread(_entries, index, source.subpath)
        if not entries:
            raise InvalidError(f"{public(base)} has no chart {source.subpath}")
        entry = entries[_choose(list(entries), source)]
        url, digest = urljoin(base, entry["urls"][0]), entry.get("digest", "")
    except _MALFORMED:
        raise InvalidError(f"{public(base)}index.yaml is not the index of a Helm repository") from None
    folder = await archives.download(url, cache, policy, source.proxy, digest=digest)
    write_private(note, folder.name)
    return folder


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


async def from_registry(source: Source, cache: Path, policy: SourcePolicy) -> Path:
    match = re.fullmatch(r"oci://([^/@\s]+)/([a-z0-9][a-z0-9._/-]*?)/?(?::([\w][\w.+-]*))?", source.location)
    if not match:
        raise InvalidError(f"{public(source.location)} is not of the form oci://HOST/PATH/CHART")
    host, path, tag = match[1], match[2], source.reference or match[3]
    if source.subpath not in (".", path.rpartition("/")[2]):
        path = f"{path}/{quote(source.subpath)}"
    registry = _Registry(host, path, source, policy)
    try:
        tag = tag or _choose([item.replace("_", "+") for item in (await registry.get("tags/list"))["tags"]], source)
        manifest = await registry.get(f"manifests/{quote(tag.replace('+', '_'), safe=':')}")
        (digest,) = [layer["digest"] for layer in manifest["layers"] if layer["mediaType"] == _CHART_LAYER]
        url = f"{registry.url}/blobs/{quote(digest, safe=':')}"
    except _MALFORMED:
        raise InvalidError(f"{source.location} is not a Helm chart") from None
    return await archives.download(url, cache, policy, source.proxy, digest.removeprefix("sha256:"), **registry.headers)


class _Registry:
    def __init__(self, host: str, path: str, source: Source, policy: SourcePolicy) -> None:
        self._host, self._source, self._policy = host, source, policy
        self.url = f"https://{host}/v2/{path}"
        self.headers = {"Accept": "application/vnd.oci.image.manifest.v1+json"}

    async def get(self, path: str) -> Any:
        try:
            return await self._get(path)
        except InvalidError as error:
            # As Docker does, and only on this machine, where nobody can listen in.
            is_plain = self.url.startswith("https") and "SSL" in str(error) and "CERTIFICATE" not in str(error)
            if not (is_plain and is_loopback(urlsplit(self.url).hostname or "")):
                raise
        self.url = "http" + self.url.removeprefix("https")
        return await self._get(path)

    async def _get(self, path: str) -> Any:
        url = f"{self.url}/{path}"
        async with self._policy.get(url, self.headers, self._source.proxy) as reply:
            if reply.status_code != 401 or "Authorization" in self.headers:
                return json.loads(b"".join([chunk async for chunk in chunks(reply, url, _LARGEST_REPLY)]))
            challenge = reply.headers.get("WWW-Authenticate", "")
        self.headers["Authorization"] = await self._answer(challenge)
        return await self._get(path)

    async def _answer(self, challenge: str) -> str:
        login = None if self._policy.is_limited else _saved_login(self._host)
        if not challenge.lower().startswith("bearer"):
            if login is None:
                raise InvalidError(f"{self._host} needs a login; run: helm registry login {self._host}")
            return login
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        url = f"{fields.pop('realm')}?{urlencode(fields)}"
        headers = {"Authorization": login} if login else None
        granted = json.loads(await self._policy.read(url, _LARGEST_REPLY, headers, self._source.proxy))
        return f"Bearer {granted.get('token') or granted['access_token']}"


def _saved_login(host: str) -> str | None:
    """As `helm registry login` or `docker login` has saved it. Credential helpers are not asked."""
    helm = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "helm/registry/config.json"
    for path in (Path(os.environ.get("HELM_REGISTRY_CONFIG") or helm), Path.home() / ".docker/config.json"):
        with suppress(OSError, *_MALFORMED):
            return f"Basic {json.loads(path.read_text())['auths'][host]['auth']}"
    return None


def _choose(versions: list[str], source: Source) -> str:
    """The one asked for, or else the highest that is no pre-release."""
    stable = [item for item in versions if re.fullmatch(r"v?\d+\.\d+\.\d+(\+.*)?", item)]
    stable.sort(key=lambda item: [int(number) for number in re.findall(r"\d+", item)[:3]], reverse=True)
    wanted = source.reference and source.reference.removeprefix("v")
    for version in versions if wanted else stable:
        if not wanted or version.removeprefix("v") == wanted:
            return version
    raise InvalidError(
        f"{public(source.location)} has no version {source.reference or 'that is not a pre-release'} of the chart; "
        f"give an exact one, such as {', '.join((stable or versions)[:5])}"
    )
