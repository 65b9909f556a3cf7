"""Armada's flags, and ours for naming the cluster."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.options import complete_cluster
from moorage.cli.output import say

SETTING = "KIND:NAME:PATH=VALUE"
Locations = Annotated[
    list[str], typer.Argument(metavar="LOCATION...", help="Files, folders or URLs; - for standard input.")
]
TargetManifest = Annotated[str | None, typer.Option(help="Which manifest, if there are several.")]
Cleanup = Annotated[bool, typer.Option("--enable-chart-cleanup", help="Uninstall releases that the manifest has lost.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]
Namespace = Annotated[str | None, typer.Option(help="Its namespace, if several have one of that name.")]
Debug = Annotated[bool, typer.Option("--debug", help="Log each request and program.")]
UseApi = Annotated[bool, typer.Option("--api/--no-api", help="For manifests: have a server's Armada API do the work.")]
Url = Annotated[str | None, typer.Option(help="That API's URL, without /api/v1.0; or the variable HOST.")]
Token = Annotated[str | None, typer.Option(help="Its token; or the variable TOKEN.")]


@dataclass(frozen=True)
class Remote:
    """Armada takes these before the command's name."""

    api: bool = False
    url: str | None = None
    token: str | None = None
    debug: bool = False


@dataclass(kw_only=True)
class Common:
    command: typer.Context
    debug: Debug = False

    def __post_init__(self) -> None:
        self.remote: Remote = self.command.find_root().obj or Remote()
        if self.debug or self.remote.debug:
            logging.basicConfig(format="%(asctime)s %(message)s")
            logging.getLogger("moorage").setLevel(logging.DEBUG)


@dataclass(kw_only=True)
class Target(Common):
    cluster: Annotated[str | None, typer.Option(help="A Moorage cluster.", autocompletion=complete_cluster)] = None
    kubeconfig: Annotated[Path | None, typer.Option(help="Or a kubeconfig; by default that of KUBECONFIG.")] = None
    context: Annotated[str | None, typer.Option("--context", help="Its context, if not the current one.")] = None
    bearer_token: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.cluster and (self.kubeconfig or self.context):
            raise typer.BadParameter("give --cluster or a kubeconfig, not both")
        super().__post_init__()


@dataclass(kw_only=True)
class TargetWithToken(Target):
    bearer_token: Annotated[str | None, typer.Option(help="A Kubernetes token, instead of the kubeconfig's.")] = None


@dataclass
class Tiller:
    tiller_host: Annotated[str | None, typer.Option(hidden=True)] = None
    tiller_port: Annotated[str | None, typer.Option(hidden=True)] = None
    tiller_namespace: Annotated[str | None, typer.Option("--tiller-namespace", "-tn", hidden=True)] = None

    def __post_init__(self) -> None:
        if any(vars(self).values()):
            say("Notice: Helm has no Tiller any more, so the --tiller flags are ignored")


@dataclass
class Documents:
    locations: Locations
    target_manifest: TargetManifest = None
    settings: Annotated[list[str] | None, typer.Option("--set", metavar=SETTING, help="Override one value.")] = None
    values: Annotated[list[str] | None, typer.Option("--values", "-f", metavar="FILE", help="Overriding files.")] = None
    timeout: int | None = field(default=None, init=False)


@dataclass
class DocumentsWithTimeout(Documents):
    timeout: Annotated[int | None, typer.Option(min=0, max=10**8, help="Seconds for each chart, not its own.")] = None
