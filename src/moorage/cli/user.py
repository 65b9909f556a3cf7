import sys
from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.connect import connect, server_url
from moorage.cli.options import Format, Output, Yes
from moorage.cli.output import confirm, print_json, print_record, print_records, print_text, say
from moorage.client import log_in
from moorage.config import settings
from moorage.model.identity import Role

app = options.group()
UserName = Annotated[str, typer.Argument(help="The user's name or id.")]
_COLUMNS = {"NAME": "name", "ID": "id", "PROJECT": "project_name", "PROJECT ID": "project_id", "ROLE": "role"}


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="The user's name.")],
    project: Annotated[str, typer.Option(help="Their project. A new name makes it.")],
    role: Annotated[Role, typer.Option(help="An admin is one in every project.")] = Role.MEMBER,
    output: Output = Format.TABLE,
) -> None:
    """Add a user, and print their password and a token, this once."""
    print_record(connect().users.add(name, project=project, role=role), output)


@app.command("list")
def list_users(output: Output = Format.TABLE) -> None:
    """List the users."""
    print_records(connect().users.list(), _COLUMNS, output)


@app.command()
def show(name: UserName, output: Output = Format.TABLE) -> None:
    """Show one user."""
    print_record(connect().users.get(name), output)


@app.command()
def update(
    name: UserName,
    project: Annotated[str | None, typer.Option(help="Another project.")] = None,
    role: Annotated[Role | None, typer.Option(help="Another role.")] = None,
    output: Output = Format.TABLE,
) -> None:
    """Change a user's project or role, and revoke their tokens."""
    options.require_change(project, role)
    print_records(connect().users.update(name, project=project, role=role), _COLUMNS, output)


@app.command()
def delete(name: UserName, yes: Yes = False) -> None:
    """Delete a user. What they made stays with the project."""
    client = connect()
    user = client.users.get(name)
    confirm(f"Delete the user {user.name}?", yes=yes)
    client.users.delete(user.id)
    say(f"Deleted the user {user.name}")


@app.command()
def reset_password(name: UserName, output: Output = Format.TABLE) -> None:
    """Print a new password for a user, revoke their tokens, and end a lockout."""
    password = connect().users.reset_password(name)
    _print_secret(password, {"password": password}, output)


@app.command()
def token(
    name: UserName,
    lifetime: Annotated[str | None, typer.Option(help="How long it works, such as 30m or 90d.")] = None,
    output: Output = Format.TABLE,
) -> None:
    """Print a new token for a user."""
    span = options.duration(lifetime, "--lifetime") if lifetime else None
    issued = connect().users.issue_token(name, lifetime=span)
    _print_secret(issued.token, issued.raw, output)


@app.command()
def revoke(name: UserName) -> None:
    """Revoke all of a user's tokens. Their password still works."""
    connect().users.revoke_tokens(name)
    say(f"Revoked the tokens of {name}")


@app.command()
def login(name: UserName, output: Output = Format.TABLE) -> None:
    """Print a token for MOORAGE_TOKEN. The password is asked for, or read from standard input."""
    url = server_url(settings.load())
    password = typer.prompt("Password", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    issued = log_in(url, name, password.strip())
    _print_secret(issued.token, issued.raw, output)


def _print_secret(text: str, record: object, output: Format) -> None:
    if output is Format.JSON:
        print_json(record)
    else:
        print_text(text)
