"""What the modules share: their options, and the course from a difference to a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ansible.module_utils.basic import AnsibleModule, missing_required_lib

from .api import Api, Record, TaskError

_COMMON: dict[str, Record] = {
    "cloud": {"type": "raw"},
    "auth": {"type": "dict", "no_log": True},
    "auth_type": {},
    "region_name": {},
    "interface": {"choices": ["public", "internal", "admin"], "aliases": ["endpoint_type"]},
    "validate_certs": {"type": "bool", "aliases": ["verify"]},
    "ca_cert": {"aliases": ["cacert"]},
    "client_cert": {"aliases": ["cert"]},
    "client_key": {"no_log": True, "aliases": ["key"]},
    "api_timeout": {"type": "int"},
    "sdk_log_path": {},
    "sdk_log_level": {"choices": ["INFO", "DEBUG"], "default": "INFO"},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 180},
    "state": {"choices": ["present", "absent"], "default": "present"},
    "name": {"required": True},
}


class Task:
    def __init__(self, api: Api, options: Record, *, check_mode: bool) -> None:
        self.api, self.options, self._check_mode = api, options, check_mode
        self.waits: bool = options["wait"] and not check_mode
        self.result: Record = {"changed": False}

    def wanted(self, names: Iterable[str]) -> Record:
        """The options that were given, under the API's names."""
        return {name.removeprefix("is_"): self.options[name] for name in names if self.options[name] is not None}

    def will_change(self, before: Record, after: Record) -> bool:
        """Notes the change. False in check mode, where it must not be made."""
        self.result |= {"changed": True, "diff": {"before": before, "after": after}}
        return not self._check_mode

    def delete(self, record: Record | None, *path: str) -> None:
        if record and self.will_change({"name": record["name"], "uuid": record["uuid"]}, {}):
            self.api.send("DELETE", *path, record["uuid"])
            if self.waits and "status" in record:
                self.api.wait_gone(*path, record["uuid"])


def run(options: dict[str, Record], work: Callable[[Task], None], **rules: Any) -> None:
    module = AnsibleModule(argument_spec=_COMMON | options, supports_check_mode=True, **rules)
    try:
        from keystoneauth1.exceptions import ClientException
        from openstack.exceptions import SDKException
    except ImportError:
        module.fail_json(msg=missing_required_lib("openstacksdk"))
    task = None
    try:
        task = Task(api := Api(module.params), module.params, check_mode=module.check_mode)
        work(task)
        for warning in api.warnings:
            module.warn(warning)
    except (TaskError, ClientException, SDKException) as error:
        module.fail_json(msg=str(error), **(task.result if task else {}))
    else:
        module.exit_json(**task.result)


def labels(given: object, parent: dict[str, str] | None = None) -> dict[str, str]:
    """From a map, or from the text `k:v,k:v`; laid over `parent`."""
    if isinstance(given, str):
        pairs = [item.partition(":") for item in given.split(",") if item]
        if all(key and colon for key, colon, _ in pairs):
            given = {key: value for key, _, value in pairs}
    if not isinstance(given, dict):
        raise TaskError(f"The labels must be a map, or text of the form k:v,k:v, not {given!r}")
    return {**(parent or {}), **{str(key): str(value) for key, value in given.items()}}


def differing(actual: Record, wanted: Record, fixed: Iterable[str] = ()) -> Record:
    """The wanted values that are not yet so. A difference in a `fixed` field fails the task."""
    changes = {name: value for name, value in wanted.items() if actual[name] != value}
    for name in sorted(changes.keys() & set(fixed)):
        raise TaskError(f"The {name} of {actual['name']} is {actual[name]!r}, and cannot be changed once it is made")
    return changes


def old_values(actual: Record, changes: Record) -> Record:
    return {name: actual[name] for name in changes}
