"""Keeps a chart cache within its size, by removing the entries that were used longest ago.

Several processes share a cache. A reader holds a shared lock on its entry, and an entry is removed only under an
exclusive one, and by a rename, so nobody ever reads half a chart.
"""

import fcntl
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from moorage.util.files import write_private

_SIZES = ".sizes.json"
_DIGEST = re.compile(r"[0-9a-f]{64}")
_ABANDONED_SECONDS = 24 * 3600


class EvictedError(OSError):
    def __init__(self) -> None:
        super().__init__("it was removed from the full chart cache before it was read; raise chart_cache_megabytes")


@contextmanager
def reading(entry: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(entry, fcntl.LOCK_SH))
        except FileNotFoundError:
            raise EvictedError from None
        mark_used(entry)
        yield


def mark_used(entry: Path) -> None:
    with suppress(OSError):  # A cache may be read-only.
        os.utime(entry)


def trim(cache: Path, most_bytes: int) -> None:
    """An entry that is being read or written stays, until a later call."""
    last_use = {}
    for entry in cache.glob("*"):
        with suppress(FileNotFoundError):
            last_use[entry] = entry.lstat().st_mtime
    for entry in [entry for entry in last_use if entry.name.startswith(".")]:
        # Another process is writing it, unless that was killed.
        if time.time() - last_use.pop(entry) > _ABANDONED_SECONDS:
            _remove(entry)
    sizes = _sizes(cache, sorted(last_use, key=last_use.__getitem__))
    excess = sum(sizes.values()) - most_bytes
    for entry, size in sizes.items():
        if excess > 0 and _remove(entry):
            excess -= size


def _sizes(cache: Path, entries: list[Path]) -> dict[Path, int]:
    """Remembered, as a walk would slow every apply. A chart never changes; helm's own folder is measured hourly."""
    known: dict[str, int] = {}
    with suppress(OSError, ValueError):
        known = json.loads((cache / _SIZES).read_text())
    hour = time.time() // 3600
    keys = {entry: entry.name if _DIGEST.match(entry.name) else f"{entry.name} {hour}" for entry in entries}
    sizes = {key: known.get(key) or _disk_usage(entry) for entry, key in keys.items()}
    if sizes != known:
        with suppress(OSError):
            write_private(cache / _SIZES, json.dumps(sizes))
    return {entry: sizes[key] for entry, key in keys.items()}


def _disk_usage(entry: Path) -> int:
    inside = (Path(folder, name) for folder, folders, files in os.walk(entry) for name in folders + files)
    try:
        return sum(512 * path.lstat().st_blocks for path in (entry, *inside))
    except FileNotFoundError:
        return 0


def _remove(entry: Path) -> bool:
    removed = entry.with_name(f".removed-{uuid.uuid4()}")
    try:
        with _locked(entry, fcntl.LOCK_EX | fcntl.LOCK_NB):
            entry.rename(removed)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    if removed.is_dir():
        shutil.rmtree(removed, ignore_errors=True)
    else:
        removed.unlink(missing_ok=True)
    return True


@contextmanager
def _locked(entry: Path, how: int) -> Iterator[None]:
    descriptor = os.open(entry, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        if not os.path.samestat(entry.stat(), os.fstat(descriptor)):  # Removed and fetched again meanwhile.
            raise FileNotFoundError(entry)
        yield
    finally:
        os.close(descriptor)
