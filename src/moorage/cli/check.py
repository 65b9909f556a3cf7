"""`moorage cluster check`: an acceptance run of a template, on the site's own cloud."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer

from moorage.cli import options
from moorage.cli.connect import connect
from moorage.cli.options import Format, Output
from moorage.cli.output import print_json, print_table, say
from moorage.cli.progress import with_progress
from moorage.client import Client
from moorage.kube.acceptance import NotOfferedError, Trials
from moorage.kube.api import Api
from moorage.kube.kubeconfig import Kubeconfig
from moorage.kube.memory_file import in_memory
from moorage.model.errors import InvalidError, MoorageError

_BUSYBOX = {"local": "localhost/busybox:1"}
_PUBLIC_BUSYBOX = "busybox:1.37"
_FIELDS = ("driver", "image_id", "flavor_id", "master_flavor_id", "network_driver", "master_lb_enabled")


@dataclass(frozen=True)
class Line:
    step: str
    result: Literal["passed", "failed", "skipped"]
    seconds: float
    detail: str


def check(
    template: Annotated[str, typer.Argument(help="The template to try.", autocompletion=options.complete_template)],
    image: Annotated[str | None, typer.Option(help="An image of busybox that the nodes can pull.")] = None,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds for each wait inside the cluster.")] = 600,
    keep: Annotated[bool, typer.Option("--keep", help="If a step fails, leave the cluster to be looked into.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Make a small cluster; try pods, DNS, a volume and a load balancer; resize and delete it; and print a report."""
    client = connect()
    found = client.templates.get(template).raw
    if found["coe"] != "kubernetes":
        raise InvalidError(f"The check needs Kubernetes, and the template {template} is for {found['coe']}")
    run = _Run(client, image or _BUSYBOX.get(found["driver"], _PUBLIC_BUSYBOX), timeout)
    run.take_steps(found["uuid"], keep=keep)
    # A label's value may be private, and this is meant to be pasted in public.
    about = {"moorage": version("moorage"), "kubernetes": run.version, **{name: found.get(name) for name in _FIELDS}}
    about["labels"] = ", ".join(sorted(found["labels"] or ()))
    if output is Format.JSON:
        print_json({**about, "steps": [asdict(line) for line in run.lines]})
    else:
        print_table([[name, "-" if value in (None, "") else str(value)] for name, value in about.items()])
        print()
        print_table([[line.result, line.step, f"{line.seconds} s", line.detail] for line in run.lines])
    if run.has_failed:
        raise typer.Exit(1)


class _Run:
    def __init__(self, client: Client, image: str, seconds: int) -> None:
        self.lines: list[Line] = []
        self.version: str | None = None
        self._clusters, self._image, self._seconds = client.clusters, image, seconds
        self._name, self._uuid = f"check-{secrets.token_hex(3)}", ""

    @property
    def has_failed(self) -> bool:
        return any(line.result == "failed" for line in self.lines)

    def take_steps(self, template: str, *, keep: bool) -> None:
        """The cluster is deleted after a Ctrl-C too."""
        is_made = False
        try:
            if is_made := self._step("create", lambda: self._create(template)):
                if self._try("pods", Trials.pods):
                    self._try("DNS", Trials.dns)
                    self._try("volume", Trials.volume)
                    self._try("load balancer", Trials.load_balancer)
                self._step("resize", self._resize)
        finally:
            if self._uuid and keep and self.has_failed:
                self.lines.append(Line("delete", "skipped", 0, f"Afterwards, run: moorage cluster delete {self._name}"))
            elif self._uuid:
                if is_made:
                    self._try("clean up", Trials.clean_up)
                self._step("delete", self._delete)

    def _create(self, template: str) -> str:
        self._uuid = self._clusters.create(self._name, template=template, node_count=1, wait=False).uuid
        with_progress(self._clusters.wait)(self._uuid)
        self.version = self._clusters.get(self._uuid).coe_version
        return "One master and one worker"

    def _resize(self) -> str:
        for workers in (2, 1):
            with_progress(self._clusters.resize)(self._uuid, workers)
            if (ready := self._inside(Trials.ready_nodes)) != workers + 1:
                raise MoorageError(f"With {workers} workers and a master, Kubernetes has {ready} ready nodes")
        return "To two workers and back"

    def _delete(self) -> str:
        with_progress(self._clusters.delete)(self._uuid)
        return "The cluster is gone"

    def _try(self, name: str, trial: Callable[[Trials], Awaitable[str]]) -> bool:
        return self._step(name, lambda: str(self._inside(trial)))

    def _inside(self, trial: Callable[[Trials], Awaitable[object]]) -> object:
        async def run(path: str) -> object:
            api = Api(Kubeconfig([Path(path)]))
            try:
                return await trial(Trials(api, self._image, self._seconds))
            finally:
                await api.close()

        with in_memory(self._clusters.kubeconfig(self._uuid)) as path:
            return asyncio.run(run(path))

    def _step(self, name: str, action: Callable[[], str]) -> bool:
        say(f"Step: {name}")
        started = time.monotonic()
        result: Literal["passed", "failed", "skipped"]
        try:
            result, detail = "passed", action()
        except NotOfferedError as reason:
            result, detail = "skipped", str(reason)
        except MoorageError as error:
            result, detail = "failed", str(error)
        self.lines.append(Line(name, result, round(time.monotonic() - started, 1), detail))
        return result == "passed"
