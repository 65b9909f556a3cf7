"""Magnum's API over a session from openstacksdk, which is used only to log in and to find the endpoint."""

from __future__ import annotations

import time
from typing import Any
from urllib.parse import quote, unquote

Record = dict[str, Any]
_SERVICE = "container-infrastructure-management"
_HEADERS = {"OpenStack-API-Version": "container-infra latest", "Accept": "application/json"}
_SDK_NAMES = {"validate_certs": "verify", "ca_cert": "cacert", "client_cert": "cert", "client_key": "key"}
_PASSED_ON = ("auth", "auth_type", "region_name", "interface", "api_timeout", *_SDK_NAMES)


class TaskError(Exception):
    """Its message is the task's."""


class Api:
    def __init__(self, options: Record) -> None:
        import openstack

        if options["sdk_log_path"]:
            openstack.enable_logging(debug=options["sdk_log_level"] == "DEBUG", path=options["sdk_log_path"])
        settings = {_SDK_NAMES.get(name, name): options[name] for name in _PASSED_ON if options[name] is not None}
        cloud = options["cloud"]
        config = openstack.connect(**{**(cloud if isinstance(cloud, dict) else {"cloud": cloud}), **settings}).config
        self._session = config.get_session()
        endpoint = config.get_endpoint(_SERVICE) or config.get_session_endpoint(_SERVICE)
        if not endpoint:
            raise TaskError("The cloud's catalog has no container-infra endpoint")
        # The endpoint that is made for openstack.cloud.coe_cluster hides the true statuses.
        self._endpoint = endpoint.rstrip("/").replace("/ansible/v1", "/v1")
        self._timeout = options["timeout"]
        self.warnings: list[str] = []
        self._deadline = time.monotonic() + self._timeout

    def send(self, method: str, *path: str, body: object = None) -> Record:
        reply = self._request(method, path, body)
        if not reply.ok:
            raise TaskError(_complaint(reply))
        self.warnings += filter(None, map(unquote, reply.headers.get("Moorage-Warning", "").split(", ")))
        return dict(reply.json()) if reply.content else {}

    def find(self, *path: str) -> Record | None:
        reply = self._request("GET", path, None)
        if reply.status_code == 404:
            return None
        if not reply.ok:
            raise TaskError(_complaint(reply))
        return dict(reply.json())

    def find_own(self, *path: str) -> Record | None:
        """By a name, an admin also finds other projects' things, which a task must not take for its own."""
        found = self.find(*path)
        own_project = self._session.get_project_id()
        is_foreign = found and own_project not in (None, found["project_id"]) and path[-1] != found["uuid"]
        return None if is_foreign else found

    def patch(self, *path: str, fields: Record) -> Record:
        """Magnum takes a map or a list only as the text of a Python literal."""
        steps = [
            {"op": "replace", "path": f"/{name}", "value": str(value) if isinstance(value, (dict, list)) else value}
            for name, value in fields.items()
        ]
        return self.send("PATCH", *path, body=steps)

    def wait(self, *path: str) -> Record | None:
        """The record once it is no longer busy, or None once it has gone."""
        while (record := self.find(*path)) and record["status"].endswith("_IN_PROGRESS"):
            if time.monotonic() > self._deadline:
                raise TaskError(f"After {self._timeout} s, {describe(record)}")
            time.sleep(0.5)
        return record

    def wait_complete(self, *path: str) -> Record:
        record = self.wait(*path)
        if record is None:
            raise TaskError("It was deleted while the task waited for it")
        if record["status"] not in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
            raise TaskError(describe(record))
        return record

    def wait_gone(self, *path: str) -> None:
        if record := self.wait(*path):
            raise TaskError(describe(record))

    def _request(self, method: str, path: tuple[str, ...], body: object) -> Any:
        url = "/".join([self._endpoint, *(quote(part, safe="") for part in path)])
        return self._session.request(url, method, json=body, headers=dict(_HEADERS), raise_exc=False)


def describe(record: Record) -> str:
    return f"{record['name']} is {record['status']}: {record['status_reason']}"


def _complaint(reply: Any) -> str:
    try:
        body = reply.json()
        return str(body["errors"][0]["title"] if "errors" in body else body["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return f"{reply.url} answered {reply.status_code}"
