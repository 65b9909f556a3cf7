"""Names that end up in paths, users' text on a terminal, and an admin's reach into federations."""

import ast

import pytest

from moorage.client import ApiError
from tests.support.server import REPOSITORY


@pytest.mark.parametrize("name", ["a/b", "..", "detail", "0" * 32])
def test_a_name_that_no_path_can_hold_is_refused(client, name):
    client.clusters.create("c", template="plain")
    client.federations.create("f", host="c")
    attempts = [
        lambda: client.templates.create(name, image_id="ubuntu"),
        lambda: client.templates.update("plain", name=name),
        lambda: client.clusters.create(name, template="plain"),
        lambda: client.clusters.update("c", name=name),
        lambda: client.federations.create(name, host="c"),
        lambda: client.federations.update("f", name=name),
        *[lambda: client.nodegroups.create("c", name)] * (name != "detail"),
    ]
    for attempt in attempts:
        with pytest.raises(ApiError, match="name") as refusal:
            attempt()
        assert refusal.value.status == 400


def test_such_a_name_that_is_stored_works_by_uuid(server, client):
    uuid = client.templates.get("plain").uuid
    server.sql(f"UPDATE cluster_templates SET name = 'a/b' WHERE uuid = '{uuid}'")
    assert client.templates.update(uuid, tags="kept").name == "a/b"
    assert client.clusters.create("c", template=uuid).status == "CREATE_COMPLETE"
    assert client.templates.update(uuid, name="a-b").name == "a-b"


def test_an_admin_frees_a_cluster_from_another_projects_federation(server, client, project):
    host, member = (client.clusters.create(name, template="plain") for name in ("host", "member"))
    fleet = client.federations.create("fleet", host="host", members=["member"])
    with server.client(server.add_user(f"admin-{project}", f"admins-{project}", "admin")) as admin:
        assert fleet.uuid in [item.uuid for item in admin.federations.list()]
        own = admin.clusters.create("own", template=host.cluster_template_id)
        with pytest.raises(ApiError, match="There is no federation"):
            admin.federations.update(fleet.uuid, join=[own.uuid])
        admin.federations.update(fleet.uuid, leave=[member.uuid])
        admin.clusters.delete(member.uuid)
        admin.federations.delete(fleet.uuid)
        admin.clusters.delete(host.uuid)
    assert (client.federations.list(), client.clusters.list()) == ([], [])


def test_users_text_does_not_steer_the_terminal(server, client, token):
    client.templates.create("next", image_id="ok-1.35", master_lb_enabled=True)
    client.clusters.create("c", template="plain", labels={"note": "\x1b[2J"})
    client.nodegroups.create("c", "odd\x9b2J")
    for command, escaped in (("cluster show c", r"\x1b[2J"), ("cluster upgrade c next --dry-run", r"odd\x9b2J")):
        printed = server.cli(*command.split(), env={"MOORAGE_TOKEN": token}).stdout
        assert escaped in printed
        assert not {"\x1b", "\x9b"} & set(printed)


def test_commands_print_formatted_text_only_through_printable():
    """`moorage env` is read by a shell, and the version is our own."""
    paths = (REPOSITORY / "src/moorage/cli").rglob("*.py")
    calls = [
        f"{path.name}:{node.lineno}"
        for path in paths
        if path.name not in ("output.py", "env.py", "main.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print"
        if any(isinstance(part, ast.JoinedStr) for part in ast.walk(node))
    ]
    assert calls == []
