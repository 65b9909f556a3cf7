"""A federation of three real clusters."""

from tests.support import host
from tests.support.kubectl import Kubectl
from tests.support.server import REPOSITORY, Server, eventually

SHOP = REPOSITORY / "examples/shop/manifest.yaml"
FOUNDERS = ("east", "west")


def profiles(kubectl):
    return {item["spec"]["displayName"]: item for item in kubectl.get("clusterprofiles", "-A")["items"]}


def page(kubectl):
    return kubectl("-n", "shop", "get", "deployments", "-o", "jsonpath={..env}")


def test_inventory_apply_and_upgrade(tmp_path):
    host.require_nodes()
    with Server(tmp_path, health_seconds=5) as server, server.start().client() as client:
        for name in FOUNDERS:
            client.clusters.create(name, template="k8s-1.33", wait=False)
        server.cli("federation", "create", "fleet", "--host", "east", "--member", "east", "--member", "west")
        for name in FOUNDERS:
            client.clusters.wait(name)
        east, west = (Kubectl(server, name) for name in FOUNDERS)
        eventually(lambda: east("get", "clusterprofiles", "-A").count("1.33.4    True") == 2, "the inventory")
        assert "CERTIFICATE" not in str(profiles(east))

        own = ("--set-for", "west=chart:stock:values.text=3 oars")
        plan = server.cli("federation", "plan", "fleet", SHOP, *own).stdout
        first, second = plan.split("== west (wave 2)")
        assert ("12 anchors" in first, "3 oars" in first, "3 oars" in second) == (True, False, True)

        # The canary has no room for a Service. A short timeout would fail it too, but would also bind the resume.
        west("create", "namespace", "shop")
        west("-n", "shop", "create", "quota", "full", "--hard=services=0")
        failed = server.cli("federation", "apply", "fleet", SHOP, "--canary", "west", *own, status=1)
        assert "Not touched: east" in failed.stderr
        assert [line.split()[:3] for line in failed.stdout.splitlines()[1:]] == [
            ["west", "1", "failed"],
            ["east", "2", "pending"],
        ]
        assert (page(east), [item.action for item in client.operations.list("east")]) == ("", ["create"])
        west("-n", "shop", "delete", "quota", "full")
        resumed = server.cli("federation", "resume", "fleet", "--no-wait").stdout.strip()
        server.kill()
        server.start()
        client.operations.wait(resumed)
        assert ("12 anchors" in page(east), "3 oars" in page(west)) == (True, True)

        latecomer = client.clusters.create("north", template="k8s-1.33")
        north = Kubectl(server, "north")
        with host.frozen(host.cgroup_of(server, latecomer), "kube-apiserver"):
            assert "north cannot be reached" in server.cli("federation", "join", "fleet", "north", status=1).stderr
        server.cli("federation", "join", "fleet", "north")
        assert "12 anchors" in page(north)
        assert profiles(east).keys() == {*FOUNDERS, "north"}

        server.cli("federation", "leave", "fleet", "west")
        assert (profiles(east).keys(), "3 oars" in page(west)) == ({"east", "north"}, True)
        client.clusters.delete("west")
        server.cli("federation", "upgrade", "fleet", "k8s-1.34", "--soak", "1s")
        assert [item["coe_version"] for item in client.federations.get("fleet").members] == 2 * ["v1.34.3"]
        eventually(lambda: east("get", "clusterprofiles", "-A").count("1.34.3    True") == 2, "the new versions")
        server.cli("federation", "delete", "fleet")
        assert (profiles(east), "12 anchors" in page(east)) == ({}, True)
        client.federations.create("for-down-to-delete", host="east", members=["north"])
