"""Small image archives, in the forms that other tools write."""

import hashlib
import io
import json
import platform
import tarfile

_MEDIA = "application/vnd.oci.image"


def tar(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Image:
    """Holds `shell` as /bin/sh, and a file /greeting that tells it from every other image."""

    def __init__(self, greeting, shell=b""):
        self.layer = tar({"bin/sh": shell, "greeting": greeting.encode()})
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {"Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [digest(self.layer)]},
        }
        self.config = json.dumps(config).encode()
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.manifest.v1+json",
            "config": _descriptor("config.v1+json", self.config),
            "layers": [_descriptor("layer.v1.tar", self.layer)],
        }
        self.manifest = json.dumps(manifest).encode()

    def docker_files(self, tags):
        listing = [{"Config": "config.json", "RepoTags": tags, "Layers": ["one/layer.tar"]}]
        return {"config.json": self.config, "one/layer.tar": self.layer, "manifest.json": listing}

    def oci_files(self, reference):
        entry = _descriptor("manifest.v1+json", self.manifest)
        entry["annotations"] = {"org.opencontainers.image.ref.name": reference}
        blobs = {f"blobs/{digest(data).replace(':', '/')}": data for data in (self.layer, self.config, self.manifest)}
        index = {"schemaVersion": 2, "manifests": [entry]}
        return {"oci-layout": {"imageLayoutVersion": "1.0.0"}, "index.json": index, **blobs}


def _descriptor(kind, data):
    return {"mediaType": f"{_MEDIA}.{kind}", "digest": digest(data), "size": len(data)}
