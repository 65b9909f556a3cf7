"""Registering hosts, as users do it and get it wrong."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from moorage.client import ApiError
from tests.hosts.rack import new_key
from tests.support.server import eventually


@pytest.fixture(scope="module")
def running(rack, new_server):
    with rack.machines(2) as machines, new_server() as (server, client):
        yield server, client, machines


@pytest.fixture
def client(running):
    yield (client := running[1])
    for item in client.hosts.list():
        client.hosts.remove(item.name)


@pytest.fixture
def add(running, client, rack):
    def run(*arguments, key=rack.key, config="/dev/null", **options):
        given = ["--key", key] if key else []
        return (
            running[0].cli("host", "add", *arguments, *given, "--ssh-config", config, "--user=root", **options).stderr
        )

    return run


@pytest.mark.main_path
def test_a_key_is_shown_and_pinned_and_a_changed_one_is_refused(running, client, add, rack):
    server, _, (machine, _) = running
    listing = ["ssh-keygen", "-l", "-f", machine.root / "etc/ssh/key.pub"]
    fingerprint = subprocess.check_output(listing, text=True).split()[1]
    assert f"shows the ssh-ed25519 key {fingerprint}, and not SHA256:x" in add(
        machine.address, "--host-key=SHA256:x", status=1
    )
    assert fingerprint in add(machine.address)
    secret = rack.key.read_text().splitlines()[3]
    assert secret.encode() not in server.stored() + server.log.read_bytes()
    assert secret not in str(client.hosts.get(machine.address).raw)

    machine.new_host_key()
    assert "another key than the one that is pinned" in client.hosts.check(machine.name).problem
    assert "another key than the one that is pinned" in add(machine.address, status=1)


def test_the_users_ssh_config_gives_the_user_the_key_the_jump_host_and_known_keys(running, client, rack, tmp_path):
    server, _, (jump, machine) = running
    (known := tmp_path / "known").write_text(f"{machine.address} {machine.host_key}\n{jump.address} {jump.host_key}\n")
    (config := tmp_path / "config").write_text(
        f"Host web1\n HostName {machine.address}\n User ops\n ProxyJump root@{jump.address}\n"
        f"Host odd\n ProxyCommand touch {tmp_path}/ran\n"
        f"Host *\n IdentityFile {new_key(tmp_path / 'wrong')}\n IdentityFile {rack.key}\n UserKnownHostsFile {known}\n"
    )
    before = jump.logins()
    assert "shows" not in server.cli("host", "add", "web1", "--ssh-config", config).stderr
    added = client.hosts.get("web1").raw
    assert (added["user"], added["sudo"], added["jump_hosts"]) == ("ops", True, [jump.address])
    assert jump.logins() > before
    assert "no ProxyCommand" in server.cli("host", "add", "odd", "--ssh-config", config, status=1).stderr
    assert not (tmp_path / "ran").exists()


def test_an_agent_serves_in_place_of_a_key(running, client, add, rack, tmp_path_factory):
    socket = tmp_path_factory.mktemp("a") / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(socket.exists, "the agent")
            subprocess.run(["ssh-add", "-q", rack.key], env={"SSH_AUTH_SOCK": socket, "PATH": "/usr/bin"}, check=True)
            assert "with the agent" in add(
                running[2][0].address, "--agent", key=None, env={"SSH_AUTH_SOCK": str(socket)}
            )
        finally:
            agent.terminate()
    assert "was refused" in client.hosts.check(running[2][0].name).problem


def test_a_file_is_read_as_users_save_it_and_one_bad_host_stops_no_other(running, client, add, tmp_path):
    first, second = (machine.address for machine in running[2])
    (file := tmp_path / "hosts").write_text(f"\ufeff# Rack 1\r\n{first}\r\n\r\n{first}:23\r\n ops@{second} # new\r\n")
    assert "Connection refused" in add("--file", file, status=1)
    assert [item.address for item in client.hosts.list()] == [first, second]
    for text, words in {
        b"a\n-oProxyCommand=x\n": "line 2",
        "a".encode("utf-16"): "not UTF-8",
        b"": "at least one",
    }.items():
        file.write_bytes(text)
        assert words in add("--file", file, status=None)


def test_a_login_that_cannot_work_says_why(running, client, add, rack, tmp_path):
    machine = running[2][0]
    for words, key in {
        "has a passphrase": new_key(tmp_path / "locked", "a secret"),
        "public half": rack.key.with_suffix(".pub"),
        "was refused": new_key(tmp_path / "wrong"),
    }.items():
        assert words in add(machine.address, key=key, status=1)
    (machine.root / "etc/sudoers.d/ops").unlink()
    assert "needs sudo with no password" in add(f"ops@{machine.address}", status=1)
    for fields in ({"address": "-oProxyCommand=x"}, {"user": "a b"}, {"agent_socket": '/"x'}, {"host_key": "x"}):
        with pytest.raises(ApiError, match=next(iter(fields)).replace("_", ".")):
            client.hosts.add(replace(machine.login, **fields))
    assert client.hosts.list() == []


def test_a_host_with_another_runtime_or_a_port_in_use_is_refused_and_left_alone(running, client, add):
    machine = running[2][1]
    machine.run("mkdir -p /var/lib/docker/volumes; systemd-run --unit=busy systemd-socket-activate --listen=10250 true")
    eventually(lambda: ":280A " in machine.run("cat /proc/net/tcp6 /proc/net/tcp"), "the port")
    before = machine.changes()
    said = add(machine.address, status=1)
    assert "/var/lib/docker" in said
    assert "TCP ports 10250" in said
    assert machine.changes() == before
    machine.run("rm -r /var/lib/docker; systemctl stop busy")
    add(machine.address)
    assert "so it is that one" in add(machine.address, "--name=twin", status=1)


def test_only_admins_add_hosts_and_a_lent_host_goes_to_one_cluster(running, client):
    server, _, (machine, _) = running
    client.hosts.add(machine.login, pool="lab")
    with server.client(server.add_user("dev", "team", "member")) as member:

        def create(name):
            try:
                return member.clusters.create(
                    name, template="hosts-swarm", master_flavor_id="lab", node_count=0, wait=False
                )
            except ApiError as error:
                return error

        for call in (
            member.hosts.list,
            lambda: member.hosts.add(machine.login),
            lambda: member.hosts.lend("lab", "team"),
        ):
            with pytest.raises(ApiError) as refusal:
                call()
            assert refusal.value.status == 403
        assert "not lent to your project" in str(create("early"))
        assert member.hosts.pools() == []
        server.cli("host", "lend", "lab", "team")
        assert [(pool.name, pool.free) for pool in member.hosts.pools()] == [("lab", 1)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(create, ["one", "two", "three"]))
        owner = eventually(lambda: client.hosts.get(machine.name).cluster_id, "a cluster to get it")
        member.clusters.wait(owner)
        assert Path(machine.root, "etc/moorage/node").read_text().split()[0] == owner
        assert [item.uuid for item in member.clusters.list() if item.raw["master_addresses"]] == [owner]
        assert "is a node" in server.cli("host", "remove", machine.name, status=1).stderr
        server.cli("host", "reclaim", "lab", "team")
        for cluster in sorted(member.clusters.list(), key=lambda item: item.uuid == owner):
            member.clusters.delete(cluster.uuid)
