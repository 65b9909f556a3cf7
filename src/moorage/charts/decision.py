"""What an apply must do about one release. A plan shows the same decision."""

import base64
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import yaml

from moorage.charts import releases, rendering, safeguards
from moorage.charts.manifest import Chart
from moorage.charts.releases import Revision
from moorage.charts.sources.bundle import Bundle
from moorage.charts.workspace import Workspace
from moorage.kube import objects
from moorage.kube.objects import Object

# Helm keeps these apart from a chart's other files.
_NOT_AMONG_FILES = ("Chart.yaml", "Chart.lock", "values.yaml", "values.schema.json")


@dataclass(frozen=True)
class Decision:
    action: Literal["install", "upgrade", "keep", "reinstall"]
    """To reinstall is to uninstall first, which is only for a release that has never worked."""
    latest: Revision | None = None
    working: Revision | None = None
    """The last revision that was deployed."""

    @property
    def is_pending(self) -> bool:
        return bool(self.latest and self.latest.status.startswith("pending"))

    @property
    def next_number(self) -> int:
        return self.latest.number + 1 if self.latest and self.action != "reinstall" else 1


async def decide(work: Workspace, chart: Chart, bundle: Bundle, known: list[Revision]) -> Decision:
    """`known` need not hold superseded revisions."""
    if not known:
        return Decision("install")
    latest = known[-1]
    if latest.status == "deployed":
        same = latest.has_inputs(chart, bundle)
        same = await _was_made_from(work, latest, chart, bundle) if same is None else same
        return Decision("keep" if same else "upgrade", latest, latest)
    if latest.status == "uninstalled":
        return Decision("install", latest)
    if latest.status == "uninstalling":  # Someone began to uninstall it, so that is finished first.
        return Decision("reinstall", latest)
    history = await releases.history(work.api, chart.release)
    if worked := [item for item in history if item.status in ("deployed", "superseded")]:
        return Decision("upgrade", latest, worked[-1])
    # Only a first install that failed by itself proves that nothing ever worked: history may have been pruned.
    # Even then, someone may have written to its volumes.
    holds_data = any(safeguards.may_hold_data(item) for revision in history for item in revision.objects)
    if latest.status == "failed" and history[0].number == 1 and (chart.protected or not holds_data):
        return Decision("reinstall", latest)
    return Decision("install" if history[0].number == 1 else "upgrade", latest)


async def _was_made_from(work: Workspace, revision: Revision, chart: Chart, bundle: Bundle) -> bool:
    """For a release of Armada's or of plain Helm's, which is adopted as it is if nothing differs."""
    stored = revision.record["chart"]
    if _canonical(revision.record.get("config") or {}) != _canonical(chart.values):
        return False
    for key in ("name", "version", "appVersion"):
        if str(stored["metadata"].get(key, "")) != str(bundle.metadata.get(key, "")):
            return False
    if bundle.has_subcharts or stored["metadata"].get("dependencies"):
        # Helm stores no subcharts, so only what they make can be compared.
        rendered = await rendering.render(work, chart, bundle, is_upgrade=True)
        hooks = [item for _, item in revision.hooks]
        return _sorted(rendered.objects) == _sorted(revision.objects) and _sorted(rendered.hooks) == _sorted(hooks)
    entries = (*(stored.get("templates") or ()), *(stored.get("files") or ()))
    theirs = {entry["name"]: base64.b64decode(entry.get("data") or "") for entry in entries}
    ours = {name: data.removeprefix(BOM_UTF8) for name, data in bundle.files.items() if name not in _NOT_AMONG_FILES}
    try:
        defaults = next(iter(objects.parse(bundle.files.get("values.yaml", b""))), {})
    except (yaml.YAMLError, ValueError):
        return False
    has_no_subchart_objects = "/charts/" not in "".join(re.findall(r"^# Source: .*", revision.record["manifest"], re.M))
    return theirs == ours and _canonical(stored.get("values") or {}) == _canonical(defaults) and has_no_subchart_objects


def _canonical(value: object) -> str:
    """Helm stores 1.0 as 1, and Python would take 1 for true."""
    plain = json.loads(
        json.dumps(value, default=str),
        parse_float=lambda text: int(float(text)) if float(text).is_integer() else float(text),
    )
    return json.dumps(plain, sort_keys=True)


def _sorted(items: Iterable[Object]) -> list[str]:
    return sorted(map(_canonical, items))
