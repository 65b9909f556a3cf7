"""A chart's files with its dependencies in place, as Helm will see them. The user's folders are only read."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from moorage.charts.sources.archives import MOST_BYTES, MOST_FILES
from moorage.kube import objects
from moorage.model.errors import InvalidError

CheckLink = Callable[[Path], object]
"""Raises for a link that leads where the chart may not read."""


@dataclass(frozen=True)
class Bundle:
    files: Mapping[str, bytes]

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, content in sorted(self.files.items()):
            digest.update(b"%b\0%d\0%b" % (os.fsencode(name), len(content), content))
        return digest.hexdigest()

    @cached_property
    def metadata(self) -> dict[str, Any]:
        try:
            (found,) = objects.parse(self.files["Chart.yaml"])
        except (ValueError, yaml.YAMLError):
            found = {}
        if not isinstance(found.get("name"), str) or "/" in found["name"] or not found["name"].strip("."):
            raise InvalidError("its Chart.yaml is not valid YAML with a name")
        return found

    @property
    def has_subcharts(self) -> bool:
        return any(name.startswith("charts/") for name in self.files)

    def with_dependencies(self, dependencies: list["Bundle"]) -> "Bundle":
        files = {name: content for name, content in self.files.items() if not name.startswith("charts/")}
        for other in dependencies:
            files |= {f"charts/{other.metadata['name']}/{name}": content for name, content in other.files.items()}
        return Bundle(files)

    def write(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def read_packaged(folder: Path, check_link: CheckLink) -> Bundle:
    """Helm takes every file of an archive. We give it a folder, so a .helmignore that would matter there has to go."""
    whole, rules = read(folder, check_link, ignoring=False), _ignore_rules(folder, check_link)
    negates = re.search(rb"(?m)^\s*!", whole.files.get(".helmignore", b""))
    if not negates and {name for name, _ in _walk(folder, "", rules, check_link)} == whole.files.keys():
        return whole
    return Bundle({name: content for name, content in whole.files.items() if name != ".helmignore"})


def read(folder: Path, check_link: CheckLink, *, ignoring: bool = True) -> Bundle:
    if not (folder / "Chart.yaml").is_file():
        found = sorted(str(path.parent.relative_to(folder)) for path in folder.glob("*/Chart.yaml"))
        hint = f"; there are charts in {', '.join(found[:10])}" if found else ""
        raise InvalidError(f"there is no Chart.yaml at its location and subpath{hint}")
    files: dict[str, bytes] = {}
    size = 0
    for name, path in _walk(folder, "", _ignore_rules(folder, check_link) if ignoring else [], check_link):
        size += path.stat().st_size
        if size > MOST_BYTES or len(files) >= MOST_FILES:
            raise InvalidError(f"it has more than the limit of {MOST_BYTES >> 20} MiB or {MOST_FILES:,} files")
        files[name] = path.read_bytes()
    return Bundle(files)


def _ignore_rules(folder: Path, check_link: CheckLink) -> list[str]:
    """Helm applies the file again. Here it only keeps files that cannot matter from counting as a change."""
    path = folder / ".helmignore"
    if not path.is_file():
        return []
    check_link(path)
    lines = [line.strip() for line in path.read_text(errors="replace").splitlines()]
    rules = [line for line in lines if line and not line.startswith("#")]
    return [] if any(rule.startswith("!") for rule in rules) else rules


def _walk(folder: Path, prefix: str, rules: list[str], check_link: CheckLink) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        if path.name == ".git" or any(_is_ignored(name, rule, path) for rule in rules):
            continue
        if path.is_symlink():
            check_link(path)
            if not path.exists() or folder.resolve().is_relative_to(path.resolve()) or prefix.count("/") > 30:
                raise InvalidError(f"its link {name} leads nowhere, or round in a circle")
        if path.is_dir():
            yield from _walk(path, f"{name}/", rules, check_link)
        elif path.is_file():
            yield name, path


def _is_ignored(name: str, rule: str, path: Path) -> bool:
    patterns = rule.strip("/").split("/")
    parts = name.split("/") if "/" in rule.rstrip("/") else [path.name]
    matches = len(parts) == len(patterns) and all(map(fnmatchcase, parts, patterns))
    return matches and (path.is_dir() or not rule.endswith("/"))
