"""Reads a Heat template, with the files that it names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from moorage.model.errors import MoorageError

TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Hot:
    text: str
    files: Mapping[str, str]
    parameters: Mapping[str, Mapping[str, Any]]
    outputs: frozenset[str]

    def defaults(self) -> dict[str, Any]:
        return {name: schema["default"] for name, schema in self.parameters.items() if "default" in schema}

    def request(self, name: str, values: Mapping[str, object]) -> dict[str, Any]:
        """Heat refuses a parameter that the template does not declare."""
        declared = {key: value for key, value in values.items() if key in self.parameters}
        return {"stack_name": name, "template": self.text, "files": self.files, "parameters": declared}


def read(path: Path, sibling: str | None = None) -> Hot:
    """With `sibling`, the template of that name which goes with this one."""
    path = _find(path.parent, sibling) if sibling else path
    text, document = _load(path)
    files: dict[str, str] = {}
    _collect(document, path.parent, files)
    return Hot(text, files, document.get("parameters") or {}, frozenset(document.get("outputs") or ()))


def _find(folder: Path, name: str) -> Path:
    """An operator copies only the files that they change."""
    return own if (own := folder / name).exists() or not (TEMPLATES / name).exists() else TEMPLATES / name


def _collect(document: object, folder: Path, files: dict[str, str]) -> None:
    """Heat knows a file by the very name that refers to it, so every name is relative to the first template."""
    for key, name in _references(document):
        if name not in files:
            path = _find(folder, name)
            files[name], nested = _load(path) if key == "type" else (_text(path), {})
            _collect(nested, folder, files)


def _references(item: object) -> Iterator[tuple[str, str]]:
    if isinstance(item, list):
        for value in item:
            yield from _references(value)
    elif isinstance(item, dict):
        for key, value in item.items():
            if isinstance(value, str) and (key == "get_file" or (key == "type" and value.endswith(".yaml"))):
                yield key, value
            yield from _references(value)


def _load(path: Path) -> tuple[str, dict[str, Any]]:
    text = _text(path)
    try:
        document = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        raise MoorageError(f"The Heat template {path} is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict) or "heat_template_version" not in document:
        raise MoorageError(f"{path} is not a Heat template: it has no heat_template_version")
    parameters = document.get("parameters") or {}
    if not (isinstance(parameters, dict) and all(isinstance(schema, dict) for schema in parameters.values())):
        raise MoorageError(f"The parameters of {path} must each have a name and a type")
    if not isinstance(document.get("outputs") or {}, dict):
        raise MoorageError(f"The outputs of {path} must each have a name and a value")
    return text, document


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise MoorageError(f"Cannot read {path} for Heat: {error}") from None
