"""An apply's outcome in Armada's form, which its API and `moorage apply -o json` both give."""

from collections.abc import Sequence
from typing import Any

from moorage.charts.deploy import Outcome
from moorage.charts.plan import Change


def message(outcome: Outcome, changes: Sequence[Change] = ()) -> dict[str, Any]:
    """`repair` is our addition. Only a dry run, which has `changes`, fills `diff`."""
    pairs = {name: list(map(list, getattr(outcome, name))) for name in ("install", "upgrade", "protected", "repair")}
    diffs = [{change.release.name: change.diff} for change in changes if change.diff]
    return {**pairs, "diff": diffs, "purge": [*map(list, outcome.purge), *map(str, outcome.cleanup)]}


def summary(outcome: Outcome) -> str:
    counts = {
        "installed": outcome.install,
        "upgraded": outcome.upgrade,
        "repaired": outcome.repair,
        "removed": outcome.cleanup,
        "protected and skipped": outcome.protected,
        "unchanged": outcome.unchanged,
    }
    return ", ".join(f"{len(releases)} {word}" for word, releases in counts.items() if releases) or "no releases"
