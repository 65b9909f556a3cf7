"""HTTP to one server: headers, errors and paging."""

import logging
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

import httpx2

from moorage.client.errors import ApiError
from moorage.model.errors import MoorageError, UnreachableError
from moorage.model.hosts import is_loopback

_PAGE_SIZE = 1000


class Connection:
    def __init__(self, url: str, token: str, timeout: float, on_warning: Callable[[str], None] | None = None) -> None:
        self.on_warning = on_warning or logging.getLogger("moorage.client").warning
        self.url = url.rstrip("/").removesuffix("/v1")
        try:
            address = httpx2.URL(self.url)
            if address.scheme not in ("http", "https") or not address.host:
                raise httpx2.InvalidURL(url)
        except httpx2.InvalidURL:
            raise MoorageError(f"{url!r} is not a server's URL; one looks like http://127.0.0.1:9511") from None
        if not (token.isascii() and token.strip().isprintable()):
            raise MoorageError("The token holds characters that no token has")
        is_tls = address.scheme == "https"
        self._http = httpx2.Client(
            base_url=self.url,
            headers={"X-Auth-Token": token.strip(), "OpenStack-API-Version": "container-infra 1.14"},
            timeout=timeout,
            # OpenSSL's own defaults, so that SSL_CERT_FILE counts on loopback too.
            # Plain HTTP gets a context that trusts no one, as reading the CAs is a quarter of a command's time.
            verify=ssl.create_default_context() if is_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy cannot reach our loopback, and must not be shown the token for trying.
            trust_env=not is_loopback(address.host),
        )

    def send(self, method: str, *path: str, root: str = "v1", **options: Any) -> httpx2.Response:
        with self.stream(method, *path, root=root, **options) as reply:
            reply.read()
        return reply

    @contextmanager
    def stream(self, method: str, *path: str, root: str = "v1", **options: Any) -> Iterator[httpx2.Response]:
        if any(segment in ("", ".", "..") for segment in path):
            raise MoorageError("A name may not be empty, or only dots")
        address = "/".join([root, *(quote(segment, safe="") for segment in path)])
        try:
            with self._http.stream(method, address, **options) as reply:
                if not reply.is_success:
                    reply.read()
                    raise ApiError(reply.status_code, self._complaint(reply))
                for text in reply.headers.get_list("Moorage-Warning", split_commas=True):
                    self.on_warning(unquote(text))
                yield reply
        except httpx2.TransportError as error:
            raise UnreachableError(f"No answer from {self.url} ({str(error) or type(error).__name__})") from error

    def get(self, *path: str, **query: object) -> Any:
        reply = self.send("GET", *path, params=query)
        try:
            return reply.json()
        except ValueError:
            raise ApiError(reply.status_code, f"{self.url} did not answer in JSON; is it Moorage?") from None

    def get_all(self, key: str, *path: str, **filters: object) -> Iterator[Any]:
        query = {"limit": _PAGE_SIZE, **filters}
        while True:
            page = self.get(*path, **query)
            yield from page[key]
            if "next" not in page:
                return
            # Only the marker is taken: the token must not follow a link to another host.
            query["marker"] = httpx2.URL(page["next"]).params["marker"]

    def close(self) -> None:
        self._http.close()

    def _complaint(self, reply: httpx2.Response) -> str:
        try:
            body = reply.json()
            return str(body["errors"][0]["title"] if "errors" in body else body["error"]["message"])
        except (ValueError, LookupError, TypeError):
            return f"{self.url} answered {reply.status_code} {reply.reason_phrase}; is it Moorage?"


class Resource:
    """The calls for one kind of thing."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _call(self, method: str, *path: str, json: object = None) -> Any:
        return self._connection.send(method, *path, json=json).json()
