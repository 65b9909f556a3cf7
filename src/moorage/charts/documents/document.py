"""Picks the documents, which have a schema and a name, out of a stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from moorage.charts.documents import reader, schema
from moorage.charts.documents.problems import Place, Problem, kind_of
from moorage.charts.documents.reader import Map
from moorage.charts.masking import Secrets

_SECRET_KINDS = ("Passphrase", "PrivateKey", "CertificateKey", "CertificateAuthorityKey")


class Text(NamedTuple):
    name: str
    """For messages: a path, or a URL without its password."""
    content: bytes


class DocumentError(Exception):
    """Its arguments are the place, the path and the message."""


@dataclass(eq=False)
class Document:
    schema: str
    name: str
    metadata: Map
    data: Any
    place: Place
    whole: Map
    """As it was read."""
    faults: list[Problem] = field(default_factory=list)
    """From rendering it, or those that it draws on."""
    secrets: Secrets = field(default_factory=Secrets)
    """Those of its whole site."""

    @property
    def kind(self) -> str:
        return kind_of(self.schema)

    @property
    def key(self) -> tuple[str, str]:
        return self.schema, self.name

    @property
    def origin(self) -> Place:
        return self.metadata.place_of("name")

    @property
    def is_broken(self) -> bool:
        return any(fault.kind != "warning" for fault in self.faults)

    @property
    def is_secret(self) -> bool:
        return self.metadata.get("storagePolicy") == "encrypted" or self.kind in _SECRET_KINDS

    @property
    def is_v1(self) -> bool:
        return self.schema.endswith("/v1")

    def problem(
        self, place: Place, path: str, message: str, kind: Literal["schema", "reference", "warning"] = "schema"
    ) -> Problem:
        return Problem(place, message, path, self.key, kind)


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
    elif isinstance(metadata, Map) and isinstance(metadata.get("name"), str):
        return Document(name, metadata["name"], metadata, item.get("data"), item.place_of("data"), item)
    elif name in schema.SHAPES:
        problems.append(Problem(item.place_of("metadata"), "is required, as text", "metadata.name"))
    return None
