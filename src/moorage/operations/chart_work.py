"""Work on charts that the server does for its callers. It is imported on first use, to keep an idle server small."""

import asyncio
import base64
import json
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from moorage.charts import apply, results, workspace
from moorage.charts.deploy import Options
from moorage.charts.documents import load
from moorage.charts.documents.document import Text
from moorage.charts.manifest import Manifest
from moorage.charts.prometheus import PrometheusMeter
from moorage.charts.workspace import Note, Setup, Workspace
from moorage.kube.kubeconfig import Kubeconfig
from moorage.kube.memory_file import in_memory
from moorage.model.cluster import Cluster
from moorage.model.credentials import Authority, ClusterKeys
from moorage.model.errors import InvalidError
from moorage.pki import certificates, kubeconfig

log = logging.getLogger(__name__)
Result = TypeVar("Result")
_CHECK_SECONDS = 0.5


class ChartWork:
    def __init__(self, setup: Setup, operators_kubeconfig: Path | None) -> None:
        self.setup, self.operators_kubeconfig = setup, operators_kubeconfig
        self._meters: dict[str | None, PrometheusMeter] = {}

    def meter(self, cluster_id: str | None) -> PrometheusMeter:
        """One for each cluster, since the labels name a project's manifests."""
        return self._meters.get(cluster_id) or self._meters.setdefault(cluster_id, PrometheusMeter())

    def run(
        self,
        target: tuple[Cluster, ClusterKeys] | None,
        task: Callable[[Workspace], Awaitable[Result]],
        on_note: Callable[[Note], None] = lambda note: log.info("%s", note),
        check: Callable[[], None] = lambda: None,
    ) -> Result:
        """On a cluster, or else through the operator's kubeconfig. `check` is called often, and raises to stop it."""

        async def supervise(config: Kubeconfig) -> Result:
            async with workspace.opened(config, self.setup, on_note, self.meter(target and target[0].uuid)) as work:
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
        self,
        target: tuple[Cluster, ClusterKeys],
        packed: str,
        on_note: Callable[[Note], None],
        check: Callable[[], None],
    ) -> tuple[str, dict[str, Any]]:
        """The closing words, and Armada's message."""
        manifest, options = _unpack(packed)
        outcome = self.run(target, lambda work: apply.apply(work, manifest, options), on_note, check)
        return f"Applied {manifest.name}: {results.summary(outcome)}", results.message(outcome)

    @contextmanager
    def _kubeconfig(self, target: tuple[Cluster, ClusterKeys] | None) -> Iterator[Kubeconfig]:
        if target is None:
            assert self.operators_kubeconfig
            yield Kubeconfig([self.operators_kubeconfig])
            return
        cluster, authority = target[0], target[1].authorities[Authority.KUBERNETES]
        if not cluster.api_address:
            raise InvalidError(f"The cluster {cluster.name} has no API: it is {cluster.status}")
        own = certificates.issue(authority, "moorage", group=certificates.ADMIN_GROUP, lifetime=timedelta(days=7))
        with in_memory(
            kubeconfig.render("own", cluster.api_address, authority.certificate, own.certificate, own.key)
        ) as path:
            yield Kubeconfig([Path(path)])


def pack(given: load.Input, options: Options) -> str:
    """The request as it came, which a later release can read as well as this one."""
    documents = [[text.name, base64.b64encode(text.content).decode()] for text in given.documents]
    chosen = {"settings": given.settings, "target_manifest": given.target_manifest, "timeout": given.timeout}
    return json.dumps({"documents": documents, "input": chosen, "options": asdict(options)})


def _unpack(packed: str) -> tuple[Manifest, Options]:
    fields = json.loads(packed)
    documents = [Text(name, base64.b64decode(content)) for name, content in fields["documents"]]
    return load.load(load.Input(documents=documents, **fields["input"]))[0], Options(**fields["options"])
