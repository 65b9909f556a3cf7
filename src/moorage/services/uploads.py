"""A manifest that comes with its folder. The charts that it names by relative paths then travel with it."""

import asyncio
import base64
import io
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from moorage.charts.documents import load
from moorage.charts.documents.document import Text
from moorage.charts.manifest import Recipe, Source
from moorage.charts.package import Charts
from moorage.charts.sources.bundle import Bundle
from moorage.charts.workspace import Setup
from moorage.model.errors import InvalidError
from moorage.services.context import Context

MOST_BYTES, MOST_FILES = 16 * 1024 * 1024, 5000
_LONGEST_PATH = 1024
_TAR_ENDS = (".tar", ".tar.gz", ".tgz")
Files = Mapping[str, bytes]


class _Entry(NamedTuple):
    path: str
    size: int
    read: Callable[[], bytes] | None
    """None for a folder."""


def unpacked(sent: Files) -> Files:
    """A lone archive is opened. The folder that holds everything is left out of the paths."""
    name, content = next(iter(sent.items())) if len(sent) == 1 else ("", b"")
    try:
        if name.lower().endswith(_TAR_ENDS):
            files = _read(_in_tar(content))
        elif name.lower().endswith(".zip"):
            files = _read(_in_zip(content))
        else:
            files = _read(_Entry(path, len(item), partial(bytes, item)) for path, item in sent.items())
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise InvalidError(f"The upload {name} is not an archive that can be read") from None
    if len({path.partition("/")[0] for path in files}) == 1 and all("/" in path for path in files):
        return {path.partition("/")[2]: item for path, item in files.items()}
    return files


def documents_in(files: Files) -> list[Text]:
    """The YAML files that are no part of a chart."""
    charts = {PurePosixPath(path).parent for path in files if PurePosixPath(path).name == "Chart.yaml"}
    found = [
        Text(path, content)
        for path, content in sorted(files.items())
        if path.endswith((".yaml", ".yml")) and b"schema" in content and charts.isdisjoint(PurePosixPath(path).parents)
    ]
    if not found:
        raise InvalidError("The upload holds no Armada documents; paste them, or choose the folder that has them")
    return found


def charts_of(context: Context, given: load.Input, files: Files) -> Charts:
    """Those with a relative location, from the upload or else from a folder that the operator allows."""
    setup, (manifest, _) = context.charts.setup, load.load(given)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        Bundle(files).write(root)
        setup = replace(setup, policy=replace(setup.policy, folders=(root, *setup.policy.folders)))
        recipes = {chart.recipe: _placed(chart.recipe, setup.policy.folders) for chart in manifest.charts}
        try:
            return asyncio.run(_bundled(setup, [new for old, new in recipes.items() if new != old]))
        except InvalidError as error:
            raise InvalidError(str(error).replace(f"{root}/", "")) from None


async def _bundled(setup: Setup, recipes: Sequence[Recipe]) -> Charts:
    charts, size = {}, 0
    async with setup.library(lambda _: None) as library:
        for recipe in recipes:
            files = (await library.bundle(recipe)).files
            # Many Chart documents may name one folder, and each gets a copy of it.
            if (size := size + sum(map(len, files.values()))) > 3 * MOST_BYTES:
                raise InvalidError(f"The charts together are larger than the limit of {3 * MOST_BYTES >> 20} MiB")
            charts[recipe.name] = {name: base64.b64encode(item).decode() for name, item in files.items()}
    return charts


def _placed(recipe: Recipe, folders: Sequence[Path]) -> Recipe:
    source, others = (
        recipe.source,
        recipe.dependencies and tuple(_placed(item, folders) for item in recipe.dependencies),
    )
    if source.type in ("local", "tar") and "://" not in source.location and not source.location.startswith("/"):
        if not (path := _look_for(source, folders)):
            raise InvalidError(
                f"Chart {recipe.name}: its location {source.location} is relative, and is neither in the upload nor "
                "in one of the server's armada_allowed_folders; upload the folder with the manifest and its charts"
            )
        source = replace(source, location=str(path))
    return replace(recipe, source=source, dependencies=others)


def _look_for(source: Source, folders: Sequence[Path]) -> Path | None:
    """The first of `folders` is the upload."""
    for start in ((folders[0] / source.file).parent, *folders, Path()):
        try:
            path = (start / source.location).resolve()
            if any(path.is_relative_to(folder) for folder in folders) and path.exists():
                return path
        except (OSError, ValueError):  # No file can have such a name.
            return None
    return None


def _read(entries: Iterable[_Entry]) -> dict[str, bytes]:
    """An archive's sizes are checked before anything is inflated."""
    files, size = {}, 0
    for count, entry in enumerate(entries, 1):
        if (size := size + entry.size) > MOST_BYTES or count > MOST_FILES:
            raise InvalidError(
                f"The upload holds more than the limit of {MOST_BYTES >> 20} MiB or {MOST_FILES:,} files"
            )
        path = PurePosixPath(entry.path)
        if path.is_absolute() or ".." in path.parts:
            raise InvalidError(f"The upload holds {entry.path[:200]}, which would land outside its folder")
        is_long = len(entry.path) > _LONGEST_PATH or any(
            len(part.encode(errors="replace")) > 255 for part in path.parts
        )
        if is_long or not entry.path.isprintable() or (entry.read and not path.parts):
            raise InvalidError(f"The upload holds {entry.path[:200]!r}, which cannot be a file's name")
        if entry.read and not (path.name.startswith("._") or {".git", "__MACOSX"} & set(path.parts)):
            files[str(path)] = entry.read()
    if clash := next((name for name in files if any(str(up) in files for up in PurePosixPath(name).parents)), None):
        raise InvalidError(f"The upload holds {clash} inside another file")
    return files


def _in_tar(content: bytes) -> Iterator[_Entry]:
    # tarfile reads a header of any length into memory, so the stream is bounded first.
    if content.startswith(b"\x1f\x8b"):
        inflating = zlib.decompressobj(wbits=31)
        content = inflating.decompress(content, 2 * MOST_BYTES)
        if inflating.unconsumed_tail:
            raise InvalidError(f"The upload holds more than the limit of {MOST_BYTES >> 20} MiB")
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as opened:
        for member in opened:
            if not (member.isfile() or member.isdir()):
                raise InvalidError(
                    f"The upload holds {member.name[:200]}, which is a link or a device; give plain files"
                )
            file = opened.extractfile(member)
            yield _Entry(member.name, member.size, file.read if file else None)


def _in_zip(content: bytes) -> Iterator[_Entry]:
    def read(member: zipfile.ZipInfo) -> bytes:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others inflate without a bound.
            raise zipfile.BadZipFile
        with opened.open(member) as file:
            return file.read(member.file_size)

    with zipfile.ZipFile(io.BytesIO(content)) as opened:
        for member in opened.infolist():
            yield _Entry(member.filename, member.file_size, None if member.is_dir() else partial(read, member))
