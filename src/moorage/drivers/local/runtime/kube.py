"""Calls to the cluster's API, and a copy of some objects that a watch keeps current."""

import http.client
import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

Object = dict[str, Any]
ERRORS = (OSError, ValueError, http.client.HTTPException)
_WATCH_SECONDS = 300


class RefusedError(OSError):
    pass


class Api:
    def __init__(self, server: str, tls: ssl.SSLContext) -> None:
        self._server, self.tls = server, tls

    def open(self, method: str, path: str, body: Object | None = None) -> http.client.HTTPResponse:
        connection = http.client.HTTPSConnection(self._server, timeout=_WATCH_SECONDS + 15, context=self.tls)
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection.request(
            method, path, json.dumps(body) if body else None, {"Content-Type": media, "Connection": "close"}
        )
        return connection.getresponse()

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        """Losing a race (404 on delete, 409 on create) is no error: the result is what we wanted."""
        with self.open(method, path, body) as reply:
            answer: Object = json.load(reply)
        if reply.status >= 400 and (method, reply.status) not in (("POST", 409), ("DELETE", 404)):
            raise RefusedError(f"{method} {path}: {answer.get('message')}")
        return answer

    def changes(self, path: str, listing: Object, seconds: int = _WATCH_SECONDS) -> Iterator[tuple[str, Object]]:
        """Those since `listing`, for a while. `path` ends in a query, or in a question mark."""
        query = f"watch=1&resourceVersion={listing['metadata']['resourceVersion']}&timeoutSeconds={seconds}"
        with self.open("GET", f"{path}&{query}") as stream:
            for event in map(json.loads, stream):
                if event.get("type") in ("ADDED", "MODIFIED", "DELETED"):
                    yield event["type"], event["object"]

    def warn(self, kind: str, item: Object, reason: str, message: str) -> None:
        """Once for each object and reason."""
        about = {"apiVersion": "v1", "kind": kind} | {
            key: item["metadata"][key] for key in ("namespace", "name", "uid")
        }
        event = {"involvedObject": about, "type": "Warning", "reason": reason, "message": message}
        event["metadata"] = {"name": f"{about['uid']}.{reason.lower()}"}
        self.call("POST", f"/api/v1/namespaces/{about['namespace']}/events", event)


class Informer:
    def __init__(
        self, api: Api, path: str, changed: threading.Event, keep: Callable[[Object], Any] = lambda item: item
    ) -> None:
        """`keep` picks what matters of an object. A change to anything else wakes nobody."""
        self._api, self._path, self._changed, self._keep = api, path, changed, keep
        self._objects: dict[str, Any] | None = None
        self._wanted = True
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def has_listed(self) -> bool:
        return self._objects is not None

    def items(self) -> list[Any]:
        return list((self._objects or {}).values())

    def stop(self) -> None:
        self._wanted = False

    def _follow(self) -> None:
        pause = 0.2
        while self._wanted:
            try:
                listing = self._api.call("GET", self._path)
                objects = self._objects = {item["metadata"]["uid"]: self._keep(item) for item in listing["items"]}
                self._changed.set()
                pause = 0.2
                for kind, item in self._api.changes(self._path, listing):
                    uid, kept = item["metadata"]["uid"], self._keep(item)
                    if kind == "DELETED":
                        objects.pop(uid, None)
                    elif objects.get(uid) == kept:
                        continue
                    else:
                        objects[uid] = kept
                    self._changed.set()
                    if not self._wanted:
                        return
            except ERRORS as error:
                # Our rights come with the add-ons, a moment after the API. A cluster of the first release has none.
                pause = min(1.3 * pause, 60 if isinstance(error, RefusedError) else 1)
            time.sleep(pause)
