"""Fetches a bundle from a conda channel, and checks it against the channel's checksum.

py-rattler runs in a child process (`conda_helper`), so that a server which once fetched something
does not carry its threads and memory for good.
"""

import hashlib
import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx2

from moorage.binaries.catalog import CondaBundle, FetchError
from moorage.util.retry import Backoff

_RETRY = Backoff(tries=3)


def fetch(bundle: CondaBundle, channel: str, scratch: Path, home: Path, report: Callable[[int, int], None]) -> None:
    """Fill `scratch/bundle`. Programs find their libraries only once that has been moved to `home`."""
    report(0, 0)
    arguments = (channel, str(scratch), str(home), *bundle.packages)
    records = [json.loads(line) for line in _helper(bundle, "look-up", *arguments).splitlines()]
    total = sum(size for _, _, size, _ in records)
    done = 0

    def report_part(size: int) -> None:
        report(done + size, total)

    for url, file_name, size, sha256 in records:
        _RETRY.call(partial(_download, bundle, url, sha256, scratch / file_name, report_part), on=FetchError)
        done += size
    _helper(bundle, "install", *arguments)
    for pattern in (*bundle.programs, "lib/*.so*"):
        for path in list((scratch / "prefix").glob(pattern)):
            kept = scratch / "bundle" / path.relative_to(scratch / "prefix")
            kept.parent.mkdir(parents=True, exist_ok=True)
            path.rename(kept)


def _download(bundle: CondaBundle, url: str, sha256: str, archive: Path, report: Callable[[int], None]) -> None:
    digest = hashlib.sha256()
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=60) as reply, archive.open("wb") as file:
            if reply.is_error:
                raise FetchError(bundle, f"the channel answered {reply.status_code} {reply.reason_phrase}")
            for chunk in reply.iter_bytes(256 * 1024):
                file.write(chunk)
                digest.update(chunk)
                report(file.tell())
    except httpx2.HTTPError as error:
        raise FetchError(bundle, f"the download was interrupted ({str(error) or type(error).__name__})") from None
    if digest.hexdigest() != sha256:
        raise FetchError(bundle, "the file does not match the channel's checksum")


def _helper(bundle: CondaBundle, *arguments: str) -> str:
    command = [sys.executable, "-P", "-m", "moorage.binaries.conda_helper", *arguments]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    except subprocess.TimeoutExpired:
        raise FetchError(bundle, "the channel did not answer in 10 minutes") from None
    if result.returncode:
        raise FetchError(bundle, " ".join(result.stderr.split()) or f"exit status {result.returncode}")
    return result.stdout
