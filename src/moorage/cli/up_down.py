"""`up` and `down`: one cluster, and the background server that it needs."""

import time
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

import typer

from moorage.cli import connect, shell
from moorage.cli.options import DEFAULT_CLUSTER, DEFAULT_TEMPLATE, Wait, Yes, complete_cluster, complete_template
from moorage.cli.output import confirm, say
from moorage.cli.own_server import ensure_server, listens
from moorage.cli.progress import Progress
from moorage.client import ApiError, Client, Cluster, OperationFailedError
from moorage.config import settings as settings_file
from moorage.model.errors import MoorageError
from moorage.server import background
from moorage.server.home import Home

_TEMPLATE_HELP = f"Its template.  [default: {DEFAULT_TEMPLATE}]"
_NOTICE_SECONDS = 15
# These operations leave a cluster's status as it is.
_WITHOUT_STATUS = ("load-image", "apply")


@dataclass(kw_only=True)
class Shape:
    """None where the user did not say."""

    template: Annotated[str | None, typer.Option(help=_TEMPLATE_HELP, autocompletion=complete_template)] = None
    masters: Annotated[int | None, typer.Option(min=1, help="How many masters: an odd number.  [default: 1]")] = None
    nodes: Annotated[int | None, typer.Option(min=0, help="How many workers.  [default: 1]")] = None


def up(
    shape: Shape,
    name: Annotated[str, typer.Argument(help="The cluster's name.", autocompletion=complete_cluster)] = DEFAULT_CLUSTER,
    wait: Wait = True,
) -> None:
    """Safe to repeat: it waits for a cluster that exists, and makes again one whose create failed."""
    settings = settings_file.load()
    home = Home(settings.home)
    with Progress() as progress:
        started_server = ensure_server(settings, progress)
        client = connect.connect(settings)
        try:
            cluster = _ensure_cluster(client, name, shape, progress, wait=wait)
        except ApiError:
            # A refused request leaves nothing, not even a server with nothing to do.
            if started_server and not client.clusters.list():
                _stop_background_server(home)
            raise
        if wait:
            shell.ensure_credentials(client, home, cluster, name)
    command = shell.own_command()
    if not wait:
        print(f"Cluster {cluster.name} is {cluster.status}. To wait for it: {command} up {name}")
        return
    swarm = shell.is_swarm(cluster)
    shell.ensure_programs(settings, cluster.coe_version, swarm=swarm)
    first_command = "docker node ls" if swarm else f"kubectl get {'nodes' if cluster.node_count else 'namespaces'}"
    argument = "" if name == DEFAULT_CLUSTER else f" {name}"
    takes_all = not argument and cluster.uuid in {item.uuid for item in _local_clusters(client)}
    print(
        f"\nCluster {cluster.name} is ready: {'Docker Swarm' if swarm else 'Kubernetes'} {cluster.coe_version}, "
        f"{_count(cluster.master_count, 'master')} and {_count(cluster.node_count, 'worker')}. Next:\n\n"
        f'  eval "$({command} env{argument})"\n'
        f"  {first_command}\n\n"
        f"The dashboard is at {connect.server_url(settings)}/ui; `{command} ui` opens it signed in.\n"
        f"When you are done: {command} down{' --all' if takes_all else argument}"
    )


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
    with Progress() as progress:
        started_server = ensure_server(settings, progress)
    try:
        client = connect.connect(settings)
        clusters = [client.clusters.get(name)] if name else _local_clusters(client)
        _delete(client, home, clusters, yes=yes, unjoin=everything)
    finally:
        if started_server:
            _stop_background_server(home)
    if name is None:
        _stop_background_server(home)
        if server := home.running_server():
            say(f"The server in the foreground (process {server.pid}) is left running")


def _stop_background_server(home: Home) -> None:
    if (server := home.running_server()) and server.background:
        background.stop(home, server)
        say("Stopped the background server")


def _ensure_cluster(client: Client, name: str, shape: Shape, progress: Progress, *, wait: bool) -> Cluster:
    try:
        cluster = client.clusters.get(name)
    except ApiError as error:
        if error.status != 404:
            raise
        cluster = None
    if cluster and cluster.status.startswith(("CREATE_FAILED", "DELETE_")):
        progress.show(f"Clearing away the earlier {name}, which is {cluster.status}")
        client.clusters.delete(cluster.uuid)
        cluster = None
    if cluster is None:
        return client.clusters.create(
            name,
            template=shape.template or DEFAULT_TEMPLATE,
            master_count=shape.masters or 1,
            node_count=1 if shape.nodes is None else shape.nodes,
            wait=wait,
            on_progress=progress.follow,
        )
    _check_shape(client, cluster, shape)
    return _wait_until_usable(client, cluster, progress) if wait else cluster


def _check_shape(client: Client, cluster: Cluster, shape: Shape) -> None:
    wanted_template = shape.template and client.templates.get(shape.template).uuid
    for option, wanted, actual in (
        ("--template", wanted_template, cluster.cluster_template_id),
        ("--masters", shape.masters, cluster.master_count),
        ("--nodes", shape.nodes, cluster.node_count),
    ):
        if wanted is not None and wanted != actual:
            raise MoorageError(
                f"The cluster {cluster.name} already exists, with {option} {actual}; "
                f"choose another name, or see: moorage cluster update --help, moorage down {cluster.name}"
            )


def _wait_until_usable(client: Client, cluster: Cluster, progress: Progress) -> Cluster:
    """The server takes a moment to notice stopped machines, and to try a failed restart again."""
    deadline = time.monotonic() + _NOTICE_SECONDS
    while True:
        # Only an API on this machine is tried.
        is_local = urlsplit(address := cluster.api_address or "").hostname == "127.0.0.1"
        if cluster.status.endswith("_IN_PROGRESS"):
            changes = (item for item in client.operations.list(cluster.uuid) if item.action not in _WITHOUT_STATUS)
            client.operations.wait(next(changes).id, on_progress=progress.follow)
        elif cluster.status.endswith("_COMPLETE") and (not is_local or listens(address)):
            return cluster
        elif time.monotonic() > deadline:
            cause = cluster.status_reason if cluster.status.endswith("_FAILED") else "its API does not answer"
            raise MoorageError(f"The cluster {cluster.name} is {cluster.status}: {cause}")
        else:
            time.sleep(0.2)
        cluster = client.clusters.get(cluster.uuid)


def _local_clusters(client: Client) -> list[Cluster]:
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
                progress.show(f"Deleting {cluster.name}")
                client.operations.wait(operation.id, on_progress=progress.follow)
                shell.forget_kubeconfig(home, cluster)
            except OperationFailedError as error:
                failures.append(str(error))
    if failures:
        raise MoorageError("\n".join(failures))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
