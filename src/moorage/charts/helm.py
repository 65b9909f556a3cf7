"""The helm program, version 3.13 or later. No text of a manifest reaches it except as a value or after `--`.

Helm is never asked to wait: its wait polls, gives no reason, and holds back the hooks that pods may need.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from moorage.charts.manifest import Chart, ReleaseId
from moorage.charts.manifest_edits import Kept
from moorage.charts.sources.bundle import Bundle
from moorage.kube import objects
from moorage.kube.kubeconfig import Kubeconfig
from moorage.model.errors import MoorageError
from moorage.util import processes

_OLDEST = (3, 13)
# Helm's own limit is for each hook, so ours is the one that ends it.
_MARGIN_SECONDS = 5
# A template prints a float of this size or more with an exponent, as in 1e+06.
_LARGE = 1_000_000
# How Helm 3 and 4 report a fault in a chart's templates, or values that its schema refuses.
_RENDER_FAILURE = re.compile(
    r"helm \w+ failed: ([A-Z]+ FAILED: )?((parse|execution) error (at|in) \(|YAML parse error on |"
    r"(template: )?\S+:\d+:\d+:?\s+executing |values don't meet the specifications)"
)


class HelmError(MoorageError):
    @property
    def lacks_a_kind(self) -> bool:
        return "ensure CRDs are installed first" in str(self)

    def finds_namespace_taken(self, name: str) -> bool:
        return f'Namespace "{name}" in namespace "" exists and cannot be imported' in str(self)


def is_render_failure(reason: str) -> bool:
    """It takes a HelmError's text, which is all that a plan or an outcome keeps."""
    return bool(_RENDER_FAILURE.match(reason))


class Helm:
    def __init__(self, find_program: Callable[[], Path], kubeconfig: Kubeconfig, cache: Path, at_once: int) -> None:
        """`find_program` may download, so it is called only once helm is needed."""
        self._find_program, self.slots = find_program, asyncio.Semaphore(at_once)
        self._found: asyncio.Task[tuple[str, int]] | None = None
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")} | {
            "KUBECONFIG": os.pathsep.join(map(str, kubeconfig.paths)),
            "HELM_KUBECONTEXT": kubeconfig.context,
            "HELM_KUBETOKEN": kubeconfig.token or "",
            "HELM_PLUGINS": str(cache / "no-plugins"),
            "KUBECACHEDIR": str(cache / "kube"),
            # helm runs only for a moment, so it need not collect garbage often.
            "GOGC": "400",
        }

    async def deploy(
        self, verb: str, chart: Chart, bundle: Bundle, flags: Sequence[str], seconds: float, kept: Sequence[Kept] = ()
    ) -> None:
        """`verb` is install or upgrade."""
        flags = [*flags, "--disable-openapi-validation", *await self._write_flags(seconds)]
        if not kept:
            await self._run_on(chart, bundle, verb, flags, seconds)
            return
        with tempfile.TemporaryDirectory(prefix="moorage-plugins-") as plugins:
            flags += _post_renderer(Path(plugins, "keep"), kept, (await self.found())[1])
            await self._run_on(chart, bundle, verb, flags, seconds, HELM_PLUGINS=plugins)

    async def render(self, chart: Chart, bundle: Bundle, flags: Sequence[str]) -> str:
        async with self.slots:
            try:
                return await self._run_on(chart, bundle, "template", ["--dry-run=server", *flags], 300)
            except HelmError as error:
                if not error.lacks_a_kind:
                    raise
            # Helm 4 lets a template look into the cluster only if the cluster knows every kind.
            return await self._run_on(chart, bundle, "template", flags, 300)

    async def roll_back(self, release: ReleaseId, revision: int, seconds: float, *, force: bool) -> None:
        flags = [*await self._write_flags(seconds), *await self.force_flags(force)]
        await self._run("rollback", release, flags, seconds, str(revision))

    async def test(self, release: ReleaseId, seconds: float) -> None:
        await self._run("test", release, [f"--timeout={seconds:.0f}s"], seconds + _MARGIN_SECONDS)

    async def uninstall(self, release: ReleaseId, seconds: float, *, keep_history: bool = False) -> None:
        flags = [f"--timeout={seconds:.0f}s", f"--keep-history={keep_history}".lower()]
        await self._run("uninstall", release, flags, seconds + _MARGIN_SECONDS)

    async def force_flags(self, force: bool) -> list[str]:
        return ["--force" if (await self.found())[1] == 3 else "--force-replace"] if force else []

    async def found(self) -> tuple[str, int]:
        """Its path, and its major version."""
        self._found = self._found or asyncio.create_task(self._find())
        return await asyncio.shield(self._found)

    async def version(self) -> str:
        return await self._version((await self.found())[0])

    async def _write_flags(self, seconds: float) -> list[str]:
        # Helm 4 then patches as Helm 3 and Armada did, so a field that another has touched is no conflict.
        side = ["--server-side=false"] if (await self.found())[1] > 3 else []
        return [f"--timeout={seconds + _MARGIN_SECONDS:.0f}s", *side]

    async def _find(self) -> tuple[str, int]:
        program = str(await asyncio.to_thread(self._find_program))
        fetched = re.search(r"/kubernetes-helm-([0-9.]+)/bin/helm$", program)
        version = fetched[1] if fetched else await self._version(program)
        numbers = tuple(map(int, re.findall(r"[0-9]+", version)[:2]))
        if numbers < _OLDEST:
            raise MoorageError(f"{program} is version {version or 'unknown'}; Moorage needs Helm 3.13 or later")
        return program, numbers[0]

    async def _version(self, program: str) -> str:
        result = await processes.run([program, "version", "--template={{.Version}}"], self._env, seconds=60)
        return result.output.strip()

    async def _run_on(
        self, chart: Chart, bundle: Bundle, verb: str, flags: Sequence[str], seconds: float, **env: str
    ) -> str:
        # Helm reads every number of a file as a float. Only --set keeps a large one exact.
        flags = [*flags, "--values=-", *(f"--set={path}={number}" for path, number in _large_numbers(chart.values, ""))]
        with tempfile.TemporaryDirectory(prefix="moorage-chart-") as folder:
            bundle.write(Path(folder))
            return await self._run(
                verb, chart.release, flags, seconds, folder, stdin=objects.as_json(chart.values).encode(), env=env
            )

    async def _run(
        self,
        verb: str,
        release: ReleaseId,
        flags: Sequence[str],
        seconds: float,
        *more: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
    ) -> str:
        command = [(await self.found())[0], verb, f"--namespace={release.namespace}", *flags, "--", release.name, *more]
        try:
            result = await processes.run(command, {**self._env, **(env or {})}, seconds=seconds, stdin=stdin)
        except TimeoutError:
            raise HelmError(f"Timed out: helm {verb} did not end in {seconds:.0f} s") from None
        if result.status:
            cause = result.errors[max(0, result.errors.rfind("\nError: ")) :].strip().removeprefix("Error: ")
            raise HelmError(f"helm {verb} failed: {cause[:2000] or f'exit status {result.status}'}")
        return result.output


def _post_renderer(folder: Path, kept: Sequence[Kept], major: int) -> list[str]:
    """The flags for it. Helm 3 takes a program, and Helm 4 a plug-in."""
    folder.mkdir()
    (folder / "kept.json").write_text(json.dumps(kept))
    arguments = ["-P", "-m", "moorage.charts.manifest_edits", str(folder / "kept.json")]
    if major == 3:
        return [f"--post-renderer={sys.executable}", *(f"--post-renderer-args={word}" for word in arguments)]
    plugin = {
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": "keep",
        "version": "1.0.0",
        "runtime": "subprocess",
    }
    command = {"platformCommand": [{"command": sys.executable, "args": arguments}]}
    (folder / "plugin.yaml").write_text(json.dumps({**plugin, "runtimeConfig": command}))
    return ["--post-renderer=keep"]


def _large_numbers(value: object, path: str) -> Iterator[tuple[str, int]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _large_numbers(inner, f"{path}{'.' * bool(path)}" + re.sub(r"(\W)", r"\\\1", key))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _large_numbers(inner, f"{path}[{index}]")
    elif isinstance(value, int) and abs(value) >= _LARGE:
        yield path, value
