"""`moorage up`: one cluster, and the background server that it needs."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from moorage.cli import connect, options, shell
from moorage.cli.armada.options import Target
from moorage.cli.cluster_file import spec as cluster_file
from moorage.cli.cluster_file.converge import Convergence
from moorage.cli.connect import ensure_server, listens
from moorage.cli.down import local_clusters, stop_background_server
from moorage.cli.options import DEFAULT_CLUSTER, DEFAULT_TEMPLATE, Wait, Yes, complete_cluster, complete_template
from moorage.cli.output import print_text
from moorage.cli.progress import Progress
from moorage.client import ApiError, Client, Cluster
from moorage.config import settings as settings_file
from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.server.home import Home

_TEMPLATE_HELP = f"Its template.  [default: {DEFAULT_TEMPLATE}]"
_NOTICE_SECONDS = 15
# These operations leave a cluster's status as it is.
_WITHOUT_STATUS = ("load-image", "apply", "snapshot")


@dataclass(kw_only=True)
class Shape:
    """None where the user did not say."""

    template: Annotated[str | None, typer.Option(help=_TEMPLATE_HELP, autocompletion=complete_template)] = None
    masters: Annotated[int | None, typer.Option(min=1, help="How many masters: an odd number.  [default: 1]")] = None
    nodes: Annotated[int | None, typer.Option(min=0, help="How many workers.  [default: 1]")] = None


def _print_schema(asked: bool) -> None:
    if asked:
        print(json.dumps(cluster_file.ClusterFile.model_json_schema(), indent=2))
        raise typer.Exit


def up(
    context: typer.Context,
    shape: Shape,
    name: Annotated[
        str | None,
        typer.Argument(help=f"The cluster's name.  [default: {DEFAULT_CLUSTER}]", autocompletion=complete_cluster),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", dir_okay=False, help="A YAML file that describes it.")
    ] = None,
    label: options.Labels = None,
    dry_run: options.PlanOnly = False,
    yes: Yes = False,
    wait: Wait = True,
    _: Annotated[
        bool, typer.Option("--schema", callback=_print_schema, is_eager=True, help="Print the file's JSON Schema.")
    ] = False,
) -> None:
    """Safe to repeat: a cluster that exists is brought to its file, and one whose create failed is made again."""
    labels, settings = options.pairs(label, "--label"), settings_file.load()
    if (file and not wait) or (dry_run and not file):
        raise typer.BadParameter("--dry-run needs --file, which cannot go with --no-wait")
    convergence = (
        Convergence(_overridden(cluster_file.read(file), shape, labels), Target(command=context)) if file else None
    )
    if convergence:
        spec = convergence.spec
        name, labels, shape = (
            name or spec.name,
            spec.all_labels(),
            Shape(template=spec.template, masters=spec.master_count, nodes=spec.node_count),
        )
    name, home = name or DEFAULT_CLUSTER, Home(settings.home)
    with Progress() as progress:
        if connect.is_local(settings):
            home.check_disk()
        started_server = ensure_server(settings, progress.show)
        client = connect.connect(settings)
        cluster = _existing(client, name, progress, clear=not dry_run)
        if dry_run and not cluster:
            print_text(f"{name} would be made, from the template {shape.template or DEFAULT_TEMPLATE}")
            return
        try:
            if is_new := cluster is None:
                cluster = _create(client, name, shape, labels, progress, wait=wait)
            assert cluster
            if not (is_new or convergence):
                _check_shape(client, cluster, shape)
            if cluster.is_stopped and not dry_run:
                client.clusters.start(cluster.uuid, wait=wait, on_progress=progress.follow)
                cluster = client.clusters.get(cluster.uuid)
            if wait and not (is_new or cluster.is_stopped):
                cluster = _wait_until_usable(client, cluster, progress, may_have_failed=bool(convergence or labels))
            if not (convergence or labels.items() <= cluster.labels.items()):
                cluster = client.clusters.update(
                    cluster.uuid, set_labels=labels, rollback=True, wait=wait, on_progress=progress.follow
                )
        except ApiError:
            # A refused request leaves nothing, not even a server with nothing to do.
            if started_server and not client.clusters.list():
                stop_background_server(home)
            raise
    if convergence:
        convergence.run(client, home, cluster, is_new=is_new, dry_run=dry_run, yes=yes)
    if not dry_run:
        _say_what_next(client, settings, client.clusters.get(cluster.uuid), name, wait=wait)


def _overridden(spec: cluster_file.ClusterFile, shape: Shape, labels: dict[str, str]) -> cluster_file.ClusterFile:
    flags = {"template": shape.template, "master_count": shape.masters, "node_count": shape.nodes}
    return spec.model_copy(
        update={key: value for key, value in flags.items() if value is not None} | {"labels": spec.labels | labels}
    )


def _say_what_next(client: Client, settings: Settings, cluster: Cluster, name: str, *, wait: bool) -> None:
    command = shell.own_command()
    if not wait:
        print_text(f"Cluster {cluster.name} is {cluster.status}. To wait for it: {command} up {name}")
        return
    shell.ensure_credentials(client, Home(settings.home), cluster, name)
    swarm = shell.is_swarm(cluster)
    shell.ensure_programs(settings, cluster.coe_version, swarm=swarm)
    first_command = "docker node ls" if swarm else f"kubectl get {'nodes' if cluster.node_count else 'namespaces'}"
    argument = "" if name == DEFAULT_CLUSTER else f" {name}"
    takes_all = not argument and cluster.uuid in {item.uuid for item in local_clusters(client)}
    print_text(
        f"\nCluster {cluster.name} is ready: {'Docker Swarm' if swarm else 'Kubernetes'} {cluster.coe_version}, "
        f"{_count(cluster.master_count, 'master')} and {_count(cluster.node_count, 'worker')}. Next:\n\n"
        f'  eval "$({command} env{argument})"\n'
        f"  {first_command}\n\n"
        f"The dashboard is at {connect.server_url(settings)}/ui; `{command} ui` opens it signed in.\n"
        f"When you are done: {command} down{' --all' if takes_all else argument}"
    )


def _existing(client: Client, name: str, progress: Progress, *, clear: bool) -> Cluster | None:
    try:
        cluster = client.clusters.get(name)
    except ApiError as error:
        if error.status != 404:
            raise
        return None
    if not cluster.status.startswith(("CREATE_FAILED", "DELETE_")):
        return cluster
    if clear:
        progress.show(f"Clearing away the earlier {name}, which is {cluster.status}")
        client.clusters.delete(cluster.uuid)
    return None


def _create(
    client: Client, name: str, shape: Shape, labels: dict[str, str], progress: Progress, *, wait: bool
) -> Cluster:
    return client.clusters.create(
        name,
        template=shape.template or DEFAULT_TEMPLATE,
        master_count=shape.masters or 1,
        node_count=1 if shape.nodes is None else shape.nodes,
        labels=labels,
        merge_labels=True,
        wait=wait,
        on_progress=progress.follow,
    )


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


def _wait_until_usable(client: Client, cluster: Cluster, progress: Progress, *, may_have_failed: bool) -> Cluster:
    """The server takes a moment to notice stopped machines, and to try a failed restart again."""
    deadline = time.monotonic() + _NOTICE_SECONDS
    while True:
        # Only an API on this machine is tried.
        is_local = urlsplit(address := cluster.api_address or "").hostname == "127.0.0.1"
        if cluster.status.endswith("_IN_PROGRESS"):
            changes = (item for item in client.operations.list(cluster.uuid) if item.action not in _WITHOUT_STATUS)
            client.operations.wait(next(changes).id, on_progress=progress.follow)
        elif (may_have_failed or cluster.status.endswith("_COMPLETE")) and (not is_local or listens(address)):
            return cluster
        elif time.monotonic() > deadline:
            cause = cluster.status_reason if cluster.status.endswith("_FAILED") else "its API does not answer"
            raise MoorageError(f"The cluster {cluster.name} is {cluster.status}: {cause}")
        else:
            time.sleep(0.2)
        cluster = client.clusters.get(cluster.uuid)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
