"""Kubernetes versions, and its rules on how far a cluster's parts may differ."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from moorage.model.errors import InvalidError

MOST_MINORS_BEHIND = 3


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}.{self.patch}"


def parse(text: str | None) -> Version | None:
    """Suffixes, as in v1.34.3-rancher1, do not count."""
    match = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?", text or "")
    return Version(int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def known(texts: Iterable[str | None]) -> list[Version]:
    """The oldest first."""
    return sorted({version for text in texts if (version := parse(text))})


def oldest(texts: Iterable[str | None]) -> str | None:
    return min((text for text in texts if text), key=lambda text: parse(text) or (), default=None)


def check_step(current: Version, target: Version) -> None:
    if target.major != current.major:
        raise InvalidError(f"There is no upgrade from {current} to {target}, another major version")
    if target.minor > current.minor + 1:
        path = ", then ".join(f"{target.major}.{minor}" for minor in range(current.minor + 1, target.minor + 1))
        raise InvalidError(f"An upgrade from {current} to {target} would skip a minor version; go to {path}")


def check_kubelets(group: str, kubelets: Version, control_plane: Version) -> None:
    if kubelets[:2] > control_plane[:2]:
        raise InvalidError(
            f"The node group {group} would run {kubelets}, ahead of the control plane's {control_plane}; "
            "upgrade the masters first"
        )
    if kubelets.major != control_plane.major or kubelets.minor < control_plane.minor - MOST_MINORS_BEHIND:
        raise InvalidError(
            f"The node group {group} would run {kubelets}, more than {MOST_MINORS_BEHIND} minor versions behind "
            f"the control plane's {control_plane}; give it a later image first"
        )
