"""Checks the file of an etcd snapshot, and moves its revision forward. It is a bbolt database, and then its SHA-256.

After a restore, whatever watches the cluster holds a revision from the future, and would miss every change until etcd
had caught up. `etcdutl snapshot restore --bump-revision` mends that, but etcd 3.4 lacks it. All versions start from the
revision of their last compaction if that is the highest, and then send every watcher back to list afresh.
"""

import hashlib
import os
import struct
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import IO

from moorage.model.errors import MoorageError
from moorage.util.files import pieces

_DIGEST_BYTES = 32
_MAGIC, _NO_FREELIST = 0xED0CDAED, 2**64 - 1
_BRANCH_PAGE, _LEAF_PAGE, _META_PAGE, _IS_BUCKET = 1, 2, 4, 1
_PAGE = struct.Struct("<QHHI")  # Its id, kind, entries, and further pages.
_META = struct.Struct("<IIIIQQQQQ")  # Magic, version, page size, flags, root, sequence, freelist, pages, transaction.
_LEAF, _BRANCH, _BUCKET = struct.Struct("<IIII"), struct.Struct("<IIQ"), struct.Struct("<QQ")
Entries = dict[bytes, tuple[int, bytes]]
"""By key, the flags and the value."""


def check(path: Path) -> str:
    """The SHA-256 of the whole file. Raises MoorageError unless it is a snapshot, and etcd's own digest is right."""
    digest, left = hashlib.sha256(), path.stat().st_size - _DIGEST_BYTES
    with path.open("rb") as file:
        is_bolt = file.read(_PAGE.size + 4)[_PAGE.size :] == struct.pack("<I", _MAGIC)
        file.seek(0)
        while left > 0 and (piece := file.read(min(left, 1 << 20))):
            digest.update(piece)
            left -= len(piece)
        if not is_bolt or (trailer := file.read()) != digest.digest():
            raise MoorageError("etcd's snapshot is damaged: it does not end in its own digest")
    digest.update(trailer)
    return digest.hexdigest()


def bump_revision(path: Path, revision: int) -> None:
    """It writes a new root page at the file's end. bbolt finds the old one free when it next opens the file."""
    with path.open("r+b") as file:
        size = _meta(file, 0)[2]
        magic, version, _, flags, root, sequence, _, pages, transaction = max(
            _meta(file, 0), _meta(file, size), key=lambda meta: meta[-1]
        )
        buckets = dict(_entries(file, size, _page(file, size, root)))
        bucket = buckets[b"meta"][1]
        own_root, own_sequence = _BUCKET.unpack_from(bucket)
        meta = dict(_entries(file, size, _page(file, size, own_root) if own_root else bucket[_BUCKET.size :]))
        for key in (b"finishedCompactRev", b"scheduledCompactRev"):
            meta[key] = (0, struct.pack(">QcQ", revision, b"_", 0))
        buckets[b"meta"] = (_IS_BUCKET, _BUCKET.pack(0, own_sequence) + _leaf(meta))
        count = -(-len(_leaf(buckets)) // size)
        file.truncate(pages * size)
        file.seek(pages * size)
        file.write(_leaf(buckets, pages, count - 1).ljust(count * size, b"\0"))
        for page in (0, 1):
            number = transaction + 1 + (transaction + 1 + page) % 2  # Even ones go to the first page.
            body = _META.pack(magic, version, size, flags, pages, sequence, _NO_FREELIST, pages + count, number)
            file.seek(page * size)
            file.write(_PAGE.pack(page, _META_PAGE, 0, 0) + body + struct.pack("<Q", _fnv(body)))
        file.seek(0)
        digest = hashlib.sha256()
        for piece in pieces(file):
            digest.update(piece)
        file.seek(0, os.SEEK_END)
        file.write(digest.digest())


def _meta(file: IO[bytes], offset: int) -> tuple[int, ...]:
    file.seek(offset + _PAGE.size)
    return _META.unpack(file.read(_META.size))


def _page(file: IO[bytes], size: int, number: int) -> bytes:
    file.seek(number * size)
    first = file.read(size)
    return first + file.read(_PAGE.unpack_from(first)[3] * size)


def _entries(file: IO[bytes], size: int, page: bytes) -> Iterator[tuple[bytes, tuple[int, bytes]]]:
    _, kind, count, _ = _PAGE.unpack_from(page)
    for at in range(_PAGE.size, _PAGE.size + count * _LEAF.size, _LEAF.size):
        if kind & _BRANCH_PAGE:
            yield from _entries(file, size, _page(file, size, _BRANCH.unpack_from(page, at)[2]))
        else:
            flags, offset, key_size, value_size = _LEAF.unpack_from(page, at)
            value_at = at + offset + key_size
            yield page[at + offset : value_at], (flags, page[value_at : value_at + value_size])


def _leaf(entries: Entries, number: int = 0, further_pages: int = 0) -> bytes:
    heads, data = b"", b""
    for index, (key, (flags, value)) in enumerate(sorted(entries.items())):
        heads += _LEAF.pack(flags, (len(entries) - index) * _LEAF.size + len(data), len(key), len(value))
        data += key + value
    return _PAGE.pack(number, _LEAF_PAGE, len(entries), further_pages) + heads + data


def _fnv(data: bytes) -> int:
    return reduce(lambda digest, byte: (digest ^ byte) * 0x100000001B3 % 2**64, data, 0xCBF29CE484222325)
