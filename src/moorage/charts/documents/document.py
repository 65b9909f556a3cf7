"""Picks Armada's documents out of a stream."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from moorage.charts.documents import reader, schema
from moorage.charts.documents.problems import Place, Problem
from moorage.charts.documents.reader import Map


class Text(NamedTuple):
    name: str
    """For messages: a path, or a URL without its password."""
    content: bytes


@dataclass
class Document:
    schema: str
    name: str
    metadata: Map
    data: Any
    place: Place

    @property
    def kind(self) -> str:
        return self.schema.split("/")[1]

    @property
    def is_v1(self) -> bool:
        return self.schema.endswith("/v1")

    def problem(
        self, place: Place, path: str, message: str, kind: Literal["schema", "reference", "warning"] = "schema"
    ) -> Problem:
        return Problem(place, message, path, (self.schema, self.name), kind)


def collect(texts: Iterable[Text], problems: list[Problem]) -> list[Document]:
    documents = []
    for text in texts:
        for found in reader.read(text.content, text.name, problems):
            # Armada's own client sends one document that is a list of them.
            for item in found if isinstance(found, list) else [found]:
                if document := _document(item, text.name, problems):
                    documents.append(document)
    return documents


def _document(item: object, file: str, problems: list[Problem]) -> Document | None:
    if item is None:
        return None
    if not isinstance(item, Map):
        problems.append(Problem(Place(file), "a document must be a map, with schema, metadata and data"))
        return None
    name, metadata = item.get("schema"), item.get("metadata")
    if not isinstance(name, str):
        problems.append(Problem(item.place, "this document has no schema, so it is skipped", kind="warning"))
    elif name.startswith("armada/") and name not in schema.SHAPES:
        complaint = f"{name} is not one of Armada's" + schema.suggestion(name, schema.SHAPES)
        problems.append(Problem(item.place_of("schema"), complaint, "schema"))
    elif name in schema.SHAPES:
        if isinstance(metadata, Map) and isinstance(metadata.get("name"), str):
            return Document(name, metadata["name"], metadata, item.get("data"), item.place_of("data"))
        problems.append(Problem(item.place_of("metadata"), "is required, as text", "metadata.name"))
    return None
