"""Field types for settings."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator
from pydantic_settings import NoDecode

Item = TypeVar("Item")


def _full(path: Path) -> Path:
    return path.expanduser().resolve()


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


FullPath = Annotated[Path, AfterValidator(_full)]
"""In moorage.toml, a relative one is beside that file."""
CommaList = Annotated[list[Item], NoDecode, BeforeValidator(_split)]
