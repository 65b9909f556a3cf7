import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli import admin_token, connect, shell
from moorage.cli.options import DEFAULT_CLUSTER, complete_cluster
from moorage.cli.output import say
from moorage.client import Client, Cluster
from moorage.config import settings as settings_file
from moorage.server.home import CLOUD, Home


def env(
    name: Annotated[
        str | None,
        typer.Argument(help="The cluster; by default demo, or the only one.", autocompletion=complete_cluster),
    ] = None,
) -> None:
    """Use it as: eval "$(moorage env)". It renews the kubeconfig, or a swarm's certificate, when that is due."""
    settings = settings_file.load()
    home = Home(settings.home)
    variables: dict[str, object] = {}
    kept = shell.kept_credentials(home, name or DEFAULT_CLUSTER)
    version = None
    if connect.is_local(settings) and not home.running_server() and kept:
        what = "kubeconfig" if "KUBECONFIG" in kept else "certificate"
        say(f"Warning: no server is running, so the {what} was not checked; `moorage server start` starts one")
        url, token = home.last_url(), settings.token or next(iter(admin_token.earlier(home)), None)
        variables |= kept
    else:
        url, token = connect.endpoint(settings)
        client = connect.connect(settings)
        if cluster := client.clusters.get(name) if name else _default_cluster(client):
            variables |= shell.ensure_credentials(client, home, cluster, name or cluster.name)
            version = cluster.coe_version
    if connect.is_local(settings) and not settings.keystone_url:
        variables |= {"OS_CLOUD": CLOUD, "OS_CLIENT_CONFIG_FILE": home.clouds}
    swarm = "DOCKER_HOST" in variables
    if not swarm and shell.points_at_a_swarm(home):
        print("unset DOCKER_HOST DOCKER_TLS_VERIFY DOCKER_CERT_PATH")
    programs = shell.ensure_programs(settings, version, swarm=swarm)
    others = [entry for entry in os.get_exec_path() if Path(entry).parent != programs.parent]
    variables["PATH"] = os.pathsep.join([str(programs), *others])
    for variable, value in {"MOORAGE_URL": url, "MOORAGE_TOKEN": token, **variables}.items():
        print(f"export {variable}={shlex.quote(str(value or ''))}")


def _default_cluster(client: Client) -> Cluster | None:
    clusters = [cluster for cluster in client.clusters.list() if cluster.api_address]
    if any(cluster.name == DEFAULT_CLUSTER for cluster in clusters):
        return client.clusters.get(DEFAULT_CLUSTER)
    if len(clusters) == 1:
        return clusters[0]
    names = ", ".join(cluster.name for cluster in clusters[:10])
    say(f"KUBECONFIG is not set: {f'name one of {names}' if names else 'no cluster has an API yet'}")
    return None
