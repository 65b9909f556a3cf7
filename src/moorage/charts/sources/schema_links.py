"""Helm fetches whatever a chart's values.schema.json refers to, which would take the server past its allow-list."""

import io
import json
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator

from moorage.charts.sources.archives import MOST_BYTES
from moorage.model.errors import InvalidError

_KEYS = ("$ref", "$dynamicRef", "$recursiveRef", "$schema")
# Helm has these drafts built in.
_HARMLESS = re.compile(r"#.*|https?://json-schema\.org/(schema|draft-0[467]/schema|draft/20(19-09|20-12)/schema)#?")
_MOST_NESTING = 5


def refuse_outside_links(files: Iterable[tuple[str, bytes]], depth: int = 0) -> None:
    for name, content in files:
        try:
            if name.endswith("values.schema.json") and content.strip():
                json.loads(content, object_pairs_hook=_check_pairs)
            elif name.endswith(".tgz") and "charts/" in name:
                refuse_outside_links(_members(content, depth), depth + 1)
        except (ValueError, RecursionError, tarfile.TarError, EOFError, zlib.error, OSError) as error:
            raise InvalidError(f"the server cannot use its {name}: {error}") from None


def _check_pairs(pairs: list[tuple[str, object]]) -> None:
    for key, value in pairs:
        if key in _KEYS and isinstance(value, str) and not _HARMLESS.fullmatch(value):
            raise ValueError(f"it refers to {value}, and the server may not fetch schemas")


def _members(archive: bytes, depth: int) -> Iterator[tuple[str, bytes]]:
    size = 0
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        for member in opened:
            size += member.size + tarfile.BLOCKSIZE
            if size > MOST_BYTES or depth >= _MOST_NESTING:
                raise ValueError("it is too large, or nested too deeply")
            if member.isfile() and (file := opened.extractfile(member)):
                yield posixpath.normpath(member.name.replace("\\", "/")), file.read()
