"""A manifest with every reference followed and every default filled in. Versions v1 and v2 end here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Labels = Mapping[str, str]


class ReleaseId(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, kw_only=True)
class Source:
    type: str
    location: str = field(repr=False)
    subpath: str
    """For a Helm repository, the chart's name."""
    reference: str | None
    """For git; or a repository's or registry's version."""
    proxy: str | None = field(repr=False)
    uses_ssh_key: bool
    file: str
    """Where its document was read from."""


@dataclass(frozen=True)
class Recipe:
    """What a chart is put together from."""

    name: str
    source: Source
    dependencies: tuple["Recipe", ...] | None
    """If not None, these replace the chart's own charts folder."""


@dataclass(frozen=True, kw_only=True)
class Wait:
    type: str
    labels: Labels
    required: bool
    is_default: bool
    min_ready: int | str = "100%"
    allow_async_updates: bool = False


class Selection(NamedTuple):
    """The objects of a pre or post action."""

    type: str
    labels: Labels
    name: str | None


@dataclass(frozen=True, kw_only=True)
class Chart:
    recipe: Recipe
    release: ReleaseId
    is_v1: bool
    values: Mapping[str, Any] = field(repr=False)
    secrets: frozenset[str] = field(repr=False, default=frozenset())
    """The texts in its values that came from secret documents."""
    timeout: int
    native_wait: bool
    waits: tuple[Wait, ...]
    test: bool
    test_timeout: int
    test_cleanup: bool
    protected: bool
    continue_processing: bool
    delete_timeout: int
    no_hooks: bool
    force: bool
    recreate_pods: bool
    pre_delete: tuple[Selection, ...]
    pre_create: tuple[Selection, ...]
    post_create: tuple[Selection, ...]

    @property
    def name(self) -> str:
        return self.recipe.name


class Group(NamedTuple):
    name: str
    sequenced: bool
    charts: tuple[Chart, ...]


class Manifest(NamedTuple):
    name: str
    release_prefix: str
    groups: tuple[Group, ...]
    bundled: Mapping[str, Mapping[str, bytes]] | None = None
    """By chart, files that came with the manifest, in place of the chart's source."""

    @property
    def charts(self) -> list[Chart]:
        return [chart for group in self.groups for chart in group.charts]


def selector(labels: Labels) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
