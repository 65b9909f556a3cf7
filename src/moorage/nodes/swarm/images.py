"""Docker before 25 loads only its own kind of archive. An OCI archive becomes one by gaining a manifest.json."""

import json
import platform
import tarfile
from collections.abc import Iterator
from typing import IO, Any

from moorage.model.errors import InvalidError

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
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
        manifest, name = read(_path(image)), image["annotations"]["io.containerd.image.name"]
        if "manifests" in manifest:
            architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
            fitting = [
                item for item in manifest["manifests"] if item.get("platform", {}).get("architecture") == architecture
            ]
            manifest = read(_path(fitting[0])) if fitting else {}
        if "config" not in manifest:
            raise InvalidError(f"The archive holds no image of {name} for this machine ({platform.machine()})")
        yield {"Config": _path(manifest["config"]), "Layers": [*map(_path, manifest["layers"])], "RepoTags": [name]}


def _path(descriptor: Any) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"
