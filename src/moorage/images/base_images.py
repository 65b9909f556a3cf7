"""Builds the two images that every node starts with, so that a cluster needs no registry."""

import hashlib
import io
import json
import subprocess
import tarfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from moorage.images.archive import ARCHITECTURE, NAME, add_member

BUSYBOX = "localhost/busybox:1"
PAUSE = "localhost/pause:1"
_MEDIA = "application/vnd.oci.image"
_CONFIGS: dict[str, dict[str, Any]] = {
    BUSYBOX: {"Cmd": ["sh"]},
    PAUSE: {"Entrypoint": ["/bin/sleep", "2147483647"], "User": "65535:65535"},
}


def archive(busybox: Path, names: Sequence[str] = (BUSYBOX, PAUSE)) -> bytes:
    """An OCI archive."""
    return _archive(_layer(busybox), {name: _CONFIGS[name] for name in names}, ARCHITECTURE)


def pause(catatonit: Path, architecture: str) -> bytes:
    """The one image that pods need, for a machine that this one's BusyBox does not run on."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        add_member(tar, "pause", catatonit.read_bytes(), mode=0o755)
    return _archive(buffer.getvalue(), {PAUSE: _CONFIGS[PAUSE] | {"Entrypoint": ["/pause", "-P"]}}, architecture)


def _archive(files: bytes, configs: dict[str, dict[str, Any]], architecture: str) -> bytes:
    blobs: dict[str, bytes] = {}

    def add_blob(kind: str, content: bytes | dict[str, Any]) -> dict[str, Any]:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        blobs[f"blobs/sha256/{digest}"] = data
        return {"mediaType": f"{_MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    layer = add_blob("layer.v1.tar", files)
    manifests = []
    for name, config in configs.items():
        image = {
            "architecture": architecture,
            "os": "linux",
            "config": {"Env": ["PATH=/bin"], **config},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.manifest.v1+json",
            "config": add_blob("config.v1+json", image),
            "layers": [layer],
        }
        manifests.append(add_blob("manifest.v1+json", manifest) | {"annotations": {NAME: name}})
    index = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, data in {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}', "index.json": index, **blobs}.items():
            add_member(tar, name, data)
    return buffer.getvalue()


def _layer(busybox: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, mode in (("bin", 0o755), ("etc", 0o755), ("root", 0o700), ("tmp", 0o1777)):
            add_member(tar, name, type=tarfile.DIRTYPE, mode=mode)
        add_member(tar, "etc/passwd", b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
        add_member(tar, "etc/group", b"root:x:0:\nnogroup:x:65534:\n")
        add_member(tar, "bin/busybox", busybox.read_bytes(), mode=0o755)
        for applet in _applets(busybox):
            add_member(tar, f"bin/{applet}", type=tarfile.LNKTYPE, linkname="bin/busybox", mode=0o755)
    return buffer.getvalue()


@lru_cache(maxsize=1)
def _applets(busybox: Path) -> list[str]:
    listing = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout
    return sorted(set(listing.split()) - {"busybox"})
