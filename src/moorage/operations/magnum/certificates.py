"""Magnum's three stores of certificates. Each holds a certificate, its encrypted key, and that key's passphrase."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from moorage.drivers.openstack.connections import Cloud, Connection
from moorage.model.errors import MoorageError
from moorage.operations.magnum.source import Source
from moorage.store import magnum

Parts = Mapping[str, str | None]
_SUFFIXES = {"certificate": "crt", "private_key": "key", "private_key_passphrase": "pass", "intermediates": "int"}
_AT_ONCE = 8


def read(source: Source, cloud: Cloud, references: Collection[str], rows: Sequence[magnum.Row]) -> dict[str, Parts]:
    """By reference, those that exist. A store that cannot be read at all raises. `rows` are the table x509keypair's."""
    if source.certificate_store == "x509keypair":
        return {row["uuid"]: row for row in rows}
    if source.certificate_store == "local":
        if references and not Path(source.storage_path).is_dir():
            raise MoorageError(f"Magnum's certificates are in {source.storage_path}; run this where that folder is")
        return {item: parts for item in references if (parts := _read_files(source, item))}
    if not references:
        return {}
    with cloud.as_user(**source.login) as connection, ThreadPoolExecutor(_AT_ONCE) as pool:

        def fetch(reference: str) -> Parts:
            secrets = _secrets(connection, reference).items()
            payloads = {name: _barbican(connection, "GET", f"{path}/payload", "text/plain") for name, path in secrets}
            return {name: reply and reply.text for name, reply in payloads.items()}

        return {item: parts for item, parts in zip(references, pool.map(fetch, references), strict=True) if parts}


def delete(source: Source, cloud: Cloud, references: Collection[str]) -> None:
    if source.certificate_store == "x509keypair":
        magnum.delete_certificates(source.database_url, references)
    elif source.certificate_store == "local":
        if not Path(source.storage_path).is_dir():
            raise MoorageError(f"this server has no folder {source.storage_path}")
        for path in (path for item in references for path in _files(source, item).values()):
            path.unlink(missing_ok=True)
    else:
        with cloud.as_user(**source.login) as connection:
            for item in references:
                for part in (*_secrets(connection, item).values(), _path("containers", item)):
                    _barbican(connection, "DELETE", part)


def _files(source: Source, reference: str) -> dict[str, Path]:
    return {name: Path(source.storage_path, f"{Path(reference).name}.{suffix}") for name, suffix in _SUFFIXES.items()}


def _read_files(source: Source, reference: str) -> Parts:
    parts = {}
    for name, path in _files(source, reference).items():
        with suppress(FileNotFoundError):
            parts[name] = path.read_text(errors="replace")
    return parts


def _secrets(connection: Connection, container: str) -> dict[str, str]:
    reply = _barbican(connection, "GET", _path("containers", container))
    return {
        item["name"]: _path("secrets", item["secret_ref"]) for item in (reply.json()["secret_refs"] if reply else ())
    }


def _path(kind: str, reference: str) -> str:
    """A reference is a URL, but the token goes only to the address in the catalog."""
    return f"{kind}/{reference.rpartition('/')[2]}"


def _barbican(connection: Connection, method: str, path: str, accept: str = "application/json") -> Any:
    """None for what does not exist."""
    reply = connection.key_manager.request(path, method, headers={"Accept": accept}, raise_exc=False)
    if reply.status_code == 404:
        return None
    connection.raise_for_status(reply)
    return reply
