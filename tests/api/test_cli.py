import json
import os
import pty
import shlex
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from moorage.cli import shell
from moorage.server.home import Home
from moorage.util.files import write_private
from tests.support.server import MOORAGE, Server


@pytest.fixture
def cli(server, token, client):
    return lambda *arguments, env=None, **options: server.cli(
        *arguments, env={"MOORAGE_TOKEN": token, **(env or {})}, **options
    )


def test_a_clusters_life(cli):
    cli("template", "create", "own", "--image", "ubuntu", "--label", "a=x=y")
    assert json.loads(cli("template", "show", "own", "-o", "json").stdout)["labels"] == {"a": "x=y"}
    created = cli("cluster", "create", "c", "--template", "own", "--nodes", "2", "-o", "json")
    assert json.loads(created.stdout)["status"] == "CREATE_COMPLETE"
    assert "Starting the node group default-worker" in created.stderr
    heading, row = cli("cluster", "list").stdout.splitlines()
    assert heading.index("STATUS") == row.index("CREATE_COMPLETE")
    operation = cli("cluster", "delete", "c", "--no-wait").stdout.strip()
    cli("operation", "wait", operation)
    assert "The cluster is deleted" in cli("operation", "show", operation).stdout
    cli("template", "delete", "own")


def test_output_is_utf_8_whatever_the_locale(cli, client):
    client.templates.create("accented", image_id="ubuntu", labels={"team": "größe"})
    only_ascii = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "größe" in cli("template", "show", "accented", env=only_ascii).stdout


def test_a_failure_is_one_message_on_standard_error(cli):
    result = cli("cluster", "create", "failing", "--template", "plain", status=1)
    assert result.stdout == ""
    assert result.stderr.count("it was told to fail") == 1
    assert result.stderr.splitlines()[-1].startswith("Error: The create of failing failed: default-master.0")


@pytest.mark.parametrize(
    "arguments",
    [("nope",), ("up", "--nodes", "-1"), ("down", "c", "--all"), ("cluster", "create", "c", "--label", "x")],
)
def test_wrong_usage_exits_with_2(server, arguments):
    assert "Usage:" in server.cli(*arguments, status=2).stderr


def test_with_nothing_to_delete_no_server_is_started(tmp_path):
    idle = Server(tmp_path)
    idle.env.pop("MOORAGE_DATABASE_URL", None)  # A shared database would have to be asked.
    idle.cli("down", "--all")
    assert not idle.home.path.exists()


def test_env_renews_a_kubeconfig_that_is_no_longer_trusted(server, cli, client, tmp_path):
    def exported():
        lines = cli("env", "renewed", env={"MOORAGE_OFFLINE": "true"}).stdout.splitlines()
        return dict(shlex.split(line)[1].split("=", 1) for line in lines)

    client.clusters.create("renewed", template="plain")
    variables = exported()
    assert variables.keys() == {
        "MOORAGE_URL",
        "MOORAGE_TOKEN",
        "OS_CLOUD",
        "OS_CLIENT_CONFIG_FILE",
        "KUBECONFIG",
        "PATH",
    }
    assert variables["MOORAGE_URL"] == server.url
    path = server.home.kubeconfigs / "renewed.yaml"
    first = yaml.safe_load(path.read_text())
    first["contexts"][0]["context"]["namespace"] = "chosen"
    path.write_text(yaml.safe_dump(first))
    exported()
    assert yaml.safe_load(path.read_text()) == first

    client.clusters.delete("renewed")
    client.clusters.create("renewed", template="plain")
    exported()
    second = yaml.safe_load(path.read_text())
    assert second["users"] != first["users"]
    assert second["clusters"] != first["clusters"]
    assert second["contexts"] == first["contexts"]


def test_down_asks_first_on_a_terminal(server, token, client):
    client.clusters.create("asked", template="plain")
    for answer, left in ((b"n\n", 1), (b"y\n", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        env = server.env | {"MOORAGE_TOKEN": token}
        result = subprocess.run([MOORAGE, "down", "asked"], stdin=terminal, env=env, capture_output=True, text=True)
        os.close(keyboard)
        os.close(terminal)
        assert "Delete asked" in result.stderr
        assert len(client.clusters.list()) == left


def test_the_shell_completes_cluster_names(cli, client):
    client.clusters.create("completed", template="plain")
    env = {"_MOORAGE_COMPLETE": "complete_bash", "COMP_WORDS": "moorage cluster show com", "COMP_CWORD": "3"}
    assert cli(env=env).stdout.split() == ["completed"]


def test_ports_are_refused_on_another_driver_and_labels_cannot_steer_the_terminal(cli):
    assert (
        "for the local driver"
        in cli("cluster", "create", "c", "--template", "plain", "--label", "local_ports=1:2", status=1).stderr
    )
    cli("cluster", "create", "odd", "--template", "plain", "--label", "note=\x1b[2J")
    assert "note=\\x1b[2J" in cli("cluster", "show", "odd").stdout


def test_deleting_a_cluster_with_no_api_keeps_the_kubeconfig_of_its_namesake(tmp_path):
    home = Home(tmp_path)
    write_private(path := home.kubeconfigs / "twin.yaml", "server: https://127.0.0.1:6443\n")
    for address, is_kept in ((None, True), ("https://127.0.0.1:7443", True), ("https://127.0.0.1:6443", False)):
        shell.forget_kubeconfig(home, SimpleNamespace(name="twin", uuid="1", api_address=address))
        assert path.exists() == is_kept
