"""The file's keys, and reading it. The JSON Schema for editors is made from these models."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from moorage.charts.documents import reader, schema
from moorage.charts.documents.deckhand import paths
from moorage.charts.documents.problems import Place, Problem
from moorage.cli.output import say
from moorage.model import shaping
from moorage.model.errors import InvalidError


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


_Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | int | float | bool)]
_Port = Annotated[int, Field(ge=1, le=65535)]
_Count = Annotated[int, Field(ge=0)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Port(_Keys):
    host: _Port
    node: _Port
    """A Service's nodePort, or a pod's hostPort."""
    protocol: Literal["TCP", "UDP", "tcp", "udp"] = "TCP"
    address: str = "127.0.0.1"
    """Where the host listens. 0.0.0.0 opens the port to the network."""


class Mount(_Keys):
    host: str
    """A folder or a file. A relative path starts at this file's folder."""
    node: str
    read_only: bool = False


class Taint(_Keys):
    key: str
    value: _Text | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class Group(_Keys):
    name: _Text
    node_count: _Count = 1
    min_node_count: _Count = 0
    max_node_count: _Count | None = None
    role: str = "worker"
    flavor_id: str | None = None
    image_id: str | None = None
    labels: dict[str, _Text] = {}
    """Added to the cluster's."""
    node_labels: dict[str, _Text] = {}
    node_taints: list[Taint] = []


class ClusterFile(_Keys):
    """A cluster, for `moorage up -f`."""

    name: _Text | None = None
    """By default, demo."""
    template: _Text | None = None
    """By default, k8s-1.34. A change upgrades the cluster."""
    master_count: Annotated[int, Field(ge=1)] | None = None
    node_count: _Count | None = None
    """Of the default workers."""
    labels: dict[str, _Text] = {}
    """Magnum's labels, added to the template's."""
    nodegroups: list[Group] = []
    ports: list[Port] = []
    """The host's ports that lead to the nodes. For admins, on the local driver."""
    mounts: list[Mount] = []
    """The host's folders that every node has. For admins, on the local driver."""
    images: list[str] = []
    """Archives, or the names of Docker's or Podman's images, to put on every node."""
    manifest: str | None = None
    """An Armada manifest to apply: a file, a folder or a URL."""

    def all_labels(self) -> dict[str, str]:
        """The API takes ports and mounts as labels."""
        ports = (f"{item.address}:{item.host}:{item.node}/{item.protocol.lower()}" for item in self.ports)
        mounts = (f"{_escaped(item.host)}:{_escaped(item.node)}{':ro' * item.read_only}" for item in self.mounts)
        more = {shaping.PORTS: ",".join(ports), shaping.MOUNTS: ",".join(mounts)}
        return self.labels | {key: text for key, text in more.items() if text}


def read(path: Path) -> ClusterFile:
    """With every path made absolute."""
    problems: list[Problem] = []
    with path.open("rb") as file:
        documents = reader.read(file.read(reader.MOST_BYTES + 1), str(path), problems)
    _raise_any([item for item in problems if item.kind != "warning"])
    if len(documents) != 1 or not isinstance(documents[0], reader.Map):
        raise InvalidError(f"{path} must hold one YAML map, with keys such as name and node_count")
    try:
        spec = ClusterFile.model_validate(_without_blanks(documents[0]))
    except ValidationError as error:
        _raise_any([_problem(documents[0], item) for item in error.errors()])
        raise
    for warning in problems:
        say(f"Warning: {warning}")
    names = [group.name for group in spec.nodegroups]
    for name in {name for name in names if names.count(name) > 1 or name in ("default-master", "default-worker")}:
        raise InvalidError(f"{path}: the node group {name} is given twice, or is one of the default groups")

    def beside(text: str) -> Path:
        return (path.parent / Path(text).expanduser()).resolve()

    for mount in spec.mounts:
        mount.host = str(beside(mount.host))
    # An entry that is not a path is the name of an image.
    is_path = re.compile(r"[./~].*|.*\.(tar|tgz|gz|xz|bz2)").fullmatch
    spec.images = [str(beside(item)) if is_path(item) or beside(item).is_file() else item for item in spec.images]
    spec.manifest = spec.manifest if not spec.manifest or "://" in spec.manifest else str(beside(spec.manifest))
    return spec


def _without_blanks(value: Any) -> Any:
    """A key whose entries are all commented out counts as absent."""
    if isinstance(value, dict):
        return {str(key): _without_blanks(inner) for key, inner in value.items() if inner is not None}
    return [_without_blanks(inner) for inner in value] if isinstance(value, list) else value


def _problem(document: reader.Map, error: Any) -> Problem:
    at, message = error["loc"], error["msg"].removeprefix("Input ").lower()
    if error["type"] == "extra_forbidden":
        known = {key: None for model in _Keys.__subclasses__() for key in model.model_fields if key != at[-1]}
        message = "is not a known key" + schema.suggestion(at[-1], known)
    place: Place = paths.find(document, at, document.place)[1]
    return Problem(place, message, paths.written(at).removeprefix("."))


def _raise_any(problems: list[Problem]) -> None:
    if problems:
        raise InvalidError("\n".join(map(str, problems[:20])))


def _escaped(path: str) -> str:
    return re.sub(r"[%,:\n]|\s$", lambda match: f"%{ord(match[0]):02X}", path)
