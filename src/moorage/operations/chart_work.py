"""Work on charts that the server does for its callers."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from moorage.charts import apply, results
from moorage.charts.deploy import Options
from moorage.charts.documents import load
from moorage.charts.documents.document import Text
from moorage.charts.package import Package
from moorage.charts.prometheus import ClusterMeters
from moorage.charts.workspace import Note, Setup, Workspace
from moorage.drivers.contract import Target
from moorage.kube.connection import Access
from moorage.kube.kubeconfig import Kubeconfig
from moorage.kube.memory_file import in_memory
from moorage.pki import kubeconfig

log = logging.getLogger(__name__)
Result = TypeVar("Result")
_CHECK_SECONDS = 0.5


class ChartWork:
    def __init__(self, setup: Setup, operators_kubeconfig: Path | None) -> None:
        self.setup, self.operators_kubeconfig = setup, operators_kubeconfig
        self.meters = ClusterMeters()

    def run(
        self,
        target: Target | None,
        task: Callable[[Workspace], Awaitable[Result]],
        on_note: Callable[[Note], None] = lambda note: log.info("%s", note),
        check: Callable[[], None] = lambda: None,
        setup: Setup | None = None,
    ) -> Result:
        """On a cluster, or else through the operator's kubeconfig. `check` is called often, and raises to stop it."""

        async def supervise(config: Kubeconfig) -> Result:
            meter = self.meters.of(target.cluster.uuid if target else None)
            async with Workspace(config, setup or self.setup, on_note, meter) as work:
                working = asyncio.ensure_future(task(work))
                try:
                    while not (await asyncio.wait([working], timeout=_CHECK_SECONDS))[0]:
                        check()
                finally:
                    working.cancel()
                    await asyncio.wait([working])
                return working.result()

        with self._kubeconfig(target) as config:
            return asyncio.run(supervise(config))

    def apply_packed(
        self, target: Target, packed: str, on_note: Callable[[Note], None], check: Callable[[], None]
    ) -> tuple[str, dict[str, Any]]:
        """The summary, and Armada's message."""
        package = Package.unpack(packed)
        manifest = package.manifest()
        outcome = self.run(target, lambda work: apply.apply(work, manifest, package.options), on_note, check)
        return f"Applied {manifest.name}: {results.summary(outcome)}", results.message(outcome)

    def for_member(self, stored: Mapping[str, Any], cluster_id: str) -> tuple[str, str]:
        """A federation's manifest with one member's overrides: its name, and the package."""
        package = Package.unpack(stored["package"]).with_settings(stored["overrides"].get(cluster_id, ()))
        return stored["name"], package.pack()

    def apply_operators(
        self,
        target: Target,
        path: Path,
        settings: Sequence[str],
        on_note: Callable[[Note], None],
        check: Callable[[], None],
    ) -> None:
        """A manifest that the operator has chosen, so it may reach whatever the server can."""
        manifest, _ = load.load(load.Input(documents=[Text(str(path), path.read_bytes())], settings=settings))
        unlimited = replace(self.setup.policy, is_limited=False)
        setup = replace(self.setup, policy=unlimited, cache=self.setup.cache.with_name("operator-charts"))
        self.run(target, lambda work: apply.apply(work, manifest, Options()), on_note, check, setup)

    @contextmanager
    def _kubeconfig(self, target: Target | None) -> Iterator[Kubeconfig]:
        if target is None:
            assert self.operators_kubeconfig
            yield Kubeconfig([self.operators_kubeconfig])
            return
        admin = Access.to(target)
        with in_memory(kubeconfig.render("admin", admin.server, admin.ca, admin.certificate, admin.key)) as path:
            yield Kubeconfig([Path(path)])
