"""Commands for users' own servers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli import connect, options, shell
from moorage.cli.connect import ensure_server
from moorage.cli.options import Format, Output, Project, Yes
from moorage.cli.output import confirm, print_record, print_records, say
from moorage.cli.progress import Progress
from moorage.cli.ssh_config import Destination, SshConfig, Way, destination
from moorage.client import ApiError, Client, Host
from moorage.config import settings as settings_file
from moorage.model.errors import MoorageError

app = options.group()
HostName = Annotated[str, typer.Argument(help="The host's name or address.")]
PoolName = Annotated[str, typer.Argument(help="The pool.")]
_COLUMNS = {name.upper(): name for name in ("name", "address", "pool", "state", "node", "problem")}
_POOL_COLUMNS = {"POOL": "name", "HOSTS": "hosts", "FREE": "free", "LENT TO": "projects"}
_MOST_CHARACTERS = 1_000_000
# After one of these refusals, the user's next key is tried.
_WRONG_KEY = re.compile("The login .* was refused|The private key ")


_file = partial(typer.Option, exists=True, dir_okay=False)


@dataclass(kw_only=True)
class Access:
    user: Annotated[str | None, typer.Option(help="Whom to log in as.")] = None
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The port of SSH.")] = None
    key: Annotated[Path | None, _file(help="A private key with no passphrase. It is stored encrypted.")] = None
    agent: Annotated[bool, typer.Option("--agent", help="Use this shell's SSH agent, and store no key.")] = False
    jump: Annotated[str | None, typer.Option(metavar="[USER@]HOST[:PORT]", help="Jump hosts, as for ssh -J.")] = None
    sudo: Annotated[bool | None, typer.Option(help="By default, every user but root uses sudo.")] = None
    ssh_config: Annotated[Path | None, _file(help="In place of ~/.ssh/config.")] = None


@dataclass(kw_only=True)
class OneHost:
    name: Annotated[str | None, typer.Option(help="Its name, if not its address.")] = None
    host_key: Annotated[str | None, typer.Option(help="Its public key, or a fingerprint such as SHA256:...")] = None
    node_address: Annotated[str | None, typer.Option(help="The IPv4 address that other hosts call.")] = None


@app.command("add")
def add_hosts(
    access: Access,
    one: OneHost,
    addresses: Annotated[list[str] | None, typer.Argument(metavar="[USER@]HOST[:PORT]...", show_default=False)] = None,
    file: Annotated[Path | None, _file("--file", "-f", help="More of them, one on each line.")] = None,
    pool: Annotated[str | None, typer.Option(help="The pool that they join.  [default: default]")] = None,
    yes: Yes = False,
    output: Output = Format.TABLE,
) -> None:
    """Check servers, and register them. What no option says comes from ~/.ssh/config."""
    targets = list(dict.fromkeys([*map(destination, addresses or ()), *(_listed(file) if file else ())]))
    if not targets:
        raise typer.BadParameter("give at least one address, or a --file that has one")
    if len(targets) > 1 and one != OneHost():
        raise typer.BadParameter("--name, --host-key and --node-address are for one host")
    settings = settings_file.load()
    if access.agent and not connect.is_local(settings):
        raise MoorageError("The server is on another machine, so it cannot use this agent; give a --key")
    config = SshConfig(
        file=access.ssh_config, key=access.key, agent=access.agent, server_is_here=connect.is_local(settings)
    )
    targets = [Destination(item.host, item.user or access.user, item.port or access.port) for item in targets]
    routes = [config.route(target, access.jump) for target in targets]
    with Progress() as progress:
        ensure_server(settings, progress.show)
    client, added, trusted = connect.connect(settings), [], set[str]()
    for target, route in zip(targets, routes, strict=True):
        name = one.name or re.sub("[^a-z0-9]+", "-", f"{target.host.lower()[:44]}-{target.port or ''}").strip("-")
        try:
            added.append(_add(client, route, replace(one, name=name), pool, access.sudo, trusted, yes))
        except ApiError as error:
            if error.status not in (400, 409):
                raise
            say(f"Not added: {target.host}. {error}")
    if added:
        print_records(added, _COLUMNS, output)
    if len(added) < len(targets):
        raise MoorageError(f"{len(targets) - len(added)} of {len(targets)} could not be added")
    if not pool and (free := next(item.free for item in client.hosts.pools() if item.name == added[0].pool)) > 1:
        shape = f"--template hosts-{options.DEFAULT_TEMPLATE} --nodes {free - 1}"
        say(f"\nTo make a cluster of them: {shell.own_command()} up {shape}")


@app.command("list")
def list_hosts(output: Output = Format.TABLE) -> None:
    """List the hosts."""
    print_records(connect.connect().hosts.list(), _COLUMNS, output)


@app.command("show")
def show_host(host: HostName, output: Output = Format.TABLE) -> None:
    """Show a host, as it was when it was last checked."""
    print_record(connect.connect().hosts.get(host), output)


@app.command("check")
def check_host(host: HostName, output: Output = Format.TABLE) -> None:
    """Take off what a cluster has left on a host, and check it again."""
    print_record(found := connect.connect().hosts.check(host), output)
    if found.problem:
        raise MoorageError(found.problem)


@app.command("remove")
def remove_host(
    host: HostName, force: Annotated[bool, typer.Option("--force", help="Even if it could not be cleaned.")] = False
) -> None:
    """Forget a host that no cluster uses, with its keys."""
    connect.connect().hosts.remove(host, force=force)
    say(f"Removed the host {host}")


@app.command("pools")
def list_pools(output: Output = Format.TABLE) -> None:
    """List the pools that you may use. A template names one as its flavor."""
    print_records(connect.connect().hosts.pools(), _POOL_COLUMNS, output)


@app.command("lend")
def lend_pool(pool: PoolName, project: Project) -> None:
    """Let a project make clusters of a pool's hosts. That makes its members root on them."""
    connect.connect().hosts.lend(pool, project)
    say(f"The pool {pool} is lent to the project {project}")


@app.command("reclaim")
def reclaim_pool(pool: PoolName, project: Project) -> None:
    """End a loan. The project's clusters keep the hosts that they have."""
    connect.connect().hosts.reclaim(pool, project)
    say(f"The pool {pool} is no longer lent to the project {project}")


def _listed(file: Path) -> list[Destination]:
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        text = opened.read(_MOST_CHARACTERS + 1)
    if len(text) > _MOST_CHARACTERS:
        raise MoorageError(
            f"{file} has more than {_MOST_CHARACTERS:,} characters, which is too many for a list of hosts"
        )
    if "\0" in text:
        raise MoorageError(f"{file} is not UTF-8 text; save it as UTF-8")
    found: list[Destination] = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            found += map(destination, filter(None, [line.partition("#")[0].strip()]))
        except MoorageError as error:
            raise MoorageError(f"{file}, line {number}: {error}") from None
    return found


def _add(
    client: Client,
    route: Sequence[Sequence[Way]],
    one: OneHost,
    pool: str | None,
    sudo: bool | None,
    trusted: set[str],
    yes: bool,
) -> Host:
    refusals = []
    for ways in product(*route):
        logins = [way.login for way in ways]
        logins[-1] = replace(logins[-1], host_key=one.host_key or logins[-1].host_key)
        try:
            # One at a time, so that nothing logs in to a jump host before its key is accepted.
            for index in (index for index, login in enumerate(logins) if not login.host_key):
                shown = client.hosts.scan(logins[index], jump_hosts=logins[:index])[-1]
                if shown.host_key not in trusted:
                    say(f"{shown.address} shows the {shown.host_key.split()[0]} key {shown.fingerprint}")
                    confirm("Is that its key?", yes=yes)
                    trusted.add(shown.host_key)
                logins[index] = replace(logins[index], host_key=shown.host_key)
            *jumps, login = logins
            host = client.hosts.add(
                login, jump_hosts=jumps, name=one.name, pool=pool, sudo=sudo, node_address=one.node_address
            )
        except ApiError as error:
            if not _WRONG_KEY.match(str(error)):
                raise
            refusals.append(f"With {ways[-1].source}: {error}")
        else:
            say(
                "\n".join(
                    [f"Added {host.name}, with {ways[-1].source}", *(f"  Warning: {text}" for text in host.warnings)]
                )
            )
            return host
    raise ApiError(400, ". ".join(refusals))
