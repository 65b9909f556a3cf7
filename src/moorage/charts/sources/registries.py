"""Charts from an OCI registry. Each archive is checked against its digest."""

import asyncio
import base64
import hashlib
import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

from moorage.charts.manifest import Source
from moorage.charts.sources import archives, ranges
from moorage.charts.sources.policy import SourcePolicy, chunks, public
from moorage.model.errors import InvalidError
from moorage.model.hosts import is_loopback

_LARGEST_REPLY = 4 * 1024 * 1024
_MOST_PAGES = 1000
_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
_LOCATION = re.compile(r"oci://([^/@\s]+)/([a-z0-9][a-z0-9._/-]*?)/?(?::([\w][\w.+-]*))?(?:@(sha256:[0-9a-f]{64}))?")
# Docker Hub's names. Requests go to the first.
_DOCKER_HUB = ("registry-1.docker.io", "docker.io", "index.docker.io")


async def from_registry(source: Source, cache: Path, policy: SourcePolicy) -> Path:
    if not (match := _LOCATION.fullmatch(source.location)):
        raise InvalidError(f"{public(source.location)} is not of the form oci://HOST/PATH/CHART")
    host, path, wanted = match[1], match[2], source.reference or match[3]
    if source.subpath not in (".", path.rpartition("/")[2]):
        path = f"{path}/{quote(source.subpath)}"
    registry = _Registry(_DOCKER_HUB[0] if host in _DOCKER_HUB else host, path, source, policy)
    try:
        pinned = match[4] or (wanted if wanted and wanted.startswith("sha256:") else None)
        tag = pinned if pinned and wanted in (None, pinned) else await registry.tag_for(wanted)
        manifest, _ = await registry.get(f"manifests/{quote(tag, safe=':')}")
        if pinned and pinned != f"sha256:{hashlib.sha256(manifest).hexdigest()}":
            raise InvalidError(f"what {host} has for it does not match the digest {pinned}")
        (digest,) = [layer["digest"] for layer in json.loads(manifest)["layers"] if layer["mediaType"] == _CHART_LAYER]
        url = f"{registry.url}/blobs/{quote(digest, safe=':')}"
    except _MALFORMED:
        raise InvalidError(f"{source.location} is not a Helm chart") from None
    return await archives.download(url, cache, policy, source.proxy, digest, **registry.headers)


class _Registry:
    def __init__(self, host: str, path: str, source: Source, policy: SourcePolicy) -> None:
        self._host, self._source, self._policy = host, source, policy
        self.url = f"https://{host}/v2/{path}"
        self.headers = {"Accept": "application/vnd.oci.image.manifest.v1+json"}

    async def tag_for(self, wanted: str | None) -> str:
        """Only a range needs the list of tags. A tag has _ where its version has +."""
        is_range = not wanted or re.fullmatch(r"v?\d+(\.\d+)?|.*[ *^~<>=|,].*|(v?\d+\.){0,2}[xX](\.[xX])*", wanted)
        if wanted and not is_range:
            try:
                await self.get(f"manifests/{quote(wanted.replace('+', '_'))}")
            except InvalidError as error:
                if "answered 404" not in str(error) or not re.match(r"v?\d", wanted):
                    raise
            else:
                return wanted.replace("+", "_")
        tags, page = [], "tags/list"
        for _ in range(_MOST_PAGES):
            listed, following = await self.get(page)
            tags += [tag.replace("_", "+") for tag in json.loads(listed)["tags"] or ()]
            if not following:
                return ranges.required(tags, wanted, public(self._source.location)).replace("+", "_")
            page = f"tags/list?{urlsplit(following).query}"
        raise InvalidError(f"{self._host} lists its tags on more than {_MOST_PAGES} pages")

    async def get(self, path: str) -> tuple[bytes, str | None]:
        """The reply's body, and the link to its next page."""
        try:
            return await self._get(path)
        except InvalidError as error:
            # As Docker does, and only on this machine, where nobody can listen in.
            is_plain = self.url.startswith("https") and "SSL" in str(error) and "CERTIFICATE" not in str(error)
            if not (is_plain and is_loopback(urlsplit(self.url).hostname or "")):
                raise
        self.url = "http" + self.url.removeprefix("https")
        return await self._get(path)

    async def _get(self, path: str) -> tuple[bytes, str | None]:
        url = f"{self.url}/{path}"
        async with self._policy.get(url, self.headers, self._source.proxy) as reply:
            if reply.status_code != 401 or "Authorization" in self.headers:
                content = b"".join([chunk async for chunk in chunks(reply, url, _LARGEST_REPLY)])
                return content, reply.links.get("next", {}).get("url")
            challenge = reply.headers.get("WWW-Authenticate", "")
        self.headers["Authorization"] = await self._answer(challenge)
        return await self._get(path)

    async def _answer(self, challenge: str) -> str:
        login = None if self._policy.is_limited else await asyncio.to_thread(_saved_login, self._host)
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
    """As `helm registry login` or `docker login` has saved it, in its file or with a credential helper."""
    helm = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "helm/registry/config.json"
    docker = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    names = ("https://index.docker.io/v1/", *_DOCKER_HUB) if host in _DOCKER_HUB else (host, f"https://{host}")
    for path in (Path(os.environ.get("HELM_REGISTRY_CONFIG") or helm), docker):
        for name in names:
            with suppress(OSError, subprocess.SubprocessError, *_MALFORMED):
                saved = json.loads(path.read_bytes())
                if not (helper := saved.get("credHelpers", {}).get(name) or saved.get("credsStore")):
                    return f"Basic {saved['auths'][name]['auth']}"
                command = [f"docker-credential-{helper}", "get"]
                login = json.loads(subprocess.run(command, input=name.encode(), capture_output=True, timeout=60).stdout)
                return "Basic " + base64.b64encode(f"{login['Username']}:{login['Secret']}".encode()).decode()
    return None
