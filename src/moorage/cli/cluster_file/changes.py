"""Compares a cluster with its file, and lists the calls that would make them agree."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from moorage.cli import images
from moorage.cli.cluster_file.spec import ClusterFile, Group
from moorage.cli.progress import Progress
from moorage.client import Client, Cluster, NodeGroup, OperationFailedError
from moorage.model import labels as inheritance
from moorage.model import shaping
from moorage.model.errors import InvalidError
from moorage.util.files import write_private


class Change(NamedTuple):
    words: str
    make: Callable[[], object]
    losses: tuple[str, ...] = ()
    """The data that goes with it."""


class Comparison:
    def __init__(self, client: Client, cluster: Cluster, spec: ClusterFile, progress: Progress) -> None:
        self._client, self._cluster, self._spec, self._progress = client, cluster, spec, progress
        self._groups = {
            item.name: client.nodegroups.get(cluster.uuid, item.uuid) for item in client.nodegroups.list(cluster.uuid)
        }
        self._template = client.templates.get(spec.template or cluster.cluster_template_id)
        self._labels = {**self._template.labels, **spec.all_labels()}

    def changes(self) -> Iterator[Change]:
        """Raises InvalidError for a difference that no call can make up."""
        uuid, labels = self._cluster.uuid, self._cluster.labels
        if self._template.uuid != self._cluster.cluster_template_id:
            old = self._client.templates.get(self._cluster.cluster_template_id)
            labels = inheritance.patched(labels, inheritance.following(old.labels, self._template.labels, labels))
            yield self._change(
                f"Upgrade to the template {self._template.name}",
                self._client.clusters.upgrade,
                uuid,
                self._template.uuid,
            )
        if differences := _differences(labels, self._labels):
            replaces = "; the nodes that this shapes are replaced" * bool(differences.keys() & shaping.LABELS)
            yield Change(f"Change the labels: {', '.join(differences.values())}{replaces}", self._relabel)
        yield from self._resizing(self._groups["default-master"], self._spec.master_count)
        yield from self._resizing(self._groups["default-worker"], self._spec.node_count)
        for group in self._spec.nodegroups:
            yield from self._of_group(group)
        for name in sorted(self._groups.keys() - {group.name for group in self._spec.nodegroups}):
            if not self._groups[name].is_default:
                change = self._change(f"Delete the node group {name}", self._client.nodegroups.delete, uuid, name)
                yield change._replace(losses=(f"All the data on the nodes of {name} would be lost",))

    def _relabel(self) -> None:
        clusters = self._client.clusters
        try:
            clusters.update(self._cluster.uuid, labels=self._labels, rollback=True, on_progress=self._progress.follow)
        except OperationFailedError:
            with suppress(OperationFailedError):
                clusters.wait(self._cluster.uuid, on_progress=self._progress.follow)
            raise

    def _resizing(self, group: NodeGroup, count: int | None) -> Iterator[Change]:
        if count is not None and count != group.node_count:
            uuid, clusters = self._cluster.uuid, self._client.clusters
            change = self._change(
                f"Resize {group.name} from {group.node_count} to {count}",
                clusters.resize,
                uuid,
                count,
                nodegroup=group.name,
            )
            shrinks = group.min_node_count <= count < group.node_count
            yield change._replace(
                losses=tuple(clusters.plan_resize(uuid, count, nodegroup=group.name).warnings if shrinks else ())
            )

    def _of_group(self, wanted: Group) -> Iterator[Change]:
        groups, uuid = self._client.nodegroups, self._cluster.uuid
        fields = wanted.model_dump(exclude_none=True, exclude={"name"})
        # Ports and mounts are read only from the cluster's labels, so a group does not get them.
        ignored = (shaping.PORTS, shaping.MOUNTS)
        fields["labels"] = {key: text for key, text in self._labels.items() if key not in ignored} | wanted.labels
        if (actual := self._groups.get(wanted.name)) is None:
            yield self._change(
                f"Add the node group {wanted.name}, of {wanted.node_count}", groups.create, uuid, wanted.name, **fields
            )
            return
        for name in ("role", "flavor_id", "image_id"):
            if fields.get(name, getattr(actual, name)) != getattr(actual, name):
                raise InvalidError(
                    f"The {name} of the node group {wanted.name} cannot change; give the group a new name"
                )
        now: dict[str, Any] = {**actual.raw, "max_node_count": actual.max_node_count or 0}
        now["node_taints"] = [{key: text for key, text in item.items() if text} for item in actual.node_taints]
        names = ("min_node_count", "max_node_count", "labels", "node_labels", "node_taints")
        if changed := {name: fields.get(name, 0) for name in names if fields.get(name, 0) != now[name]}:
            yield self._change(
                f"Change the {', '.join(changed)} of {wanted.name}", groups.update, uuid, wanted.name, **changed
            )
        yield from self._resizing(actual, wanted.node_count)

    def _change(self, words: str, call: Callable[..., object], *arguments: object, **options: object) -> Change:
        return Change(words, partial(call, *arguments, on_progress=self._progress.follow, **options))


def of_images(
    client: Client, cluster: str, identities: Mapping[str, str], record: Path, progress: Progress
) -> Iterator[Change]:
    """`record` remembers what this machine has loaded on that cluster."""
    loaded = json.loads(record.read_text()) if record.exists() else {}

    def load(source: str) -> None:
        images.send(client, cluster, source, progress, name=None, wait=True)
        loaded[source] = identities[source]
        write_private(record, json.dumps(loaded))

    return (
        Change(f"Load {source}", partial(load, source))
        for source in identities
        if loaded.get(source) != identities[source]
    )


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    changed = {key: f"{key}={new[key]}" for key in new if old.get(key) != new[key]}
    return changed | {key: f"no {key}" for key in old if key not in new}
