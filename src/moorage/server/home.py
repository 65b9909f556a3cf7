"""The files in MOORAGE_HOME, and how to tell whether a server is using them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from moorage.model.errors import MoorageError
from moorage.tools.files import locked, write_private

CLOUD = "moorage"


class RunningServer(NamedTuple):
    pid: int
    url: str
    background: bool


@dataclass(frozen=True)
class Home:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "moorage.db"

    @property
    def encryption_key(self) -> Path:
        return self.path / "encryption.key"

    @property
    def clouds(self) -> Path:
        return self.path / "clouds.yaml"

    @property
    def server_lock(self) -> Path:
        return self.path / "server.lock"

    @property
    def server_record(self) -> Path:
        return self.path / "server.json"

    @property
    def server_log(self) -> Path:
        return self.path / "server.log"

    @property
    def uploads(self) -> Path:
        return self.path / "uploads"

    @property
    def kubeconfigs(self) -> Path:
        return self.path / "kubeconfigs"

    def driver_folder(self, driver: str) -> Path:
        return self.path / "drivers" / driver

    def is_in_use(self) -> bool:
        """Whether a server runs, or is starting."""
        if not self.server_lock.exists():
            return False
        try:
            with locked(self.server_lock, wait=False):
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

    def admin_token(self) -> str | None:
        token = self._auth().get("token")
        return token if isinstance(token, str) else None

    def last_url(self) -> str | None:
        return str(self._auth().get("endpoint", "")).removesuffix("/v1") or None

    def write_clouds(self, url: str, token: str) -> None:
        """Set our own entry, and keep any that the user has added."""
        document = self._read_clouds()
        entry = {"auth_type": "admin_token", "auth": {"endpoint": f"{url}/v1", "token": token}}
        if document["clouds"].get(CLOUD) != entry:
            document["clouds"][CLOUD] = entry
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
            # The parser's own message quotes the line, which may hold the token.
            mark = getattr(error, "problem_mark", None)
            raise self._damaged(f"is not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
        if not (isinstance(document, dict) and isinstance(document.get("clouds"), dict)):
            raise self._damaged("has no map under `clouds`")
        return document

    def _damaged(self, how: str) -> MoorageError:
        return MoorageError(f"{self.clouds} {how}; mend it, or delete it and restart the server to get a new token")
