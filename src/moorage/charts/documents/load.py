"""From texts to a Manifest, or to every problem that stands in the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter

from moorage.charts.documents import deckhand, document, overrides, resolve, schema
from moorage.charts.documents.document import Document, Text
from moorage.charts.documents.problems import ManifestError, Place, Problem
from moorage.charts.documents.reader import Items, Map
from moorage.charts.manifest import Manifest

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
    documents = document.collect(given.documents, problems)
    overrides.merge_documents(documents, document.collect(given.values, problems), problems)
    # What is missing may only be in a file that could not be read.
    is_whole = not any(problem.kind == "syntax" for problem in problems)
    for setting in given.settings if is_whole else ():
        overrides.apply_setting(documents, setting, problems)
    index: dict[str, dict[str, Document]] = {kind: {} for kind in _REFERENCES}
    for item in documents:
        problems += _check(item)
        if (first := index[item.kind].setdefault(item.name, item)) is not item:
            problems.append(item.problem(item.place, "", f"it is ignored, as {first.place} has its name", "warning"))
    place = Place(", ".join(text.name for text in given.documents))
    chosen = _choose(index["Manifest"], given.target_manifest, place, problems, any_manifest) if is_whole else []
    if is_whole:
        problems += _check_references(chosen, index)
    _raise_errors(problems)
    manifests = [resolve.manifest(item, index, given.timeout) for item in chosen]
    for manifest in manifests:
        problems += _check_releases(manifest, index)
    _raise_errors(problems)
    return manifests[0], problems


def _raise_errors(problems: list[Problem]) -> None:
    if any(problem.kind != "warning" for problem in problems):
        raise ManifestError(sorted(dict.fromkeys(problems), key=lambda item: (item.place.file, item.place.line or 0)))


def _check(item: Document) -> list[Problem]:
    faults = [item.problem(*fault) for fault in schema.check(item.data, schema.SHAPES[item.schema], item.place, "data")]
    if unrendered := deckhand.check(item, is_valid=not faults):
        return [unrendered] if unrendered.kind != "warning" else [unrendered, *_idle_actions(item)]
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


def _check_references(chosen: list[Document], index: resolve.Index) -> Iterator[Problem]:
    """Of the documents that the chosen manifests lead to."""
    pending = list(chosen)
    reached: dict[tuple[str, str], list[tuple[str, str]]] = {}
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


def _check_graph(reached: dict[tuple[str, str], list[tuple[str, str]]], index: resolve.Index) -> Iterator[Problem]:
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
