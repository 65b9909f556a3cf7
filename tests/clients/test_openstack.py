"""`openstack coe` and openstacksdk, with built-in identity and behind a real Keystone."""

import json
from pathlib import Path

import pytest

from moorage.client import ApiError
from tests.support import host, keystone, tools
from tests.support.server import Server, eventually


class OpenStack:
    def __init__(self, env):
        self.env, self.programs = env, tools.environment("openstack")

    def __call__(self, line, status=0):
        return tools.run(self.programs / "openstack", *line.split(), env=self.env, status=status)

    def json(self, line):
        return json.loads(self(f"{line} -f json").stdout)

    def kubectl(self, cluster, *arguments):
        self(f"coe cluster config {cluster} --force --dir {self.env['HOME']}")
        return tools.run(
            host.program("kubectl"), f"--kubeconfig={self.env['HOME']}/config", *arguments, env=self.env
        ).stdout


@pytest.mark.main_path
def test_openstack_coe(client, cloud):
    openstack = OpenStack(cloud)
    make = "coe cluster template create cli --image k8s-1.34 --coe kubernetes --external-network public"
    assert "There is no flavor 'm9'; the local driver has" in openstack(f"{make} --flavor m9", status=1).stderr
    openstack(f"{make} --labels a=1,b=2")
    # The client's default name server is a public one, and tests forward no queries.
    client.templates.update("cli", dns_nameserver=None)
    openstack("coe cluster template update cli --label c=3 --no-label b --flavor m1.small")
    assert openstack.json("coe cluster template show cli")["labels"] == {"a": "1", "c": "3"}

    openstack("coe cluster create first --cluster-template cli --node-count 0 --labels z=9 --merge-labels")
    openstack(
        "coe nodegroup create first edge --role edge --max-nodes 3 --node-labels tier=edge --node-taints k=v:NoSchedule"
    )
    openstack("coe cluster update first --name second --label example.org/x=y --rollback")
    openstack("coe nodegroup update second edge --min-nodes 1 --node-labels tier=rim")
    openstack("coe cluster resize second 1")
    openstack("coe credential rotate second")
    client.clusters.wait("second")
    shown = openstack.json("coe cluster show second")
    assert (shown["status"], shown["node_count"]) == ("UPDATE_COMPLETE", 2)
    assert shown["labels_added"] == {"z": "9", "example.org/x": "y"}
    assert openstack.kubectl("second", "get", "nodes", "-l", "tier=rim", "-o", "name") == "node/first-edge-0\n"
    assert [group["node_count"] for group in openstack.json("coe nodegroup list second")] == [1, 1, 1]
    assert openstack.json("coe nodegroup show second edge")["min_node_count"] == 1

    project = shown["project_id"]
    openstack(f"coe quotas create --project-id {project} --resource Cluster --hard-limit 5")
    openstack(f"coe quotas update --project-id {project} --resource Cluster --hard-limit 1")
    assert "its quota is 1" in openstack("coe cluster create --cluster-template cli third", status=1).stderr
    assert project in openstack("coe quotas list").stdout
    openstack(f"coe quotas delete --project-id {project} --resource Cluster")
    assert "nodes" in openstack(f"coe stats list {project}").stdout
    assert openstack.json("coe service list")[0]["state"] == "up"

    openstack("coe nodegroup delete second edge")
    openstack("coe cluster delete second")
    eventually(lambda: client.clusters.list() == [], "the delete")
    openstack("coe cluster template delete cli")
    assert "cli" not in [item["name"] for item in openstack.json("coe cluster template list --limit 50")]


def test_openstack_coe_upgrades_and_rotates(tmp_path):
    """On the stand-in driver: tests/upgrades does both to real clusters."""
    with Server(tmp_path, enabled_drivers="fake") as server, server.start().client() as client:
        openstack = OpenStack(tools.variables(tmp_path, OS_CLOUD="moorage", OS_CLIENT_CONFIG_FILE=server.home.clouds))
        for image in ("ok-1.33", "ok-1.34"):
            client.templates.create(image, image_id=image)
        client.clusters.create("c", template="ok-1.33")
        before = client.clusters.ca("c")
        openstack("coe cluster upgrade c ok-1.34 --max-batch-size 2")
        openstack("coe ca rotate c")
        client.clusters.wait("c")
        assert (client.clusters.get("c").coe_version, before in client.clusters.ca("c")) == ("v1.34.3", False)


def test_openstacksdk(cloud):
    script = Path(__file__).with_name("with_openstacksdk.py")
    assert tools.run(tools.environment("openstack") / "python", script, env=cloud).stdout == "all is well\n"


def test_behind_a_real_keystone(tmp_path):
    host.require_nodes()
    with (
        keystone.running(tmp_path) as real,
        Server(tmp_path, keystone_url=real.url, local_allow_non_admins=True) as server,
    ):
        real.announce("container-infra", f"{server.url}/v1")
        project = real.make("project", name="team")
        for role in ("member", "reader"):
            real.add_user(role, project, role)
        server.start()
        assert not server.home.clouds.exists()
        login = {"OS_AUTH_URL": real.url, "OS_USERNAME": "member", "OS_PASSWORD": keystone.PASSWORD}
        login |= {"OS_PROJECT_NAME": "team", "OS_USER_DOMAIN_ID": "default", "OS_PROJECT_DOMAIN_ID": "default"}
        openstack = OpenStack(tools.variables(tmp_path, **login))
        admin, member, reader = (
            server.client(real.token(*login)) for login in (("admin", "admin"), ("member", "team"), ("reader", "team"))
        )
        openstack("coe cluster create theirs --cluster-template k8s-1.34")
        cluster_id = member.clusters.wait("theirs").cluster_id
        assert openstack.kubectl("theirs", "get", "nodes", "--no-headers").count(" Ready ") == 2
        assert reader.clusters.get("theirs").project_id == project
        with pytest.raises(ApiError, match="cluster:delete"):
            reader.clusters.delete("theirs")
        admin.clusters.delete(cluster_id)

        assert admin.quotas.set(project, 2).hard_limit == 2
        with pytest.raises(ApiError, match="no project 'missing'"):
            admin.quotas.set("missing", 2)
        with pytest.raises(ApiError, match="they are in Keystone"):
            admin.users.list()
        revoked = real.token("reader", "team")
        real.http.delete("auth/tokens", headers={"X-Subject-Token": revoked}).raise_for_status()
        for token in ("wrong", revoked):
            with pytest.raises(ApiError, match="not accept") as refusal:
                server.client(token).clusters.list()
            assert refusal.value.status == 401

        # A validated token is remembered, and any other gets the truth: Keystone is away.
        server.stop()
        server.configure(keystone_cache_seconds=3600)
        server.start()
        unseen = server.client(real.token("member", "team"))
        member.clusters.list()
        real.process.kill()
        real.process.wait()
        assert member.clusters.list() == []
        with pytest.raises(ApiError, match="does not answer") as refusal:
            unseen.clusters.list()
        assert refusal.value.status == 503
