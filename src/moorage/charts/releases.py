"""Helm's records of releases, read straight from their Secrets: one list, where helm would need a process each."""

import base64
import gzip
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from moorage.charts.manifest import Chart, ReleaseId
from moorage.charts.sources.bundle import Bundle
from moorage.kube import objects
from moorage.kube.api import KNOWN, Api
from moorage.kube.objects import Object, dig
from moorage.model.errors import MoorageError

MANIFEST_LABEL = "moorage/manifest"
WAITING_LABEL = "moorage/waiting"
NEVER_READY = "its waits had not passed"
_INPUTS_LABEL = "moorage/inputs"
_SECRET = KNOWN["Secret"]
_TEST_EVENTS = {"test", "test-success", "test-failure"}


@dataclass(frozen=True)
class Revision:
    secret: Object

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self.secret["metadata"]["labels"])

    @property
    def release(self) -> ReleaseId:
        return ReleaseId(self.secret["metadata"]["namespace"], self.labels["name"])

    @property
    def number(self) -> int:
        return int(self.labels["version"])

    @property
    def status(self) -> str:
        return self.labels["status"]

    @cached_property
    def record(self) -> dict[str, Any]:
        try:
            packed = base64.b64decode(base64.b64decode(self.secret["data"]["release"]))
            return dict(json.loads(gzip.decompress(packed) if packed[:2] == b"\x1f\x8b" else packed))
        except (LookupError, ValueError, OSError, EOFError):
            raise MoorageError(f"The {objects.ref(self.secret)} does not hold a Helm release") from None

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """Without the hooks."""
        return parse_objects(self.record.get("manifest", ""))

    @cached_property
    def hooks(self) -> list[tuple[dict[str, Any], Object]]:
        """Helm's entry for each, and its object."""
        return [(hook, item) for hook in self.record.get("hooks") or () for item in parse_objects(hook["manifest"])]

    @property
    def tests(self) -> list[tuple[dict[str, Any], Object]]:
        return [(hook, item) for hook, item in self.hooks if _TEST_EVENTS & set(hook["events"])]

    @property
    def was_never_ready(self) -> bool:
        """Its waits failed, or were cut short."""
        return self.labels.get(WAITING_LABEL) == str(self.number)

    def has_inputs(self, chart: Chart, bundle: Bundle) -> bool | None:
        """None if we did not make this revision. Helm hands labels on to later ones, so ours holds the number."""
        mark = self.labels.get(_INPUTS_LABEL, "")
        return mark == _inputs(self.number, chart, bundle) if mark.startswith(f"{self.number}-") else None


def parse_objects(text: str) -> list[dict[str, Any]]:
    try:
        return [item for item in objects.parse(text) if "kind" in item and isinstance(item.get("metadata"), dict)]
    except (yaml.YAMLError, ValueError) as error:
        raise MoorageError(f"Cannot read the chart's objects: {getattr(error, 'problem', error)}") from None


def is_test(item: Object) -> bool:
    events = dig(item, "metadata", "annotations", "helm.sh/hook", default="")
    return bool(_TEST_EVENTS & {event.strip() for event in events.split(",")})


def marks(manifest: str, number: int, chart: Chart, bundle: Bundle) -> dict[str, str]:
    """The labels of a revision: whose it is, and what it was made from."""
    return {MANIFEST_LABEL: manifest_mark(manifest), _INPUTS_LABEL: _inputs(number, chart, bundle)}


def manifest_mark(name: str) -> str:
    is_valid = re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?", name) and name != "null"
    return name if is_valid else hashlib.sha256(name.encode()).hexdigest()[:40]


async def find(api: Api, namespace: str = "", name: str | None = None) -> dict[ReleaseId, list[Revision]]:
    """Each release's revisions, oldest first. Superseded ones are included only for one named release."""
    selector = f"owner=helm,name={name}" if name else "owner=helm,status!=superseded"
    secrets, _ = await api.listing(_SECRET, namespace, labelSelector=selector)
    found = defaultdict(list)
    for revision in map(Revision, secrets):
        if {"name", "status"} <= revision.labels.keys() and revision.labels.get("version", "").isdigit():
            found[revision.release].append(revision)
    return {release: sorted(found[release], key=lambda item: item.number) for release in sorted(found)}


async def history(api: Api, release: ReleaseId) -> list[Revision]:
    return (await find(api, *release)).get(release, [])


async def get(api: Api, release: ReleaseId, number: int) -> Revision | None:
    secret = await api.get(_SECRET, release.namespace, f"sh.helm.release.v1.{release.name}.v{number}")
    return Revision({"kind": "Secret", **secret}) if secret else None


async def relabel(api: Api, revision: Revision, labels: Mapping[str, str | None]) -> None:
    await _patch(api, revision, {"metadata": {"labels": labels}})


async def mark_failed(api: Api, revision: Revision) -> None:
    """Helm refuses to touch a release that is pending, and has no command to end that."""
    info = {**revision.record["info"], "status": "failed", "description": "Its client was stopped before it ended"}
    await _store(api, revision, {"info": info}, {"status": "failed"})


async def store_manifest(api: Api, revision: Revision, text: str) -> Revision:
    return await _store(api, await get(api, revision.release, revision.number) or revision, {"manifest": text}, {})


async def _store(api: Api, revision: Revision, parts: Mapping[str, object], labels: Mapping[str, str]) -> Revision:
    packed = base64.b64encode(gzip.compress(json.dumps({**revision.record, **parts}).encode()))
    metadata = {"labels": labels, "resourceVersion": revision.secret["metadata"]["resourceVersion"]}
    return await _patch(api, revision, {"metadata": metadata, "data": {"release": base64.b64encode(packed).decode()}})


async def _patch(api: Api, revision: Revision, patch: object) -> Revision:
    path = _SECRET.path(revision.release.namespace, revision.secret["metadata"]["name"])
    return Revision(await api.send("PATCH", path, patch, media="application/merge-patch+json"))


def _inputs(number: int, chart: Chart, bundle: Bundle) -> str:
    inputs = json.dumps([bundle.digest, chart.values], sort_keys=True)
    return f"{number}-{hashlib.sha256(inputs.encode()).hexdigest()[:48]}"
