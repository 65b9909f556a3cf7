"""The files in MOORAGE_HOME, and how to tell whether a server is using them."""

import json
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from moorage.model.errors import MoorageError
from moorage.model.identity import User
from moorage.util.files import locked, write_private

_LEAST_FREE_BYTES = 1 << 20
CLOUD = "moorage"
ANSIBLE_CLOUD = "moorage-ansible"


class RunningServer(NamedTuple):
    pid: int
    url: str
    background: bool


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "moorage.db"
        self.encryption_key = path / "encryption.key"
        self.clouds = path / "clouds.yaml"
        self.policy = path / "policy.yaml"
        self.admin_tokens = path / "admin.tokens"
        self.server_lock = path / "server.lock"
        self.server_record = path / "server.json"
        self.server_log = path / "server.log"
        self.uploads = path / "uploads"
        self.snapshots = path / "snapshots"
        self.kubeconfigs = path / "kubeconfigs"

    def driver_folder(self, driver: str) -> Path:
        return self.path / "drivers" / driver

    def check_disk(self) -> None:
        nearest = next(path for path in (self.path, *self.path.parents) if os.access(path, os.F_OK))
        if (free := shutil.disk_usage(nearest).free) < _LEAST_FREE_BYTES:
            raise MoorageError(
                f"The disk of {self.path} is full, with {free >> 10} KiB free; make room, or run: moorage down --all"
            )

    def is_in_use(self) -> bool:
        """Whether a server runs, or is starting."""
        if not self.server_lock.exists():
            return False
        try:
            # Shared, or two who ask at once would each take the other for a server.
            with locked(self.server_lock, wait=False, shared=True):
                return False
        except BlockingIOError:
            return True

    def running_server(self) -> RunningServer | None:
        try:
            return RunningServer(**json.loads(self.server_record.read_text())) if self.is_in_use() else None
        except FileNotFoundError:
            return None

    def announce(self, server: RunningServer) -> None:
        write_private(self.server_record, json.dumps(server._asdict()))

    def admin_password(self) -> str | None:
        password = self._auth().get("password")
        return password if isinstance(password, str) else None

    def last_url(self) -> str | None:
        return str(self._auth().get("auth_url", "")).removesuffix("/identity/v3") or None

    def write_clouds(self, url: str, admin: User, password: str) -> None:
        """Set our own entries, and keep any that the user has added."""
        auth = {"auth_url": f"{url}/identity/v3", "username": admin.name, "password": password}
        auth |= {"project_name": admin.project_name, "user_domain_name": "Default", "project_domain_name": "Default"}
        override = {"container_infrastructure_management_endpoint_override": f"{url}/ansible/v1"}
        # Each has a copy of `auth`, or YAML would write an alias.
        ours = {name: {"auth": dict(auth), "region_name": "RegionOne"} for name in (CLOUD, ANSIBLE_CLOUD)}
        ours[ANSIBLE_CLOUD] |= override
        document = self._read_clouds()
        if any(document["clouds"].get(name) != ours[name] for name in ours):
            document["clouds"] |= ours
            write_private(self.clouds, yaml.safe_dump(document))
        self.clouds.chmod(0o600)

    def _auth(self) -> dict[str, Any]:
        entry = self._read_clouds()["clouds"].get(CLOUD)
        auth = entry.get("auth") if isinstance(entry, dict) else None
        return auth if isinstance(auth, dict) else {}

    def _read_clouds(self) -> dict[str, Any]:
        try:
            document = yaml.safe_load(self.clouds.read_bytes()) or {"clouds": {}}
        except FileNotFoundError:
            return {"clouds": {}}
        except yaml.YAMLError as error:
            # The parser's own message quotes the line, which may hold the password.
            mark = getattr(error, "problem_mark", None)
            raise self._damaged(f"is not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
        if not (isinstance(document, dict) and isinstance(document.get("clouds"), dict)):
            raise self._damaged("has no map under `clouds`")
        return document

    def _damaged(self, how: str) -> MoorageError:
        return MoorageError(f"{self.clouds} {how}; mend it, or delete it and restart the server to get a new one")
