"""What work on charts takes from the settings."""

from pathlib import Path

from moorage.binaries.catalog import DEFAULT_KUBERNETES
from moorage.binaries.resolver import Binaries, Progress
from moorage.charts.sources.policy import SourcePolicy
from moorage.charts.workspace import Setup
from moorage.config.settings import Settings


def chart_setup(settings: Settings, progress: Progress, *, for_others: bool) -> Setup:
    """The server acts `for_others`, and so reads only what the operator allows."""

    def find_helm() -> Path:
        binaries = Binaries.from_settings(settings)
        return settings.helm_program or binaries.fetch(["helm"], DEFAULT_KUBERNETES, progress)["helm"].path

    policy = SourcePolicy(
        is_limited=for_others,
        hosts=tuple(settings.armada_allowed_hosts),
        folders=tuple(settings.armada_allowed_folders),
        ca_file=settings.chart_ca_file,
        ssh_key=settings.ssh_key_path,
    )
    return Setup(
        # What a user has fetched with their own logins must not be served to the server's callers.
        cache=settings.cache / ("server-charts" if for_others else "charts"),
        cache_bytes=settings.chart_cache_megabytes << 20,
        find_helm=find_helm,
        policy=policy,
        lock_seconds=settings.lock_acquire_timeout,
        at_once=settings.helm_processes,
    )
