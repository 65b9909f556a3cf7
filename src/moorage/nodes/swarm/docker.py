"""One node's Docker API. Paths carry no version, so every release of Docker answers in its own."""

import json
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import httpx2

from moorage.nodes.retry import NotReadyError


@dataclass(frozen=True, kw_only=True)
class Docker:
    """Give a `socket`, or else a `url` (https://HOST:PORT) and `tls`. With neither, the node counts as stopped."""

    socket: str | None = None
    url: str | None = None
    tls: ssl.SSLContext | None = None

    def get(self, path: str, *, seconds: float = 5) -> Any:
        return json.loads(self._call("GET", path, seconds))

    def post(self, path: str, body: Any = None, **query: object) -> None:
        self._call("POST", path, 40, params=query, json=body)

    def delete(self, path: str, **query: object) -> None:
        self._call("DELETE", path, 40, params=query)

    def ping(self, seconds: float = 5) -> None:
        self._call("GET", "/_ping", seconds)

    def is_alone(self) -> bool:
        """Whether it answers, and is in no swarm."""
        try:
            return bool(self.get("/info", seconds=2)["Swarm"]["LocalNodeState"] == "inactive")
        except NotReadyError:
            return False

    def load(self, archive: Iterable[bytes]) -> None:
        """Takes a tar archive as `docker save` writes it."""
        # The status is sent before the work is done, so a failure is one of the lines.
        for line in self._call("POST", "/images/load", 900, params={"quiet": 1}, content=archive).splitlines():
            if line.startswith("{") and (error := json.loads(line).get("error")):
                raise NotReadyError(error)

    def _call(self, method: str, path: str, seconds: float, **request: Any) -> str:
        if not (self.socket or self.url):
            raise NotReadyError("it is not running")
        # A context that trusts no one costs nothing to make, and a socket never uses it.
        transport = httpx2.HTTPTransport(uds=self.socket, verify=self.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        try:
            with httpx2.Client(transport=transport, timeout=seconds, trust_env=False) as client:
                reply = client.request(method, (self.url or "http://docker") + path, **request)
        except (httpx2.HTTPError, OSError) as error:
            raise NotReadyError(f"Docker does not answer: {str(error) or type(error).__name__}") from error
        if reply.is_success:
            return reply.text
        try:
            message = reply.json()["message"]
        except (ValueError, LookupError, TypeError):
            message = f"status {reply.status_code}"
        raise NotReadyError(message.rpartition("desc = ")[2])
