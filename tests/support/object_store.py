"""A real S3-compatible store: SeaweedFS, from conda-forge."""

import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from moorage.binaries import conda
from moorage.binaries.catalog import CondaBundle
from tests.support import host, tools
from tests.support.server import eventually, free_port

_BUNDLE = CondaBundle(("seaweedfs=4.18",), ("bin/weed",))
KEYS = {"snapshot_s3_access_key": "tests", "snapshot_s3_secret_key": "not-a-secret"}


def _program():
    def fill(folder):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            conda.fetch(_BUNDLE, host.binaries().conda_channel, Path(scratch), folder, lambda *_: None)
            shutil.move(Path(scratch, "bundle/bin/weed"), folder / "bin")

    return tools.made_once("seaweedfs", _BUNDLE.name, fill) / "bin/weed"


@contextmanager
def running(folder):
    """Its URL, and a client of it. It has the bucket `backups`."""
    access, secret = KEYS.values()
    identity = {"name": "tests", "credentials": [{"accessKey": access, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    flags = {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.config": folder / "s3.json", **ports}
    flags |= {"s3.port.iceberg": 0, "master.volumeSizeLimitMB": 64, "master.telemetry": "false"}
    command = [_program(), "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    s3 = boto3.client("s3", endpoint_url=url, aws_access_key_id=access, aws_secret_access_key=secret)

    def has_bucket():
        assert process.poll() is None, (folder / "log").read_text()
        try:
            return s3.create_bucket(Bucket="backups")
        except (BotoCoreError, ClientError):
            return None

    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log) as process:
        try:
            eventually(has_bucket, "SeaweedFS")
            yield url, s3
        finally:
            process.kill()
