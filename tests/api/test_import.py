"""`moorage import magnum` on its bad days. It needs no cloud for these, and tests/importing has the real Magnum."""

import json
import uuid

import pytest

from moorage.model.errors import MoorageError
from moorage.operations.magnum import source
from tests.support.magnum_database import MagnumDatabase
from tests.support.server import Server, free_port


@pytest.fixture
def server(tmp_path):
    cloud = {"keystone_url": f"http://127.0.0.1:{free_port()}", "openstack_cloud": "unused"}
    server = Server(tmp_path, enabled_drivers="cluster_api,magnum_heat", **cloud)
    server.cli("db", "upgrade")
    return server


@pytest.fixture
def magnum(tmp_path):
    return MagnumDatabase(tmp_path)


def outcomes(result):
    return {item["name"]: (item["outcome"], item["made_by"]) for item in json.loads(result.stdout)["clusters"]}


def test_each_maker_is_told_apart_and_what_cannot_come_is_named(server, magnum):
    template = magnum.template()
    for name, stack_id in (("old", str(uuid.uuid4())), ("class", "kube-a1b2c"), ("chart", "chart-x7k2m9q4r8tz")):
        magnum.cluster(name, template, stack_id)
    magnum.cluster("busy", template, "kube-busy1", status="UPDATE_IN_PROGRESS")
    magnum.cluster("keyless", template, "kube-lost1")
    magnum.sql("UPDATE x509keypair SET private_key_passphrase = 'wrong' WHERE id > 16")
    before = magnum.path.read_bytes()
    result = magnum.take_over(server, "-o", "json")
    assert outcomes(result) == {
        "old": ("new", "heat"),
        "class": ("new", "magnum-cluster-api"),
        "chart": ("new", "magnum-capi-helm"),
        **dict.fromkeys(("busy", "keyless"), ("left out", "")),
    }
    assert magnum.path.read_bytes() == before
    assert b"PRIVATE KEY" not in server.stored()

    magnum.sql("UPDATE nodegroup SET node_count = 5 WHERE stack_id = 'kube-a1b2c' AND role = 'worker'")
    again = outcomes(magnum.take_over(server, "-o", "json"))
    assert [again[name][0] for name in ("old", "class")] == ["unchanged", "refreshed"]
    assert server.sql("SELECT max(node_count) FROM nodegroups") == [(5,)]


def test_a_failure_leaves_nothing(server, magnum):
    template = magnum.template()
    magnum.cluster("first", template, "kube-first")
    twice = magnum.cluster("second", template, "kube-other")
    magnum.group(twice, "default-worker")
    assert "nothing was imported" in magnum.take_over(server, status=1).stderr
    assert server.sql("SELECT count(*) FROM clusters UNION SELECT count(*) FROM cluster_templates") == [(0,)]


def test_a_wrong_choice_or_a_missing_driver_is_named(server, magnum):
    template = magnum.template()
    for stack_id in ("kube-aaaaa", "kube-bbbbb"):
        magnum.cluster("twin", template, stack_id)
    for options, env, words in (
        (["--cluster", "twin"], {}, "2 clusters are named 'twin'"),
        (["--cluster", "none"], {}, "no such cluster"),
        (["--project", "alice"], {}, "nothing of a project with the id 'alice'"),
        (["--database-url", "oracle://a:hidden@b/c"], {}, "must be named by a URL of mysql"),
        ([], {"MOORAGE_ENABLED_DRIVERS": "magnum_heat"}, "enabled_drivers: cluster_api"),
    ):
        assert words in magnum.take_over(server, *options, env=env, status=1).stderr


def test_magnums_settings_are_read_as_oslo_reads_them(tmp_path):
    (main := tmp_path / "magnum.conf").write_bytes(
        "\ufeff[DEFAULT]\r\npassword = no\r\n[Database]\r\n# connection = x\r\nconnection = sqlite:///old\r\n"
        "[keystone_authtoken]\r\nauth_uri = http://keystone/\r\n"
        "admin_user: magnum\r\nadmin_password = 'a$$b%c#'\r\n".encode()
    )
    (later := tmp_path / "later.conf").write_text('[database]\nconnection="sqlite:///new"\n')
    found = source.read([main, later])
    assert (found.database_url, found.certificate_store) == ("sqlite:///new", "barbican")
    assert [found.login[name] for name in ("auth_url", "username", "password")] == [
        "http://keystone/v3",
        "magnum",
        "a$b%c#",
    ]
    for text, words in (("[a]\nsecret", "Line 2 of"), ("a = b", "Line 1 of"), ("[database]", "has no connection")):
        later.write_text(text)
        with pytest.raises(MoorageError, match=words) as refusal:
            source.read([later])
        assert "secret" not in str(refusal.value)
