"""Turns documents that have passed every check into a Manifest."""

from collections.abc import Mapping
from typing import Any

from moorage.charts.documents.document import Document
from moorage.charts.documents.schema import WAIT_TYPES
from moorage.charts.manifest import Chart, Group, Manifest, Recipe, ReleaseId, Selection, Source, Wait

Index = Mapping[str, Mapping[str, Document]]
"""Documents by kind, and then by name."""
DEFAULT_TIMEOUT = 900
DEFAULT_TEST_TIMEOUT = DEFAULT_DELETE_TIMEOUT = 300


def manifest(document: Document, index: Index, timeout: int | None) -> Manifest:
    prefix, groups = document.data["release_prefix"], []
    for group in (index["ChartGroup"][name] for name in document.data["chart_groups"]):
        tests = group.data.get("test_charts", True)
        charts = (_chart(index["Chart"][name], index, prefix, timeout, tests) for name in group.data["chart_group"])
        groups.append(Group(group.name, group.data.get("sequenced", False), tuple(charts)))
    return Manifest(document.name, prefix, tuple(groups))


def _chart(document: Document, index: Index, prefix: str, timeout: int | None, tests_by_default: bool) -> Chart:
    data = document.data
    wait, upgrade, test = data.get("wait", {}), data.get("upgrade", {}), data.get("test", {})
    test = {"enabled": test} if isinstance(test, bool) else test
    options, pre = upgrade.get("options", {}), upgrade.get("pre", {})
    return Chart(
        recipe=_recipe(document, index),
        release=ReleaseId(data["namespace"], f"{prefix}-{data['release']}"),
        is_v1=document.is_v1,
        values=data.get("values", {}),
        secrets=document.secrets.within(data),
        timeout=timeout or wait.get("timeout") or data.get("timeout") or DEFAULT_TIMEOUT,
        native_wait=wait.get("native", {}).get("enabled", document.is_v1),
        waits=_waits(wait, is_v1=document.is_v1),
        test=test.get("enabled", tests_by_default),
        test_timeout=test.get("timeout") or DEFAULT_TEST_TIMEOUT,
        test_cleanup=test.get("options", {}).get("cleanup", False),
        protected="protected" in data,
        continue_processing=data.get("protected", {}).get("continue_processing", False),
        delete_timeout=data.get("delete", {}).get("timeout") or DEFAULT_DELETE_TIMEOUT,
        no_hooks=upgrade.get("no_hooks", options.get("no_hooks", False)),
        force=options.get("force", False),
        recreate_pods=options.get("recreate_pods", False),
        # To update a DaemonSet is to have the upgrade make it anew.
        pre_delete=_deletions(pre.get("delete", []), is_v1=document.is_v1) + _only(pre.get("update", []), "daemonset"),
        pre_create=_only(pre.get("create", []), "job"),
        post_create=_only(upgrade.get("post", {}).get("create", []), "job"),
    )


def _recipe(document: Document, index: Index) -> Recipe:
    given, names = document.data["source"], document.data.get("dependencies")
    is_versioned = given["type"] in ("helm", "oci")
    source = Source(
        type=given["type"],
        location=given["location"],
        subpath=(is_versioned and given.get("chart")) or given.get("subpath") or ".",
        reference=(is_versioned and given.get("version")) or given.get("reference"),
        proxy=given.get("proxy_server") or None,
        uses_ssh_key=given.get("auth_method", "").lower() == "ssh",
        file=given.place_of("location").file,
    )
    dependencies = None if names is None else tuple(_recipe(index["Chart"][name], index) for name in names)
    return Recipe(document.name, source, dependencies)


def _waits(wait: Mapping[str, Any], *, is_v1: bool) -> tuple[Wait, ...]:
    base, given = wait.get("labels", {}), wait.get("resources")

    def chosen(kind: str, item: Mapping[str, Any]) -> Wait:
        extras = {key: item[key] for key in ("min_ready", "allow_async_updates") if key in item}
        labels = {**base, **item.get("labels", {})}
        return Wait(type=kind, labels=labels, required=item.get("required", True), is_default=False, **extras)

    if isinstance(given, list):
        return tuple(chosen(item["type"], item) for item in given)
    waits = []
    for kind in ("job", "pod") if is_v1 else WAIT_TYPES:
        edit = (given or {}).get(kind)
        if edit is None:
            waits.append(Wait(type=kind, labels=base, required=is_v1 and kind == "pod", is_default=True))
        elif edit is not False:
            waits += [chosen(kind, item) for item in (edit if isinstance(edit, list) else [edit])]
    return tuple(waits)


def _deletions(items: list[Any], *, is_v1: bool) -> tuple[Selection, ...]:
    """As in Armada, these go by their labels, and v1's `job` takes CronJobs too."""
    kinds = {"job": ("cronjob", "job") if is_v1 else ("job",), "cronjob": ("cronjob",), "pod": ("pod",)}
    return tuple(
        Selection(kind, item.get("labels", {}), None) for item in items for kind in kinds.get(item["type"], ())
    )


def _only(items: list[Any], kind: str) -> tuple[Selection, ...]:
    return tuple(Selection(kind, item.get("labels", {}), item.get("name")) for item in items if item["type"] == kind)
