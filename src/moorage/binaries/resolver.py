"""Finds programs: in the user's folder, else in the cache, else by fetching them once, from their makers or a package.

A bundle is built in a scratch folder and renamed into place, so the cache never holds half of one.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from moorage.binaries import catalog, conda, debian, makers
from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.util.files import locked
from moorage.util.retry import Backoff

# What is happening, bytes done, bytes in all. An exception from it abandons the download.
Progress = Callable[[str, int, int], None]
_REST_SECONDS = 600
_SYSTEM_FOLDERS = ("usr/bin", "usr/sbin", "bin", "sbin")


@dataclass(frozen=True)
class Program:
    path: Path
    bundle_folder: Path | None = None
    """Where its libraries were unpacked, if it came from the cache."""

    @property
    def library_folders(self) -> list[Path]:
        """The folders that belong in its LD_LIBRARY_PATH."""
        if self.bundle_folder is None:
            return []
        patterns = ("usr/lib/*-linux-gnu", "lib/*-linux-gnu")
        return [folder for pattern in patterns for folder in self.bundle_folder.glob(pattern)]


@dataclass(frozen=True)
class Binaries:
    cache: Path
    programs_dir: Path | None = None
    conda_channel: str = "conda-forge"
    offline: bool = False
    portable: bool = False
    """Whether the programs are to be copied to other machines."""
    from_makers: bool = False
    """Whether to ask their makers before conda-forge and apt."""
    mirror: str | None = None
    _unreachable: dict[str, tuple[float, str]] = field(default_factory=dict, compare=False, repr=False)
    """By a download's address, when it failed and why."""

    @classmethod
    def from_settings(cls, settings: Settings) -> "Binaries":
        sources = {"from_makers": settings.programs_from == "makers", "mirror": settings.programs_mirror}
        return cls(settings.cache, settings.programs_dir, settings.conda_channel, settings.offline, **sources)  # type: ignore[arg-type]

    def folders(self) -> list[Path]:
        """Every program that is found or fetched, but for the host's own, is below one of these."""
        for name in ("programs", "makers"):
            with suppress(OSError):  # The cache may be read-only.
                (self.cache / name).mkdir(parents=True, exist_ok=True)
        return [self.cache / "programs", self.cache / "makers", *filter(None, [self.programs_dir])]

    def find(self, name: str, kubernetes: str) -> Program | None:
        """The program, if it can be had without a download.

        A built-in version keeps to the packages that it has once run on. Any other needs a current etcd and containerd.
        """
        order = (self._packaged, self._made) if catalog.is_built_in(kubernetes) else (self._made, self._packaged)
        return next(filter(None, (look(name, kubernetes) for look in (self._own, *order))), None)

    def _own(self, name: str, kubernetes: str) -> Program | None:
        minors = [minor for minor, release in catalog.KUBERNETES_VERSIONS.items() if release == kubernetes]
        names = (*(f"k8s-{version}" for version in (kubernetes, *minors)), "")
        folders = [self.programs_dir / name for name in names] if self.programs_dir else []
        return next((Program(folder / name) for folder in folders if _is_program(folder / name)), None)

    def _made(self, name: str, kubernetes: str) -> Program | None:
        download = self._download(name, kubernetes)
        path = download and makers.folder_of(download, self.cache) / name
        return Program(path) if path and _is_program(path) else None

    def _download(self, name: str, kubernetes: str) -> makers.Download | None:
        if self.portable or not (self.from_makers and makers.publishes(name)):
            return None
        return makers.download_of(name, f"v{catalog.release_of(kubernetes)}", makers.own_architecture())

    def _packaged(self, name: str, kubernetes: str) -> Program | None:
        bundle = catalog.bundles(kubernetes, portable=self.portable)[name]
        folder = self._folder(bundle)
        if path := _find_in_bundle(bundle, folder, name):
            return Program(path, folder)
        # The host's own copy comes last: next to Docker it is often of an untested version.
        if isinstance(bundle, catalog.DebianBundle) and not self._can_fetch(bundle):
            search = os.pathsep.join([*os.get_exec_path(), *(f"/{item}" for item in _SYSTEM_FOLDERS)])
            if on_host := shutil.which(name, path=search):
                return Program(Path(on_host))
        return None

    def obstacle(self, name: str, kubernetes: str) -> str | None:
        """Why the program can be neither found nor fetched."""
        bundle = catalog.bundles(kubernetes, portable=self.portable)[name]
        if (
            self._can_fetch(bundle)
            or (self._download(name, kubernetes) and not self.offline)
            or self.find(name, kubernetes)
        ):
            return None
        if isinstance(bundle, catalog.CondaBundle) and not self.offline:
            return f"conda-forge has no {bundle.name} for {makers.own_architecture()}; set programs_from to makers"
        cause = "downloads are off (the setting offline)" if self.offline else "this host has no apt-get"
        place = self.programs_dir or "a folder named by the setting programs_dir"
        is_debian = isinstance(bundle, catalog.DebianBundle)
        install = f"install your distribution's {bundle.name} package, or " if is_debian else ""
        return f"The program {name} is missing and {cause}: {install}put it in {place}"

    def fetch(self, names: Iterable[str], kubernetes: str, progress: Progress) -> dict[str, Program]:
        programs = {}
        for name in names:
            if obstacle := self.obstacle(name, kubernetes):
                raise MoorageError(obstacle)
            bundle = catalog.bundles(kubernetes, portable=self.portable)[name]
            is_settled = self.find(name, kubernetes) if catalog.is_built_in(kubernetes) else self._own(name, kubernetes)
            refusal = None if is_settled else self._fetch_from_makers(name, kubernetes, progress)
            if not self.find(name, kubernetes):
                try:
                    if not self._can_fetch(bundle):
                        raise MoorageError("No package has it either")
                    self.fetch_bundle(bundle, progress)
                except MoorageError as error:
                    raise MoorageError(". ".join(filter(None, (refusal, str(error))))) from None
            if (program := self.find(name, kubernetes)) is None:
                raise MoorageError(f"The package {bundle.name} does not hold the program {name}")
            programs[name] = program
        return programs

    def _fetch_from_makers(self, name: str, kubernetes: str, progress: Progress) -> str | None:
        """Returns why the makers could not be reached, or else None."""
        if self.offline or not (download := self._download(name, kubernetes)):
            return None
        failed_at, cause = self._unreachable.get(download.address, (0, ""))
        if cause and time.monotonic() < failed_at + _REST_SECONDS and self.find(name, kubernetes):
            return cause
        try:
            makers.fetch(name, download, self.cache, self.mirror, partial(progress, f"Downloading {name}"))
        except makers.UnreachableError as error:
            self._unreachable[download.address] = time.monotonic(), str(error)
            return str(error)
        return None

    def fetch_bundle(self, bundle: catalog.Bundle, progress: Progress) -> Path:
        folder = self._folder(bundle)
        scratch = self.cache / "unfinished"

        def report(done: int, total: int) -> None:
            progress(f"Downloading {bundle.name}", done, total)

        def await_turn(seconds: float) -> None:
            progress("Waiting for another download into the same cache", 0, 0)
            time.sleep(seconds)

        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with ExitStack() as held:
                lock = partial(locked, self.cache / "download.lock", wait=False)
                Backoff(longest=0.2).call(lambda: held.enter_context(lock()), on=BlockingIOError, sleep=await_turn)
                names = [program.rpartition("/")[2] for program in bundle.programs]
                if all(_find_in_bundle(bundle, folder, name) for name in names):
                    return folder
                shutil.rmtree(scratch, ignore_errors=True)
                (scratch / "bundle").mkdir(parents=True)
                try:
                    if isinstance(bundle, catalog.CondaBundle):
                        conda.fetch(bundle, self.conda_channel, scratch, folder, report)
                    else:
                        debian.fetch(bundle, self.cache / "apt", scratch, report)
                    shutil.rmtree(folder, ignore_errors=True)
                    (scratch / "bundle").rename(folder)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
        except OSError as error:
            raise MoorageError(f"Could not store {bundle.name} in {self.cache}: {error}") from error
        return folder

    def _can_fetch(self, bundle: catalog.Bundle) -> bool:
        # conda-forge lacks several of the programs for Arm.
        is_there = (
            makers.own_architecture() == "amd64" if isinstance(bundle, catalog.CondaBundle) else debian.available()
        )
        return is_there and not self.offline

    def _folder(self, bundle: catalog.Bundle) -> Path:
        return self.cache / "programs" / bundle.name


def _find_in_bundle(bundle: catalog.Bundle, folder: Path, name: str) -> Path | None:
    if isinstance(bundle, catalog.CondaBundle):
        candidates = [folder / program for program in bundle.programs if program.endswith(f"/{name}")]
    else:
        # An absolute link, such as Debian's sbin/ip, leads out of the bundle.
        candidates = [path for item in _SYSTEM_FOLDERS if not (path := folder / item / name).is_symlink()]
    return next(filter(_is_program, candidates), None)


def _is_program(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()
