"""Renders a site's documents, each after those that it draws on.

A fault stays with its document and passes to those that draw on it, so the caller can tell whether it matters.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from graphlib import CycleError, TopologicalSorter

from moorage.charts.documents import schema
from moorage.charts.documents.deckhand import layering, metadata, paths, substitution
from moorage.charts.documents.deckhand.budget import Budget, OverBudgetError
from moorage.charts.documents.document import Document, DocumentError
from moorage.charts.documents.problems import ManifestError
from moorage.charts.documents.reader import Map

_MOST_PASSED_ON = 5


def render(documents: Sequence[Document]) -> list[Document]:
    """Changes the documents, and returns those that are neither abstract nor replaced."""
    if not any(map(_asks_for_rendering, documents)):
        return list(documents)
    site = _Site(documents)
    try:
        return list(documents) if site.is_rendered() else site.render()
    except OverBudgetError as error:
        raise ManifestError([site.current.problem(site.current.origin, "", str(error))]) from None


def _asks_for_rendering(item: Document) -> bool:
    given = metadata.layering(item)
    return any(
        (given.get("parentSelector"), given.get("abstract"), *map(item.metadata.get, ("substitutions", "replacement")))
    )


class _Site:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents, self._budget, self.current = documents, Budget(), documents[0]
        self._layers = layering.Layers(documents, self._budget)
        self._parents: dict[Document, Document] = {}
        self._replacements: dict[Document, Document] = {}
        self._sources: dict[tuple[str, str], Document] = {}

    def is_rendered(self) -> bool:
        """Deckhand's output keeps its metadata, but has lost the abstract and the replaced parents.

        If no parent was lost, rendering again changes nothing, so either answer will do.
        """
        documents, names = self._documents, {item.key for item in self._documents}
        replacements = [item.key for item in documents if metadata.is_replacement(item)]
        replaced = {item.key for item in documents if not metadata.is_replacement(item)}.intersection(replacements)
        rules = [(item, rule) for item in documents for rule in metadata.substitutions(item)]
        if replaced or any(map(metadata.is_abstract, documents)) or not all(_is_made(*pair) for pair in rules):
            return False
        children = [item for item in documents if metadata.layering(item).get("parentSelector")]
        if self._layers.policy:
            orphans = [item for item in children if not self._layers.matching(item)]
            is_rendered = bool(orphans or replacements) or all("status" in item.whole for item in documents)
        else:
            orphans = children
            is_rendered = bool(children or replacements) or any(_source_key(rule) not in names for _, rule in rules)
        for item in orphans[:1] if is_rendered else ():
            message = "its parent is not here, so the documents are taken as already rendered by Deckhand"
            item.faults.append(
                item.problem(metadata.layering(item).place, "metadata.layeringDefinition", message, "warning")
            )
        return is_rendered

    def render(self) -> list[Document]:
        for item in self._documents:
            item.faults += metadata.faults(item)
            item.secrets = self._documents[0].secrets
            with self._working_on(item):
                if not item.is_broken:
                    self._find_parent(item)
        kept = [item for item in self._documents if item not in self._replacements and not metadata.is_abstract(item)]
        for item in kept:
            first = self._sources.setdefault(item.key, item)
            if metadata.layering(first).get("layer") != metadata.layering(item).get("layer"):
                message = f"{first.origin} has this name too; to take its place, select it and add replacement: true"
                first.faults.append(item.problem(item.origin, "metadata.name", message))
        for item in self._in_order():
            with self._working_on(item):
                self._render(item)
        for self.current in kept:
            self._budget.measure(self.current.data)
        return kept

    @contextmanager
    def _working_on(self, item: Document) -> Iterator[None]:
        self.current = item
        try:
            yield
        except DocumentError as error:
            item.faults.append(item.problem(*error.args))

    def _find_parent(self, item: Document) -> None:
        given, parent = metadata.layering(item), self._layers.parent(item)
        if metadata.is_replacement(item):
            place = item.metadata.place_of("replacement")
            if parent is None or parent.name != item.name:
                raise DocumentError(place, "metadata.replacement", "it needs a parent of the same name to replace")
            if metadata.is_replacement(parent):
                raise DocumentError(place, "metadata.replacement", f"{parent.origin} is itself a replacement")
            if (other := self._replacements.setdefault(parent, item)) is not item:
                other.faults.append(
                    item.problem(place, "metadata.replacement", f"{other.origin} replaces its parent too")
                )
        if parent:
            self._parents[item] = parent
        elif given.get("parentSelector"):
            message = "no document has these labels, so nothing is inherited"
            item.faults.append(item.problem(given.place_of("parentSelector"), layering.SELECTOR, message, "warning"))

    def _parent(self, item: Document) -> Document | None:
        """The other children of a replaced document inherit from its replacement."""
        parent = self._parents.get(item)
        return parent if parent is None or metadata.is_replacement(item) else self._replacements.get(parent, parent)

    def _needs(self, item: Document) -> list[Document]:
        sources = (self._sources.get(_source_key(rule)) for rule in metadata.substitutions(item))
        return [other for other in (self._parent(item), *sources) if other]

    def _in_order(self) -> list[Document]:
        """Each as late as it can be. It is Deckhand's order, which shows where a substitution changes its source."""
        backwards: TopologicalSorter[Document] = TopologicalSorter(dict.fromkeys(self._documents, ()))
        for item in self._documents:
            for needed in dict.fromkeys(self._needs(item)):
                backwards.add(needed, item)
        try:
            return list(backwards.static_order())[::-1]
        except CycleError as error:
            circle = error.args[1]
            names = " -> ".join(f"{item.name} ({item.origin})" for item in circle[:20])
            problem = circle[0].problem(circle[0].origin, "metadata", f"these draw on each other in a circle: {names}")
            raise ManifestError([problem]) from None

    def _render(self, item: Document) -> None:
        inherited = {fault: None for other in self._needs(item) for fault in other.faults if fault.kind != "warning"}
        item.faults += list(inherited)[:_MOST_PASSED_ON]
        if item.is_broken:
            return
        if parent := self._parent(item):
            item.data = layering.lay_over(item, parent, self._budget)
        for index, rule in enumerate(metadata.substitutions(item)):
            at = f"metadata.substitutions[{index}]"
            with self._working_on(item):
                substitution.substitute(item, rule, at, self._source(rule, at), self._budget)

    def _source(self, rule: Map, at: str) -> Document:
        kind, name = key = _source_key(rule)
        if key in self._sources:
            return self._sources[key]
        self._budget.spend(10 * len(self._documents))
        same = {item.name: item for item in self._documents if item.schema == kind}
        if name in same:
            why = f"{name} ({same[name].origin}) is abstract, so it cannot be a source"
        elif any(
            item.schema.startswith("pegleg/PeglegManaged") and item.name.endswith(name) for item in self._documents
        ):
            why = f"{name} is wrapped by Pegleg; decrypt it first, with: pegleg site secrets decrypt"
        else:
            why = f"there is no {kind} {name}" + schema.suggestion(name, same)
        raise DocumentError(rule["src"].place_of("name"), f"{at}.src", why)


def _source_key(rule: Map) -> tuple[str, str]:
    source = rule["src"] if isinstance(rule.get("src"), dict) else {}
    return str(source.get("schema")), str(source.get("name"))


def _is_made(item: Document, rule: Map) -> bool:
    for destination in metadata.maps(rule.get("dest")):
        value = None
        with suppress(ValueError):
            value, _ = paths.find(item.data, metadata.path_in(destination), item.place)
        # A pattern is a regular expression, and nearly always a plain placeholder.
        placeholder = str(destination.get("pattern", "")).strip("^$()")
        if value is None or (placeholder and isinstance(value, str) and placeholder in value):
            return False
        if placeholder and destination.get("recurse") == {"depth": -1} and placeholder in str(value):
            return False
    return True
