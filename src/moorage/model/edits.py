"""What a request has changed in a spec, so that a rollback or a cancel can take exactly that back."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec

from moorage.model import shaping
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.federation import Federation

Spec = TypeVar("Spec", Cluster, Federation)
Record = TypeVar("Record", Cluster, Federation, NodeGroup)
_SIZE = ("node_count", "min_node_count", "max_node_count")
_FIELDS = {
    Cluster: ("name", "labels", "user_id"),
    Federation: ("name", "properties", "member_ids"),
    NodeGroup: (*_SIZE, "labels", "node_labels", "node_taints", "nodes_to_remove"),
}


class Edit(NamedTuple):
    """This is a stored format. The values are plain JSON."""

    group: str | None
    """A node group's UUID, or None for the cluster or federation itself."""
    field: str
    old: Any
    new: Any


def between(before: Spec, after: Spec, resized: Collection[str] = ()) -> list[Edit]:
    """The count of a `resized` group is listed even if it stays, so that it outlasts an earlier request's cancel."""
    edits = list(_of_record(None, before, after))
    if isinstance(before, Cluster) and isinstance(after, Cluster):
        for group in before.nodegroups:
            edits += _of_record(group.uuid, group, after.group(group.uuid))
    return [edit for edit in edits if edit.old != edit.new or (edit.field == "node_count" and edit.group in resized)]


def reverted(spec: Spec, edits: Sequence[Edit]) -> Spec:
    """A value, key or item that a later request has changed again stays as it is."""
    spec = _reverted_record(spec, None, edits)
    if not isinstance(spec, Cluster):
        return spec
    groups: dict[str, Any] = {"nodegroups": tuple(_reverted_record(item, item.uuid, edits) for item in spec.nodegroups)}
    return replace(spec, **groups)


def rebase(withdrawn: Sequence[Edit], later: Sequence[Edit]) -> tuple[list[Edit], list[Edit]]:
    """What is left to revert after a `later` request, and that request's edits had the withdrawn one never come."""
    left, rebased = {edit[:2]: edit for edit in withdrawn}, []
    for edit in later:
        if (earlier := left.get(edit[:2])) and isinstance(edit.old, dict | list):
            edit = edit._replace(old=_revert(edit.old, earlier), new=_revert(edit.new, earlier))
        elif earlier:
            edit = edit._replace(old=left.pop(edit[:2]).old)
        rebased.append(edit)
    return list(left.values()), rebased


def held_back(cluster: Cluster, queued: Sequence[Edit], *, is_rollout: bool = False) -> Cluster:
    """The cluster as the running operation must see it, while requests with those edits wait behind it.

    They may still be cancelled, so they neither add a machine nor remove a healthy one. They can call off what the
    running operation has left to do: a resize to 100 that is stuck at 5 ends once someone asks for 3. A rollout keeps
    its own count, since it tells its current batch by the machines beyond that.
    """
    shapes = [
        edit._replace(old=_shaping(edit.old), new=_shaping(edit.new)) for edit in queued if edit.field == "labels"
    ]
    cluster = reverted(cluster, shapes[::-1]) if shapes else cluster
    for group in cluster.nodegroups:
        edits = [edit for edit in queued if edit.group == group.uuid]
        if not edits:
            continue
        count = next((edit.old for edit in edits if edit.field == "node_count"), group.node_count)
        healthy = {node.name for node in group.nodes if node.state not in ("joining", "unhealthy")}
        named = {name for edit in edits if edit.field == "nodes_to_remove" for name in {*edit.new} - {*edit.old}}
        names = tuple(name for name in group.nodes_to_remove if name not in named & healthy)
        if not is_rollout:
            staying = sum(node.name not in names for node in group.nodes)
            count = min(max(group.node_count, min(count, len(healthy))), max(count, staying))
        cluster = cluster.with_group(replace(group, node_count=count, nodes_to_remove=names))
    return cluster


def _shaping(labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key in shaping.LABELS}


def _of_record(group: str | None, before: Record, after: Record) -> Iterator[Edit]:
    return (Edit(group, name, _plain(before, name), _plain(after, name)) for name in _FIELDS[type(before)])


def _reverted_record(record: Record, group: str | None, edits: Sequence[Edit]) -> Record:
    for edit in (edit for edit in edits if edit.group == group):
        value = _revert(_plain(record, edit.field), edit)
        record = replace(record, **{edit.field: msgspec.convert(value, get_type_hints(type(record))[edit.field])})
    return record


def _revert(value: Any, edit: Edit) -> Any:
    old, new = edit.old, edit.new
    if isinstance(value, dict):
        ours = {key for key in {*old, *new} if old.get(key) != new.get(key) == value.get(key)}
        return {key: item for key, item in value.items() if key not in ours} | {key: old[key] for key in ours & {*old}}
    if isinstance(value, list) and value != new:
        kept = [item for item in value if item in old or item not in new]
        return kept + [item for item in old if item not in new and item not in kept]
    return old if value == new else value


def _plain(record: object, name: str) -> Any:
    return msgspec.json.decode(msgspec.json.encode(getattr(record, name)))
