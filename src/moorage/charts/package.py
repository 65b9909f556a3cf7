"""A manifest as it was sent, perhaps with its charts, in a form that is stored and that later releases can read."""

import base64
import binascii
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePosixPath

from moorage.charts.deploy import Options
from moorage.charts.documents import load
from moorage.charts.documents.document import Text
from moorage.charts.manifest import Manifest
from moorage.charts.sources import schema_links
from moorage.charts.sources.archives import MOST_FILES
from moorage.charts.sources.bundle import Bundle
from moorage.model.errors import InvalidError

Charts = Mapping[str, Mapping[str, str]]
"""By a Chart document's name, that chart's files in base64."""


@dataclass(frozen=True)
class Package:
    given: load.Input
    options: Options = field(default_factory=Options)
    charts: Charts = field(default_factory=dict)

    @classmethod
    def of(cls, manifest: str, charts: Charts, settings: Sequence[str] = ()) -> "Package":
        """It raises InvalidError unless it could be applied."""
        text = Text("manifest", manifest.encode(errors="replace"))
        package = cls(load.Input(documents=[text], settings=settings), charts=charts)
        package.manifest()
        return package

    @classmethod
    def unpack(cls, packed: str) -> "Package":
        fields = json.loads(packed)
        documents = [Text(name, base64.b64decode(content)) for name, content in fields["documents"]]
        return cls(load.Input(documents=documents, **fields["input"]), Options(**fields["options"]), fields["charts"])

    def pack(self) -> str:
        documents = [[text.name, base64.b64encode(text.content).decode()] for text in self.given.documents]
        chosen = {name: getattr(self.given, name) for name in ("settings", "target_manifest", "timeout")}
        fields = {"documents": documents, "input": chosen, "options": asdict(self.options), "charts": self.charts}
        return json.dumps(fields)

    def with_settings(self, settings: Sequence[str]) -> "Package":
        return replace(self, given=replace(self.given, settings=[*self.given.settings, *settings]))

    def manifest(self) -> Manifest:
        manifest, _ = load.load(self.given)
        return manifest._replace(bundled={name: _files(name, files) for name, files in self.charts.items()})


def _files(chart: str, encoded: Mapping[str, str]) -> dict[str, bytes]:
    try:
        if len(encoded) > MOST_FILES or "Chart.yaml" not in encoded:
            raise InvalidError(f"it needs a Chart.yaml, and at most {MOST_FILES:,} files")
        for name in encoded:
            path = PurePosixPath(name)
            if path.is_absolute() or ".." in path.parts or str(path) != name or name == "." or "\0" in name:
                raise InvalidError(f"{name!r} is not a plain path inside it")
            if any(str(folder) in encoded for folder in path.parents):
                raise InvalidError(f"{name!r} is inside another file")
        files = {name: base64.b64decode(text, validate=True) for name, text in encoded.items()}
        schema_links.refuse_outside_links(files.items())
        Bundle(files).metadata  # noqa: B018 (it raises for a broken Chart.yaml)
    except (binascii.Error, ValueError):
        raise InvalidError(f"Chart {chart}: its files must be in base64") from None
    except InvalidError as error:
        raise InvalidError(f"Chart {chart}: {error}") from None
    return files
