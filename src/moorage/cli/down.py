"""`moorage down`."""

from typing import Annotated

import typer

from moorage.cli import connect, shell
from moorage.cli.connect import ensure_server
from moorage.cli.options import DEFAULT_CLUSTER, Yes, complete_cluster
from moorage.cli.output import confirm, say
from moorage.cli.progress import Progress
from moorage.client import Client, Cluster, OperationFailedError
from moorage.config import settings as settings_file
from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.server import background, rescue
from moorage.server.home import Home


def down(
    name: Annotated[
        str | None, typer.Argument(help=f"The cluster.  [default: {DEFAULT_CLUSTER}]", autocompletion=complete_cluster)
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Delete every local cluster, and stop the background server.")
    ] = False,
    yes: Yes = False,
) -> None:
    if everything and name:
        raise typer.BadParameter("give a cluster's name or --all, not both")
    name = None if everything else name or DEFAULT_CLUSTER
    settings = settings_file.load()
    home = Home(settings.home)
    if not connect.is_local(settings) and name is None:
        raise MoorageError(f"--all is for this machine's own server, but MOORAGE_URL names {settings.url}; unset it")
    if connect.is_local(settings) and not (home.database.exists() or settings.database_url or settings.url):
        if name:
            raise MoorageError(f"There is no cluster {name!r}: no server has ever run in {home.path}")
        say("Nothing to delete")
        return
    if name is None and rescue.local_clusters(settings):
        try:
            rescue.check_storage(settings)
        except MoorageError as error:
            _remove_by_hand(settings, str(error), yes=yes)
            return
    started_server = ensure_server(settings)
    try:
        client = connect.connect(settings)
        clusters = [client.clusters.get(name)] if name else local_clusters(client)
        _delete(client, home, clusters, yes=yes, unjoin=everything)
    finally:
        if started_server:
            stop_background_server(home)
    if name is None:
        stop_background_server(home)
        if server := home.running_server():
            say(f"The server in the foreground (process {server.pid}) is left running")


def _remove_by_hand(settings: Settings, cause: str, *, yes: bool) -> None:
    say(f"Warning: the server cannot work, so the clusters are removed without it. {cause}")
    confirm("Delete every local cluster, and all the data in there?", yes=yes)
    stop_background_server(home := Home(settings.home))
    if server := home.running_server():
        raise MoorageError(f"The server in the foreground (process {server.pid}) would start them again; stop it first")
    for name in rescue.remove_local_clusters(settings):
        say(f"Removed {name}")


def stop_background_server(home: Home) -> None:
    if (server := home.running_server()) and server.background:
        background.stop(home, server)
        say("Stopped the background server")


def local_clusters(client: Client) -> list[Cluster]:
    local = {template.uuid for template in client.templates.list() if template.driver == "local"}
    return [cluster for cluster in client.clusters.list() if cluster.cluster_template_id in local]


def _delete(client: Client, home: Home, clusters: list[Cluster], *, yes: bool, unjoin: bool) -> None:
    if not clusters:
        say("No local cluster to delete")
        return
    confirm(f"Delete {', '.join(cluster.name for cluster in clusters)}, and all the data in there?", yes=yes)
    doomed = {cluster.uuid for cluster in clusters}
    for federation in client.federations.list() if unjoin else ():
        if federation.hostcluster_id in doomed:
            say(f"Deleting the federation {federation.name}")
            client.federations.delete(federation.uuid)
        elif leaving := [uuid for uuid in federation.member_ids if uuid in doomed]:
            client.federations.update(federation.uuid, leave=leaving, wait=False)
    accepted = [(cluster, client.clusters.delete(cluster.uuid, wait=False)) for cluster in clusters]
    failures = []
    with Progress() as progress:
        for cluster, operation in accepted:
            try:
                if len(accepted) > 1:
                    progress.show(f"Deleting {cluster.name}")
                client.operations.wait(operation.id, on_progress=progress.follow)
                shell.forget_kubeconfig(home, cluster)
            except OperationFailedError as error:
                failures.append(str(error))
    if failures:
        raise MoorageError("\n".join(failures))
