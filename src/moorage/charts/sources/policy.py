"""Where documents and charts may come from, and the one way in which they are downloaded."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

import httpx2

from moorage.model.errors import InvalidError

_MOST_REDIRECTS = 10
_DEFAULT_PORTS = {"http": 80, "https": 443, "oci": 443, "ssh": 22, "git": 9418}


@dataclass(frozen=True, kw_only=True)
class SourcePolicy:
    """A command reads what its user can. The server, acting for others, keeps to the operator's allow-lists."""

    is_limited: bool = False
    hosts: tuple[str, ...] = ()
    """Each is HOST, for the scheme's usual port, or HOST:PORT."""
    folders: tuple[Path, ...] = ()
    ca_file: Path | None = None
    ssh_key: Path | None = None

    def check_url(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            host, usual = (parts.hostname or "").lower(), _DEFAULT_PORTS.get(parts.scheme)
            port = parts.port or usual
        except ValueError:
            raise InvalidError("The location is not a valid URL") from None
        allowed = {item.lower().replace("[", "").replace("]", "") for item in self.hosts}
        is_allowed = f"{host}:{port}" in allowed or (port == usual and host in allowed)
        if self.is_limited and not is_allowed:
            raise InvalidError(
                f"The server may not reach {host}:{port}; the operator can add it to armada_allowed_hosts"
            )

    def path(self, path: Path) -> Path:
        """With its links followed."""
        real = path.resolve()
        if self.is_limited and not any(real.is_relative_to(folder) for folder in self.folders):
            raise InvalidError(f"The server may not read {path}; the operator can add it to armada_allowed_folders")
        return real

    @asynccontextmanager
    async def get(
        self, url: str, headers: Mapping[str, str] | None = None, proxy: str | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """Each redirect is checked like the first URL, and `headers` go only to the first URL's origin."""
        try:
            proxy = proxy and (proxy if "://" in proxy else f"http://{proxy}")
            if proxy:
                self.check_url(proxy)
            trust = ssl.create_default_context()
            if self.ca_file:
                trust.load_verify_locations(self.ca_file)
            async with httpx2.AsyncClient(verify=trust, proxy=proxy, timeout=30, trust_env=not self.is_limited) as http:
                first = address = httpx2.URL(url)
                for _ in range(_MOST_REDIRECTS):
                    # As httpx has read it, so that no two parsers can disagree about the host.
                    self.check_url(f"{address.scheme}://{address.netloc.decode()}")
                    is_home = (address.scheme, address.netloc) == (first.scheme, first.netloc)
                    async with http.stream("GET", address, headers=headers if is_home else None) as reply:
                        if not reply.has_redirect_location:
                            yield reply
                            return
                        address = address.join(reply.headers["Location"])
        except ImportError:
            raise InvalidError(
                f"Cannot get {public(url)} through a SOCKS proxy without socksio; install that with pip"
            ) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as error:
            hint = "; name its CA with the setting chart_ca_file" if "certificate" in str(error).lower() else ""
            raise InvalidError(f"Cannot get {public(url)}: {str(error) or type(error).__name__}{hint}") from None
        raise InvalidError(f"Cannot get {public(url)}: it redirects more than {_MOST_REDIRECTS} times")

    async def read(
        self, url: str, limit: int, headers: Mapping[str, str] | None = None, proxy: str | None = None
    ) -> bytes:
        async with self.get(url, headers, proxy) as reply:
            return b"".join([chunk async for chunk in chunks(reply, url, limit)])


async def chunks(reply: httpx2.Response, url: str, limit: int, *, raw: bool = False) -> AsyncIterator[bytes]:
    if reply.status_code != 200:
        raise InvalidError(f"Cannot get {public(url)}: it answered {reply.status_code} {reply.reason_phrase}")
    size = 0
    async for chunk in reply.aiter_raw() if raw else reply.aiter_bytes():
        if (size := size + len(chunk)) > limit:
            raise InvalidError(f"{public(url)} is larger than the limit of {limit >> 20} MiB")
        yield chunk


def public(url: str) -> str:
    """Without its password and its query, for messages."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "the location"
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", "")) if parts.netloc else url
