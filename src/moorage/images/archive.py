"""Reads an OCI or Docker image archive, compressed or not, and stores it as containerd needs it.

containerd takes only a plain tar, and keeps a short name such as `app:1` as it is, where no pod finds it.
So the archive is copied through with every image named in full. Nothing is ever unpacked here.
"""

import io
import json
import lzma
import os
import platform
import tarfile
import zlib
from pathlib import Path
from typing import IO, Any

from moorage.model.errors import InvalidError
from moorage.model.images import full_image_name

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
NAME = "io.containerd.image.name"
_OCI_NAME = "org.opencontainers.image.ref.name"
_INDEXES = ("index.json", "manifest.json")
_LARGEST_INDEX = 4 * 1024 * 1024
_HOW = "make one with `docker save`, `podman save` or `skopeo copy`"


def store(source: IO[bytes], target: Path, name: str | None) -> list[str]:
    """Returns the images' names. `name` replaces that of the archive's only image."""
    try:
        with target.open("wb") as file:
            with tarfile.open(fileobj=source, mode="r|*") as original, tarfile.open(fileobj=file, mode="w") as copy:
                names = _copy(original, copy, name)
            file.flush()
            os.fsync(file.fileno())
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InvalidError(f"The file is not a whole tar archive, plain or in gzip, bzip2 or xz ({error})") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InvalidError(f"The archive's list of images cannot be read ({error!r}); {_HOW}") from error
    except OSError as error:
        raise InvalidError(f"The server could not store the archive: {error.strerror or error}") from error
    return names


def add_member(tar: tarfile.TarFile, name: str, data: bytes = b"", **attributes: Any) -> None:
    member = tarfile.TarInfo(name)
    for attribute, value in {"size": len(data), **attributes}.items():
        setattr(member, attribute, value)
    tar.addfile(member, io.BytesIO(data))


def _copy(original: tarfile.TarFile, copy: tarfile.TarFile, name: str | None) -> list[str]:
    indexes: dict[str, Any] = {}
    references: dict[str, list[str]] = {}
    present = set()
    for member in original:
        path = os.path.normpath(member.name)
        content = original.extractfile(member) if member.isfile() else None
        present.add(path)
        if path in _INDEXES and content:
            indexes[path] = json.loads(content.read(_LARGEST_INDEX))
        elif path.startswith("blobs/") and content and member.size <= _LARGEST_INDEX:
            blob = content.read()
            references[path] = _blobs_of(blob)
            copy.addfile(member, io.BytesIO(blob))
        else:
            copy.addfile(member, content)
    # Docker 25 and later write both; containerd then reads the OCI one.
    if "index.json" in indexes and "oci-layout" in present:
        path, (names, needed) = "index.json", _name_oci(indexes["index.json"], name)
    elif "manifest.json" in indexes:
        path, (names, needed) = "manifest.json", _name_docker(indexes["manifest.json"], name)
    else:
        raise InvalidError(f"The archive holds no image, as it has neither index.json nor manifest.json; {_HOW}")
    needed += [item for manifest in needed for item in references.get(manifest, [])]
    if missing := sorted(set(map(os.path.normpath, needed)) - present):
        raise InvalidError(f"The archive is not whole: it lacks {missing[0]}")
    add_member(copy, path, json.dumps(indexes[path]).encode())
    return names


def _blobs_of(blob: bytes) -> list[str]:
    """The config and layers that a blob needs, if it is an image's manifest."""
    try:
        manifest = json.loads(blob)
        return [blob_path(item) for item in (manifest["config"], *manifest["layers"]) if not item.get("urls")]
    except (ValueError, LookupError, TypeError, AttributeError):
        return []


def blob_path(descriptor: Any) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _name_oci(index: Any, name: str | None) -> tuple[list[str], list[str]]:
    images = index["manifests"]
    _check_count(len({image["digest"] for image in images}), name)
    names = []
    for image in images:
        notes = image.setdefault("annotations", {})
        # The OCI name is often a bare tag, such as "latest", which names no repository.
        reference = notes.get(_OCI_NAME, "")
        own = notes.get(NAME) or (reference if ":" in reference or "/" in reference else None)
        notes[NAME] = _full_name(name or own)
        names.append(notes[NAME])
    return list(dict.fromkeys(names)), [blob_path(image) for image in images]


def _name_docker(images: Any, name: str | None) -> tuple[list[str], list[str]]:
    _check_count(len(images), name)
    for image in images:
        image["RepoTags"] = [_full_name(tag) for tag in (not name and image.get("RepoTags")) or [name]]
    names = [tag for image in images for tag in image["RepoTags"]]
    return names, [path for image in images for path in (image["Config"], *image["Layers"])]


def _check_count(count: int, name: str | None) -> None:
    if count == 0:
        raise InvalidError(f"The archive holds no image; {_HOW}")
    if name and count > 1:
        raise InvalidError(f"The archive holds {count} images, so one name cannot be given to it")


def _full_name(name: str | None) -> str:
    if not name:
        raise InvalidError("The archive's image has no name, so no pod could use it; give it one with --name")
    return full_image_name(name)
