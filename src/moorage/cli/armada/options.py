"""Armada's flags, and ours for naming the cluster."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.options import complete_cluster
from moorage.cli.output import say


def _ignore_tiller(command: typer.Context, value: str | None) -> None:
    if value and not command.meta.get("tiller"):
        command.meta["tiller"] = True
        say("Notice: Helm has no Tiller any more, so the --tiller flags are ignored")


Locations = Annotated[
    list[str], typer.Argument(metavar="LOCATION...", help="Files or URLs of documents; - for standard input.")
]
Cluster = Annotated[str | None, typer.Option(help="A Moorage cluster.", autocompletion=complete_cluster)]
KubeconfigFile = Annotated[Path | None, typer.Option(help="Or a kubeconfig; by default that of KUBECONFIG.")]
KubeContext = Annotated[str | None, typer.Option("--context", help="Its context, if not the current one.")]
BearerToken = Annotated[str | None, typer.Option(help="A token for Kubernetes, instead of the kubeconfig's user.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KIND:NAME:PATH=VALUE", help="Override one value.")
]
Values = Annotated[list[str] | None, typer.Option("--values", "-f", metavar="FILE", help="Documents to lay over them.")]
TargetManifest = Annotated[str | None, typer.Option(help="Which manifest, if there are several.")]
Timeout = Annotated[int | None, typer.Option(min=0, max=10**8, help="Seconds for each chart, instead of its own.")]
Cleanup = Annotated[bool, typer.Option("--enable-chart-cleanup", help="Uninstall releases that the manifest has lost.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]
Release = Annotated[str | None, typer.Option(help="The release's full name.")]
Namespace = Annotated[str | None, typer.Option(help="Its namespace, if several have one of that name.")]
Debug = Annotated[bool, typer.Option("--debug", help="Log each request and program.")]
UseApi = Annotated[bool, typer.Option("--api/--no-api", help="For manifests: have a server's Armada API do the work.")]
Url = Annotated[str | None, typer.Option(help="That API's URL, without /api/v1.0; or the variable HOST.")]
Token = Annotated[str | None, typer.Option(help="Its token; or the variable TOKEN.")]
Tiller = Annotated[str | None, typer.Option(hidden=True, callback=_ignore_tiller)]
TillerNamespace = Annotated[str | None, typer.Option("--tiller-namespace", "-tn", hidden=True, callback=_ignore_tiller)]


@dataclass(frozen=True)
class Remote:
    """Armada takes these before the command's name."""

    api: bool = False
    url: str | None = None
    token: str | None = None
    debug: bool = False


@dataclass(frozen=True)
class Target:
    cluster: str | None
    kubeconfig: Path | None
    context: str | None
    bearer_token: str | None
    remote: Remote


def target(
    command: typer.Context,
    cluster: str | None,
    kubeconfig: Path | None,
    context: str | None,
    *,
    debug: bool,
    bearer_token: str | None = None,
) -> Target:
    if cluster and (kubeconfig or context):
        raise typer.BadParameter("give --cluster or a kubeconfig, not both")
    remote = command.find_root().obj or Remote()
    if debug or remote.debug:
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("moorage").setLevel(logging.DEBUG)
    return Target(cluster, kubeconfig, context, bearer_token, remote)
