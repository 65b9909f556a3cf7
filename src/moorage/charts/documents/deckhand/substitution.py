"""Copies a value from one document into another."""

from typing import Any

from moorage.charts.documents.deckhand import metadata, paths
from moorage.charts.documents.deckhand.budget import Budget
from moorage.charts.documents.document import Document, DocumentError
from moorage.charts.documents.problems import Place
from moorage.charts.documents.reader import Items, Map, entries


def substitute(document: Document, rule: Map, at: str, source: Document, budget: Budget) -> None:
    """`at` is the rule's path, for messages. It changes the document's data in place.

    Without `deepcopy`, only the top of the value is copied, so a later substitution deep inside it changes the
    source too. Deckhand documents that, and Airship's own sites depend on it.
    """
    value, place = _taken(document, rule["src"], f"{at}.src", source, budget)
    if source.is_secret:
        document.secrets.add(value)
    for destination in metadata.maps(rule["dest"]):
        path = metadata.path_in(destination)
        old, old_place = paths.find(document.data, path, document.place)
        budget.measure(value)
        budget.spend(sum(key if isinstance(key, int) else 1 for key in path))
        try:
            if destination.get("pattern"):
                if "\\" in str(value):
                    message = "the value has a backslash, which is kept as it is; Deckhand would take it as an escape"
                    document.faults.append(document.problem(destination.place, f"{at}.dest", message, "warning"))
                document.secrets.add_embedded(value)
                budget.measure(old)
                new, new_place = _Filler(destination, str(value), place, budget).filled(old, old_place)
            elif rule["src"].get("deepcopy"):
                new, new_place = budget.copy(value), place
            else:
                new, new_place = value.copy() if isinstance(value, Map | Items) else value, place
            if not path and new is not old and isinstance(old, Map) and isinstance(new, Map):
                old.update(new)
                old.places.update(new.places)
            else:
                document.data = paths.put(document.data, path, new, new_place)
        except ValueError as error:
            raise DocumentError(destination.place, f"{at}.dest", f"{destination['path']}: {error}") from None


def _taken(document: Document, wanted: Map, at: str, source: Document, budget: Budget) -> tuple[Any, Place]:
    # A passphrase or a certificate is taken whole, whatever the path.
    value, place = paths.find(
        source.data, metadata.path_in(wanted) if isinstance(source.data, Map) else (), source.place
    )
    if value is None:
        message = f"{source.name} ({source.origin}) has nothing at {wanted['path']}"
        raise DocumentError(wanted.place_of("path"), f"{at}.path", message)
    budget.measure(value)
    if pattern := wanted.get("pattern"):
        if not isinstance(value, str):
            raise DocumentError(wanted.place_of("pattern"), f"{at}.pattern", f"it needs text, and {place} has none")
        if not (found := budget.matches(pattern, value)):
            message = f"it does not match {place}, so the whole value is taken"
            document.faults.append(document.problem(wanted.place_of("pattern"), f"{at}.pattern", message, "warning"))
        elif 0 <= (group := wanted.get("match_group", 0)) <= len(found[0].groups()):
            value = found[0][group]
        else:
            raise DocumentError(wanted.place_of("match_group"), f"{at}.match_group", "the pattern has no such group")
    return value, place


class _Filler:
    """Puts a text in place of each match of a destination's pattern."""

    def __init__(self, destination: Map, text: str, source: Place, budget: Budget) -> None:
        self._pattern, self._recurse = destination["pattern"], destination.get("recurse")
        self._text, self._source, self._budget = text, source, budget

    def filled(self, old: Any, place: Place) -> tuple[Any, Place]:
        if isinstance(old, str):
            return self._in_text(old, place)
        if not self._recurse:
            raise ValueError("a pattern needs text there" + "; add recurse" * isinstance(old, dict | list))
        self._inside(old, self._recurse["depth"])
        return Map(place) if old is None else old, place

    def _inside(self, value: Any, depth: int) -> None:
        for key, inner in entries(value) if depth else ():
            # Deckhand looks for the pattern's own text here, and sites are written for that.
            if isinstance(inner, str) and self._pattern in inner:
                paths.put(value, (key,), *self._in_text(*paths.find(value, (key,), self._source)))
            else:
                self._inside(inner, depth - 1)

    def _in_text(self, old: str, place: Place) -> tuple[str, Place]:
        found = self._budget.matches(self._pattern, old)
        self._budget.spend(0, len(old) + len(found) * len(self._text))
        starts, ends = [match.start() for match in found], [match.end() for match in found]
        between = (old[end:start] for end, start in zip([0, *ends], [*starts, None], strict=True))
        return self._text.join(between), place._replace(parts=(*place.parts[-9:], self._source)) if found else place
