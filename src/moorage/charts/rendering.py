"""What a chart would put in the cluster, without asking the cluster to know its kinds yet."""

import asyncio
import re
from typing import Any, NamedTuple

from moorage.charts import releases
from moorage.charts.manifest import Chart
from moorage.charts.sources.bundle import Bundle
from moorage.charts.workspace import Workspace
from moorage.kube.objects import dig


class Rendered(NamedTuple):
    objects: list[dict[str, Any]]
    hooks: list[dict[str, Any]]


async def render(work: Workspace, chart: Chart, bundle: Bundle, *, is_upgrade: bool) -> Rendered:
    capabilities = await work.once("capabilities", lambda: _capabilities(work))
    flags = [*capabilities, "--is-upgrade" if is_upgrade else "--include-crds"]
    found = releases.parse_objects(await work.helm.render(chart, bundle, flags))
    hooks = [item for item in found if dig(item, "metadata", "annotations", "helm.sh/hook")]
    return Rendered([item for item in found if item not in hooks], hooks)


async def definitions(work: Workspace, chart: Chart, bundle: Bundle) -> list[dict[str, Any]]:
    """Those in the crds folders of the chart and of its enabled subcharts, which Helm makes only at an install."""
    if not any(re.match(r"(.*/)?crds/|charts/.*\.tgz$", name) for name in bundle.files):
        return []
    capabilities = await work.once("capabilities", lambda: _capabilities(work))
    text = await work.helm.render(chart, bundle, [*capabilities, "--is-upgrade", "--include-crds"])
    files = (
        part for part in re.split("(?m)^# Source: ", text) if re.match(r"([^/\n]+(/charts/[^/\n]+)*/)?crds/", part)
    )
    found = (item for part in files for item in releases.parse_objects(part.partition("\n")[2]))
    return [item for item in found if item["kind"] == "CustomResourceDefinition"]


async def _capabilities(work: Workspace) -> list[str]:
    """`helm template` would otherwise make up a version, and a list of APIs."""
    version, groups = await asyncio.gather(work.api.send("GET", "/version"), work.api.send("GET", "/apis"))
    names = ["v1", *(entry["groupVersion"] for group in groups["groups"] for entry in group["versions"])]
    resources = await asyncio.gather(*map(work.api.resources, names))
    kinds = [f"{item.api_version}/{item.kind}" for found in resources for item in found]
    return [f"--kube-version={version['gitVersion']}", *(f"--api-versions={name}" for name in (*names, *kinds))]
