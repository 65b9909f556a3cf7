"""The calls to scripts/*.sh on a host. Each can be cut off at any moment, and made again."""

import tarfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO

from moorage.drivers.hosts.ssh import Chunk, Session
from moorage.nodes import RESTORE_FILE, Bundle, Description, systemd_files

_LONG_SECONDS = 3600


def check(session: Session) -> str:
    return session.run(_script("common", "check"), seconds=60)


def prepare(session: Session, cluster: str, node: str, keeps: str, earlier_cluster: str | None) -> set[str]:
    """Makes the host that node's, and returns the folders of the programs that it has already."""
    return set(_node(session, "prepare", cluster, node, keeps, earlier_cluster or "").split())


def install(
    session: Session,
    node: Description,
    bundles: Sequence[Bundle],
    present: Collection[str],
    images: Iterable[Path],
    snapshot: Path | None = None,
) -> None:
    files: list[tuple[str, int, Chunk]] = [(RESTORE_FILE, 0o600, snapshot)] if snapshot else []
    for bundle in (item for item in bundles if item.folder not in present):
        last = {"complete": b""}
        files += [
            (f"/opt/moorage/programs/{bundle.folder}/{path}", 0o755, item)
            for path, item in (*bundle.files.items(), *last.items())
        ]
    files += [(f"/var/lib/moorage/images/{path.name}", 0o600, path) for path in images]
    files += [(path, mode, text.encode()) for path, mode, text in systemd_files(node)]
    files.append(("/etc/moorage/processes", 0o644, "".join(f"{item.name}\n" for item in node.processes).encode()))
    folders = (bundle.folder for bundle in bundles)
    _node(session, "install", node.facts.cluster_id, node.facts.name, *folders, send=_archive(files))


def watch(session: Session) -> AbstractContextManager[IO[bytes]]:
    """For a minute at most, a line at each change: `waiting NAME LOG`, `fault NAME LOG`, or `up`."""
    return session.stream(_script("common", "node"), "watch", seconds=90)


def logs(session: Session, lines: int) -> dict[str, str]:
    parts = _node(session, "logs", str(lines), seconds=60).split("\0")
    return dict(zip(parts[::2], parts[1::2], strict=False))


def halt(session: Session, cluster: str, node: str) -> None:
    _node(session, "halt", cluster, node)


def clean(session: Session, cluster: str, node: str) -> None:
    _node(session, "clean", cluster, node)


def run(session: Session, *command: str, send: Iterable[Chunk] = (), seconds: float = _LONG_SECONDS) -> str:
    """One of the node's programs, in their working folder."""
    return _node(session, "run", *command, send=send, seconds=seconds)


def save_etcd(session: Session, path: Path) -> None:
    with (
        session.stream(_script("common", "node"), "snapshot", seconds=_LONG_SECONDS) as output,
        path.open("wb") as file,
    ):
        file.writelines(_chunks(output))


def move_volumes(source: Session, target: Session) -> None:
    """The target keeps them only once all have arrived."""
    with source.stream(_script("common", "node"), "give_volumes", seconds=24 * _LONG_SECONDS) as output:
        _node(target, "take_volumes", send=_chunks(output), seconds=24 * _LONG_SECONDS)


def _node(session: Session, *arguments: str, send: Iterable[Chunk] = (), seconds: float = _LONG_SECONDS) -> str:
    return session.run(_script("common", "node"), *arguments, send=send, seconds=seconds)


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(1 << 20), b"")


def _archive(files: Iterable[tuple[str, int, Chunk]]) -> Iterator[Chunk]:
    """A tar archive whose large files are never read into memory."""

    def entry(path: str, mode: int, content: Chunk) -> tuple[Chunk, ...]:
        header = tarfile.TarInfo(path.lstrip("/"))
        header.mode, header.size = mode, len(content) if isinstance(content, bytes) else content.stat().st_size
        return header.tobuf(), content, bytes(-header.size % tarfile.BLOCKSIZE)

    return chain(chain.from_iterable(entry(*item) for item in files), [bytes(2 * tarfile.BLOCKSIZE)])


@cache
def _script(*names: str) -> str:
    return "".join((Path(__file__).with_name("scripts") / f"{name}.sh").read_text() for name in names)
