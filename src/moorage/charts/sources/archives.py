"""Downloads and unpacks chart archives. The cache keeps each under its digest, so an entry never changes."""

import asyncio
import hashlib
import json
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from moorage.charts.sources import eviction
from moorage.charts.sources.policy import SourcePolicy, chunks, public
from moorage.model.errors import InvalidError
from moorage.util.files import write_private

MOST_BYTES = 256 * 1024 * 1024
MOST_FILES = 20_000


def key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """A scratch folder that becomes `folder` only when it is whole. Another process may get there first."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".unfinished-"))
    try:
        yield scratch
        with suppress(OSError):
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


async def download(
    url: str, cache: Path, policy: SourcePolicy, proxy: str | None, digest: str = "", **headers: str
) -> Path:
    """The unpacked folder. With a `digest`, a cached copy needs no request; with an ETag, it needs no transfer."""
    policy.check_url(url)
    digest = digest.removeprefix("sha256:")
    if digest.isalnum() and (cache / digest).is_dir():
        return cache / digest
    note, known = cache / f"{key(url)}.json", {}
    with suppress(OSError, ValueError):
        known = json.loads(note.read_text())
    is_cached = not digest and known and (cache / known["digest"]).is_dir()
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=cache, prefix=".unfinished-") as file:
        condition = {"If-None-Match": known["etag"]} if is_cached else {}
        async with policy.get(url, {**headers, **condition, "Accept-Encoding": "identity"}, proxy) as reply:
            if reply.status_code == 304 and is_cached:
                eviction.mark_used(note)
                return cache / str(known["digest"])
            # Some servers call a .tgz's own compression an encoding.
            async for chunk in chunks(reply, url, MOST_BYTES, raw=True):
                file.write(chunk)
        file.flush()
        folder = await asyncio.to_thread(unpack, Path(file.name), public(url), cache, digest)
    if etag := reply.headers.get("ETag"):
        write_private(note, json.dumps({"etag": etag, "digest": folder.name}))
    return folder


def unpack(archive: Path, name: str, cache: Path, digest: str = "") -> Path:
    with archive.open("rb") as file:
        folder = cache / hashlib.file_digest(file, "sha256").hexdigest()
    if digest not in ("", folder.name):
        raise InvalidError(f"{name} does not match the digest that its repository gives")
    if not folder.is_dir():
        try:
            with filling(folder) as scratch, tarfile.open(archive) as opened:
                _extract(opened, scratch, name)
        except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
            cause = "it is not a tar archive" if isinstance(error, tarfile.ReadError) else error
            raise InvalidError(f"Cannot unpack {name}: {cause}") from None
    return folder


def _extract(opened: tarfile.TarFile, folder: Path, name: str) -> None:
    """Links are made last, so nothing is ever written through one. Where they lead is checked on reading."""
    links, size = [], 0
    for count, member in enumerate(opened):
        size += member.size
        if size > MOST_BYTES or count >= MOST_FILES:
            raise InvalidError(f"{name} holds more than the limit of {MOST_BYTES >> 20} MiB or {MOST_FILES:,} files")
        target = _inside(folder, member.name, name)
        if member.isdir():
            continue
        if member.issym() or member.islnk():
            links.append((target, member))
            continue
        content = opened.extractfile(member) if member.isfile() else None
        if content is None:
            raise InvalidError(f"{name} holds {member.name}, which is no file, folder or link")
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            shutil.copyfileobj(content, file)
    for target, _ in links:
        target.parent.mkdir(parents=True, exist_ok=True)
    for target, member in links:
        up = "../" * (len(target.relative_to(folder).parts) - 1) if member.islnk() else ""
        target.symlink_to(up + member.linkname)


def _inside(folder: Path, member: str, name: str) -> Path:
    if member.startswith("/") or ".." in member.split("/"):
        raise InvalidError(f"{name} holds {member}, which would land outside its folder")
    return folder / member
