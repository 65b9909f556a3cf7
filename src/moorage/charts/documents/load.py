"""From texts to a Manifest, or to every problem that stands in the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter

from moorage.charts import masking
from moorage.charts.documents import document, overrides, resolve, schema
from moorage.charts.documents.deckhand import site
from moorage.charts.documents.document import Document, Text
from moorage.charts.documents.problems import ManifestError, Place, Problem
from moorage.charts.documents.reader import Items, Map
from moorage.charts.manifest import Manifest

Graph = dict[tuple[str, str], list[tuple[str, str]]]
_REFERENCES = {
    "Manifest": ("chart_groups", "ChartGroup"),
    "ChartGroup": ("chart_group", "Chart"),
    "Chart": ("dependencies", "Chart"),
}
_ACTION_TYPES = {"delete": ("job", "cronjob", "pod"), "update": ("daemonset",), "create": ("job",)}
_LONGEST_RELEASE_NAME = 53
_MOST_SUBCHARTS = 200
_MOST_RELEASES = 5000


@dataclass(frozen=True)
class Input:
    documents: Sequence[Text]
    values: Sequence[Text] = ()
    settings: Sequence[str] = ()
    target_manifest: str | None = None
    timeout: int | None = None


def load(given: Input, *, any_manifest: bool = False) -> tuple[Manifest, list[Problem]]:
    """With the warnings. For `any_manifest`, several manifests are no error, and all are checked."""
    problems: list[Problem] = []
    rendered = _rendered(given.documents, problems)
    documents = [item for item in rendered if item.schema in schema.SHAPES]
    changes = [item for item in document.collect(given.values, problems) if item.schema in schema.SHAPES]
    overrides.merge_documents(documents, changes, problems)
    is_whole = _is_whole(problems)
    for setting in given.settings if is_whole else ():
        overrides.apply_setting(documents, setting, problems)
    index: dict[str, dict[str, Document]] = {kind: {} for kind in _REFERENCES}
    for item in documents:
        item.faults += () if item.is_broken else _check(item)
        if (first := index[item.kind].setdefault(item.name, item)) is not item:
            problems.append(item.problem(item.place, "", f"it is ignored, as {first.place} has its name", "warning"))
    names = [text.name for text in given.documents]
    place = Place(", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3))
    chosen = _choose(index["Manifest"], given.target_manifest, place, problems, any_manifest) if is_whole else []
    reached: Graph = {}
    problems += _check_references(chosen, index, reached)
    used = [item for item in documents if not chosen or (item.kind, item.name) in reached]
    fatal = {fault for item in used for fault in item.faults}
    for item in rendered:
        problems += (_masked(fault if fault in fatal else _as_unused(fault), item) for fault in item.faults)
    _raise_errors(problems)
    manifests = [resolve.manifest(item, index, given.timeout) for item in chosen]
    for manifest in manifests:
        problems += _check_releases(manifest, index)
    _raise_errors(problems)
    return manifests[0], list(dict.fromkeys(problems))


def render(texts: Sequence[Text]) -> tuple[list[Document], list[Problem]]:
    """The documents of every schema, with the warnings."""
    problems: list[Problem] = []
    documents = _rendered(texts, problems)
    problems += (_masked(fault, item) for item in documents for fault in item.faults)
    _raise_errors(problems)
    return documents, list(dict.fromkeys(problems))


def _rendered(texts: Sequence[Text], problems: list[Problem]) -> list[Document]:
    documents = document.collect(texts, problems)
    rendered = site.render(documents)
    if _is_whole(problems) or (rendered == documents and not any(item.is_broken for item in rendered)):
        return rendered
    return []


def _is_whole(problems: list[Problem]) -> bool:
    """Otherwise, what is missing may only be in a file that could not be read."""
    return not any(problem.kind == "syntax" for problem in problems)


def _as_unused(fault: Problem) -> Problem:
    if fault.kind == "warning":
        return fault
    return replace(fault, message=f"{fault.message} (the manifest does not use it)", kind="warning")


def _masked(fault: Problem, item: Document) -> Problem:
    return replace(fault, message=masking.masked(fault.message, masking.forms(item.secrets.within(item.data))))


def _raise_errors(problems: list[Problem]) -> None:
    if any(problem.kind != "warning" for problem in problems):
        raise ManifestError(sorted(dict.fromkeys(problems), key=lambda item: (item.place.file, item.place.line or 0)))


def _check(item: Document) -> list[Problem]:
    faults = [item.problem(*fault) for fault in schema.check(item.data, schema.SHAPES[item.schema], item.place, "data")]
    return faults or list(_idle_actions(item))


def _idle_actions(item: Document) -> Iterator[Problem]:
    for stage in ("pre", "post"):
        for verb, actions in item.data.get("upgrade", {}).get(stage, {}).items():
            for action in actions:
                if action["type"] not in _ACTION_TYPES[verb]:
                    message = f"it does nothing for the type {action['type']}; use {', '.join(_ACTION_TYPES[verb])}"
                    yield item.problem(action.place, f"data.upgrade.{stage}.{verb}", message, "warning")


def _choose(
    manifests: dict[str, Document], target: str | None, place: Place, problems: list[Problem], any_manifest: bool
) -> list[Document]:
    names = ", ".join(manifests)
    if not manifests:
        complaint = "there is no document with the schema armada/Manifest/v1 or v2"
    elif target and target not in manifests:
        complaint = f"there is no manifest {target}; there are: {names}"
    elif len(manifests) > 1 and not (target or any_manifest):
        complaint = f"there are several manifests; choose one with --target-manifest (target_manifest): {names}"
    else:
        return [manifests[target]] if target else list(manifests.values())
    problems.append(Problem(place, complaint, kind="reference"))
    return []


def _check_references(chosen: list[Document], index: resolve.Index, reached: Graph) -> Iterator[Problem]:
    """Of the documents that the chosen manifests lead to, which it puts into `reached`."""
    pending = list(chosen)
    while pending:
        item = pending.pop()
        if (item.kind, item.name) in reached:
            continue
        (key, kind), found = _REFERENCES[item.kind], reached.setdefault((item.kind, item.name), [])
        names = item.data.get(key) if isinstance(item.data, Map) else None
        for position, name in enumerate(names if isinstance(names, Items) else ()):
            if isinstance(name, str) and name in index[kind]:
                pending.append(index[kind][name])
                found.append((kind, name))
            elif isinstance(name, str) and isinstance(names, Items):
                message = f"there is no {kind} {name}" + schema.suggestion(name, index[kind])
                yield item.problem(names.places[position], f"data.{key}[{position}]", message, "reference")
    yield from _check_graph(reached, index)


def _check_graph(reached: Graph, index: resolve.Index) -> Iterator[Problem]:
    sizes: dict[tuple[str, str], int] = {}
    try:
        for kind, name in TopologicalSorter(reached).static_order():
            item, own = index[kind][name], int(kind == "Chart")
            sizes[kind, name] = own + sum(sizes[other] for other in reached[kind, name])
            if sizes[kind, name] > (limit := _MOST_SUBCHARTS if own else _MOST_RELEASES):
                message = f"with all that it refers to, it has over {limit} charts"
                yield item.problem(item.place, "", message, "reference")
                return
    except CycleError as error:
        names = [name for _, name in reversed(error.args[1])]
        item = index["Chart"][names[0]]
        message = f"the dependencies go round in a circle: {' -> '.join(names)}"
        yield item.problem(item.data.place_of("dependencies"), "data.dependencies", message, "reference")


def _check_releases(manifest: Manifest, index: resolve.Index) -> Iterator[Problem]:
    for group in manifest.groups:
        owners: dict[object, str] = {}
        for chart in group.charts:
            item = index["Chart"][chart.name]
            name, problem = chart.release.name, partial(item.problem, item.data.place_of("release"), "data.release")
            if len(name) > _LONGEST_RELEASE_NAME:
                yield problem(f"{name} is longer than Helm's {_LONGEST_RELEASE_NAME} characters")
            if chart.release in owners and not group.sequenced:
                yield problem(f"{group.name} would apply {chart.release} twice at once; see {owners[chart.release]}")
            owners[chart.release] = chart.name
