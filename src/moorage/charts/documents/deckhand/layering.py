"""Finds each document's parent, and lays the document over it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from moorage.charts.documents.deckhand import metadata, paths
from moorage.charts.documents.deckhand.budget import Budget
from moorage.charts.documents.document import Document, DocumentError
from moorage.charts.documents.reader import Map, entries

POLICY = "deckhand/LayeringPolicy/v1"
SELECTOR = "metadata.layeringDefinition.parentSelector"


class Layers:
    def __init__(self, documents: Sequence[Document], budget: Budget) -> None:
        self._budget = budget
        self.policy = next((item for item in documents if item.schema == POLICY), None)
        order = self.policy.data.get("layerOrder") if self.policy and isinstance(self.policy.data, Map) else None
        self._ranks = {str(layer): rank for rank, layer in enumerate(order if isinstance(order, list) else ())}
        self._labelled: dict[tuple[str, str], list[Document]] = defaultdict(list)
        for item in documents:
            for key, value in _labels(item.metadata.get("labels")):
                self._labelled[key, value].append(item)

    def parent(self, child: Document) -> Document | None:
        """Of those with its schema and all its selector's labels, the one in the nearest layer above."""
        given = metadata.layering(child)
        if self.policy and "layer" in given and self._rank(child) is None:
            message = f"{given['layer']} is not in the layerOrder of {self.policy.place}: {', '.join(self._ranks)}"
            raise DocumentError(given.place_of("layer"), "metadata.layeringDefinition.layer", message)
        if not (matching := self.matching(child)):
            return None
        place, rank = given.place_of("parentSelector"), self._rank(child)
        if self.policy is None:
            raise DocumentError(place, SELECTOR, f"layering needs a document with the schema {POLICY}")
        above = defaultdict(list)
        for item in matching:
            if item.schema == child.schema and rank and (other := self._rank(item)) is not None and other < rank:
                above[other].append(item)
        if not above:
            why = "has another schema" if matching[0].schema != child.schema else "is not in a higher layer"
            raise DocumentError(place, SELECTOR, f"it selects {matching[0].name} ({matching[0].origin}), which {why}")
        if len(nearest := above[max(above)]) > 1:
            names = ", ".join(f"{item.name} ({item.origin})" for item in nearest[:5])
            raise DocumentError(place, SELECTOR, f"it selects several parents in one layer: {names}")
        return nearest[0]

    def matching(self, child: Document) -> list[Document]:
        wanted = _labels(metadata.layering(child).get("parentSelector"))
        fewest = min((self._labelled[label] for label in wanted), key=len, default=[])
        self._budget.spend(len(fewest))
        return [item for item in fewest if item is not child and wanted <= _labels(item.metadata["labels"])]

    def _rank(self, document: Document) -> int | None:
        return self._ranks.get(str(metadata.layering(document).get("layer")))


def lay_over(child: Document, parent: Document, budget: Budget) -> Any:
    """The child's data. Without actions, it takes nothing from its parent."""
    actions = metadata.layering(child).get("actions")
    result = budget.copy(parent.data) if actions else child.data
    for index, action in enumerate(actions or ()):
        path, method, at = metadata.path_in(action), action["method"], f"metadata.layeringDefinition.actions[{index}]"
        path = path[1:] if path[:1] == ("data",) else path
        value, place = paths.find(result if method == "delete" else child.data, path, child.place)
        try:
            if value is None and (path or method != "delete"):
                holder = f"its parent {parent.name} ({parent.origin})" if method == "delete" else "its data"
                raise ValueError(f"{holder} has nothing at {action['path']} to {method}")
            if method != "delete":
                old = paths.find(result, path, place)[0] if method == "merge" else None
                result = paths.put(result, path, _merged(old, budget.copy(value)), place)
            elif path:
                budget.measure(result)
                paths.remove(result, first := _first_equal(result, value) or path)
                if first != path:
                    message = (
                        f"as in Deckhand, this deletes {paths.written(first)}, which has the same value and comes first"
                    )
                    child.faults.append(child.problem(action.place, at, message, "warning"))
            else:
                result = Map(child.place)
        except ValueError as error:
            raise DocumentError(action.place, at, str(error)) from None
    return result


def _first_equal(holder: Any, value: Any) -> paths.Path:
    for key, inner in entries(holder):
        if inner == value:
            return (key,)
        if deeper := _first_equal(inner, value):
            return (key, *deeper)
    return ()


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, Map) and isinstance(new, Map)):
        return new
    for key, value in new.items():
        old.put(key, _merged(old.get(key), value), new.place_of(key))
    return old


def _labels(given: object) -> set[tuple[str, str]]:
    return {(key, str(value)) for key, value in given.items()} if isinstance(given, dict) else set()
