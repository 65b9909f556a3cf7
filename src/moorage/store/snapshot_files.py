"""Where snapshots' encrypted files lie: in a folder, or in an S3-compatible store. Nothing is held whole in memory."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from moorage.model.errors import MoorageError
from moorage.util.files import pieces

_S3 = "s3://"


@dataclass(frozen=True)
class SnapshotFiles:
    root: str
    """A folder, or s3://BUCKET/PREFIX."""
    s3_url: str | None = None
    access_key: str | None = None
    secret_key: str | None = field(default=None, repr=False)
    """Without the two keys, boto3 looks where AWS's own tools do."""

    def location_of(self, cluster_id: str, snapshot_id: str) -> str:
        return f"{self.root.rstrip('/')}/{cluster_id}/{snapshot_id}.snapshot"

    def put(self, location: str, file: Path) -> None:
        """Moves `file` there."""
        with self._explaining("write", location):
            if location.startswith(_S3):
                self._s3.upload_file(str(file), *_split(location), Config=self._one_part_at_a_time)
                file.unlink()
                return
            (path := Path(location)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            shutil.move(file, path)
            for written in (path, path.parent):
                descriptor = os.open(written, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def read(self, location: str) -> Iterator[bytes]:
        with self._explaining("read", location):
            if location.startswith(_S3):
                bucket, key = _split(location)
                source = self._s3.get_object(Bucket=bucket, Key=key)["Body"]
            else:
                source = Path(location).open("rb")  # noqa: SIM115 (closed below)
            with closing(source):
                yield from pieces(source)

    def remove(self, location: str) -> None:
        with self._explaining("remove", location):
            if location.startswith(_S3):
                bucket, key = _split(location)
                self._s3.delete_object(Bucket=bucket, Key=key)
                return
            Path(location).unlink(missing_ok=True)
            with suppress(OSError):  # It holds others.
                Path(location).parent.rmdir()

    @cached_property
    def _s3(self) -> Any:
        try:
            import boto3
        except ImportError:
            raise MoorageError("it needs boto3; run: pip install 'moorage[s3]'") from None
        options = boto3.session.Config(
            connect_timeout=10,
            retries={"mode": "standard"},
            s3={"addressing_style": "path" if self.s3_url else "auto"},
            # Many stores other than Amazon's refuse its newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        keys = {"aws_access_key_id": self.access_key, "aws_secret_access_key": self.secret_key}
        return boto3.Session(**keys).client("s3", endpoint_url=self.s3_url, config=options)

    @property
    def _one_part_at_a_time(self) -> Any:
        from boto3.s3.transfer import TransferConfig

        return TransferConfig(use_threads=False)

    @contextmanager
    def _explaining(self, verb: str, location: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # boto3's errors share no base class.
            cause = getattr(error, "strerror", None) or error
            raise MoorageError(f"Cannot {verb} {location}: {cause}; see the setting snapshot_store") from error


def _split(location: str) -> tuple[str, str]:
    bucket, _, key = location.removeprefix(_S3).partition("/")
    return bucket, key
