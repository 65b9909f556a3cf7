"""Reads a kubeconfig as kubectl does."""

import base64
import json
import os
import ssl
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from moorage.kube.memory_file import in_memory
from moorage.model.errors import MoorageError

_PLUGIN_SECONDS = 120
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Login:
    tls: ssl.SSLContext
    headers: dict[str, str] | list[tuple[str, str]] = field(repr=False)


class Kubeconfig:
    def __init__(self, paths: Sequence[Path], *, context: str | None = None, token: str | None = None) -> None:
        """`token` replaces the user's own credential."""
        self.paths, self.token = paths, token
        names = os.pathsep.join(map(str, paths))
        entries: dict[tuple[str, str], tuple[dict[str, Any], Path]] = {}
        if not any(path.exists() for path in paths):
            raise MoorageError(f"There is no kubeconfig at {names}; give --cluster or --kubeconfig, or set KUBECONFIG")
        try:
            for path in filter(Path.exists, paths):
                document = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
                context = context or document.get("current-context")
                for kind in ("context", "cluster", "user"):
                    for entry in document.get(f"{kind}s") or ():
                        entries.setdefault((kind, entry["name"]), (entry[kind] or {}, path.parent))
            if ("context", context) not in entries:
                raise MoorageError(
                    f"{names} has no context {context!r}" if context else f"{names} has no current-context"
                )
            self.context = str(context)
            chosen, _ = entries["context", self.context]
            self._cluster, self._cluster_folder = entries["cluster", chosen["cluster"]]
            self._user, self._user_folder = entries.get(("user", chosen.get("user", "")), ({}, Path()))
            self.server: str = self._cluster["server"].rstrip("/")
        except yaml.MarkedYAMLError as error:
            # The parser's whole message quotes the line, which may hold a key.
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            raise MoorageError(f"{path}{line} is not a kubeconfig, as it is not valid YAML: {error.problem}") from None
        except (yaml.YAMLError, *_MALFORMED):
            raise MoorageError(f"{names} is not a kubeconfig whose context names a cluster with a server") from None
        self.proxy: str | None = self._cluster.get("proxy-url")
        self.has_plugin = bool(self._user.get("exec") and not token)
        self.server_name: str | None = self._cluster.get("tls-server-name")

    def log_in(self) -> Login:
        """Called again after a 401, since a plug-in's or a file's token runs out."""
        try:
            user = {"token": self.token} if self.token else {**self._user, **self._from_plugin()}
            return Login(self._tls(user), self._headers(user))
        except (OSError, *_MALFORMED) as error:
            raise MoorageError(f"Cannot use the credentials of the context {self.context}: {error}") from None

    def _tls(self, user: dict[str, Any]) -> ssl.SSLContext:
        tls = ssl.create_default_context(cadata=_pem(self._cluster, "certificate-authority", self._cluster_folder))
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts CAs that OpenSSL's strict mode does not.
        if self._cluster.get("insecure-skip-tls-verify"):
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if certificate := _pem(user, "client-certificate", self._user_folder):
            with ExitStack() as stack:
                texts = (certificate, _pem(user, "client-key", self._user_folder) or "")
                tls.load_cert_chain(*(stack.enter_context(in_memory(text)) for text in texts))
        return tls

    def _headers(self, user: dict[str, Any]) -> list[tuple[str, str]]:
        token = user.get("token")
        if "tokenFile" in user:
            token = (self._user_folder / user["tokenFile"]).read_text().strip()
        token = token or user.get("auth-provider", {}).get("config", {}).get("id-token")
        headers = {
            f"Impersonate-{name}": user[key] for name, key in (("User", "as"), ("Uid", "as-uid")) if user.get(key)
        }
        if token:
            headers["Authorization"] = f"Bearer {token}"
        elif user.get("username"):
            secret = base64.b64encode(f"{user['username']}:{user['password']}".encode()).decode()
            headers["Authorization"] = f"Basic {secret}"
        extras = (user.get("as-user-extra") or {}).items()
        return [
            *headers.items(),
            *(("Impersonate-Group", group) for group in user.get("as-groups") or ()),
            *((f"Impersonate-Extra-{quote(key, safe='')}", value) for key, values in extras for value in values),
        ]

    def _from_plugin(self) -> dict[str, Any]:
        if not (plugin := self._user.get("exec")):
            return {}
        info = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": False}}
        env = {item["name"]: item["value"] for item in plugin.get("env") or ()}
        env["KUBERNETES_EXEC_INFO"] = json.dumps(info)
        program = self._user_folder / plugin["command"] if "/" in plugin["command"] else plugin["command"]
        command = [program, *(plugin.get("args") or ())]
        status = json.loads(_run_plugin(command, os.environ | env))["status"]
        pems = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
        found = {name: base64.b64encode(status[key].encode()) for name, key in pems.items() if key in status}
        return {**found, "token": status.get("token")}


def _run_plugin(command: list[Any], env: dict[str, str]) -> bytes:
    """What it says on standard error is passed on at once, since it may ask the user to open a page."""
    said = bytearray()

    def pass_on(reading: int) -> None:
        with open(reading, "rb", buffering=0) as pipe:
            while chunk := pipe.read(4096):
                said[:] = (said + chunk)[-2000:]
                print(chunk.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    reading, writing = os.pipe()
    (listener := threading.Thread(target=pass_on, args=(reading,), daemon=True)).start()
    try:
        return subprocess.check_output(
            command, env=env, stdin=subprocess.DEVNULL, stderr=writing, timeout=_PLUGIN_SECONDS
        )
    except subprocess.TimeoutExpired:
        fault = f"did not end in {_PLUGIN_SECONDS} s"
    except subprocess.CalledProcessError:
        fault = "failed"
    finally:
        os.close(writing)
    listener.join(1)
    raise ValueError(f"{command[0]} {fault}: {said.decode(errors='replace').strip()}")


def _pem(entry: dict[str, Any], name: str, folder: Path) -> str | None:
    if data := entry.get(f"{name}-data"):
        return base64.b64decode(data).decode()
    return (folder / entry[name]).read_text() if entry.get(name) else None
