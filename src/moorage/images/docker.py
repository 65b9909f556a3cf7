"""Docker before 25 loads only its own kind of archive. An OCI archive becomes one by gaining a manifest.json."""

import json
import platform
import tarfile
from collections.abc import Iterator
from typing import IO, Any

from moorage.images.archive import ARCHITECTURE, NAME, blob_path
from moorage.model.errors import InvalidError

_CHUNK = 1024 * 1024


def for_docker(archive: IO[bytes]) -> Iterator[bytes]:
    """Takes a plain tar whose images have their names, as `moorage.images.archive` leaves it."""
    with tarfile.open(fileobj=archive, mode="r:") as tar:
        members = {member.name.removeprefix("./"): member for member in tar}
        left, ending = tar.offset, b""
        if {"index.json", "oci-layout"} <= members.keys():
            # It comes last, and so replaces a manifest.json whose names may be out of date.
            manifest = json.dumps(list(_images(tar, members))).encode()
            header = tarfile.TarInfo("manifest.json")
            header.size = len(manifest)
            ending = header.tobuf() + manifest + bytes(-len(manifest) % tarfile.BLOCKSIZE)
    archive.seek(0)
    while chunk := archive.read(min(left, _CHUNK)):
        left -= len(chunk)
        yield chunk
    yield ending + bytes(2 * tarfile.BLOCKSIZE)


def _images(tar: tarfile.TarFile, members: dict[str, tarfile.TarInfo]) -> Iterator[dict[str, Any]]:
    def read(path: str) -> Any:
        file = tar.extractfile(members[path]) if path in members else None
        return json.load(file) if file else {}

    for image in read("index.json")["manifests"]:
        manifest, name = read(blob_path(image)), image["annotations"][NAME]
        if "manifests" in manifest:
            by_architecture = {
                item.get("platform", {}).get("architecture"): item for item in manifest["manifests"][::-1]
            }
            manifest = read(blob_path(own)) if (own := by_architecture.get(ARCHITECTURE)) else {}
        if "config" not in manifest:
            raise InvalidError(f"The archive holds no image of {name} for this machine ({platform.machine()})")
        yield {
            "Config": blob_path(manifest["config"]),
            "Layers": [*map(blob_path, manifest["layers"])],
            "RepoTags": [name],
        }
