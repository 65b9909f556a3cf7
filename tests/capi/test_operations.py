"""Each operation, through a real server."""

import base64
import json

import pytest

from moorage.client import ApiError, OperationFailedError
from moorage.kube.objects import dig
from tests.support.cloud import id_of
from tests.support.server import eventually

QUOTA = "Quota exceeded for cores: Requested 2, but already used 20 of 20 cores"
one_provider = pytest.mark.parametrize("provider", ["v0.15"])


def versions(site, cluster, group="default-worker"):
    return sorted(set(site.nodes(cluster, group).values()))


def logs_in(site, cluster):
    """Whether Keystone takes the credential in the cluster's Secret, with a check that can be made again later."""
    clouds = json.loads(base64.b64decode(site.one(cluster, "Secret", "-cloud")["data"]["clouds.yaml"]))
    auth = clouds["clouds"]["openstack"]["auth"]
    proof = {"id": auth["application_credential_id"], "secret": auth["application_credential_secret"]}
    body = {"auth": {"identity": {"methods": ["application_credential"], "application_credential": proof}}}
    return lambda: site.cloud.keystone.http.post(f"{auth['auth_url']}/auth/tokens", json=body).is_success


@pytest.mark.main_path
def test_a_cluster_from_create_to_delete(site):
    cluster = site.create(node_count=3)
    assert cluster.health_status == "HEALTHY"
    assert (credential_works := logs_in(site, cluster))()

    first, second, third = site.nodes(cluster)
    site.clusters.resize(cluster.uuid, 2, nodes_to_remove=[first])
    assert list(site.nodes(cluster)) == [second, third]
    server_id = site.one(cluster, "Machine", second)["spec"]["providerID"].rpartition("/")[2]
    site.clusters.resize(cluster.uuid, 2, nodes_to_remove=[server_id])
    assert second not in (kept := site.nodes(cluster))
    assert (len(kept), third in kept) == (2, True)

    taint = {"key": "gpu", "effect": "NoSchedule"}
    site.groups.create(cluster.uuid, "GPU pool", flavor_id="m1.large", node_labels={"a": "b"}, node_taints=[taint])
    boot = site.one(cluster, "KubeadmConfigTemplate", "gpu-pool")["spec"]["template"]["spec"]
    assert boot["joinConfiguration"]["nodeRegistration"]["taints"] == [taint]
    before = site.nodes(cluster, "GPU pool")
    site.groups.update(cluster.uuid, "GPU pool", node_labels={"a": "c"})
    assert site.nodes(cluster, "GPU pool").keys().isdisjoint(before)
    site.groups.delete(cluster.uuid, "GPU pool")
    eventually(lambda: not any("gpu" in item["metadata"]["name"] for item in site.objects(cluster)), "the group to go")

    site.clusters.update(cluster.uuid, name="renamed", set_labels={"auto_healing_enabled": "false"})
    eventually(lambda: not site.objects(cluster, "MachineHealthCheck"), "the checks to go")
    site.clusters.update(cluster.uuid, remove_labels=["auto_healing_enabled"])
    site.one(cluster, "MachineHealthCheck", "worker")
    assert site.nodes(cluster) == kept

    ours, others = (f"Kubernetes external service a/b from cluster {name}" for name in (cluster.uuid, "kubernetes"))
    addresses = {"ours": ("first", ours), "given": ("second", ""), "kept": (None, ours), "reused": ("others", ours)}
    site.cloud.floatingips[:] = [
        {"id": name, "port_id": port, "description": text} for name, (port, text) in addresses.items()
    ]
    balancers = site.cloud.loadbalancers
    balancers[:] = [
        {"id": name, "vip_port_id": name, "description": text, "provisioning_status": "ACTIVE"}
        for name, text in {"first": ours, "second": ours, "others": others}.items()
    ]
    assert len(site.server_groups(cluster)) == 1
    delete = site.clusters.delete(cluster.uuid, wait=False)
    site.says(cluster, "The load balancer first is PENDING_DELETE")
    assert [item["provisioning_status"] for item in balancers] == ["PENDING_DELETE", "PENDING_DELETE", "ACTIVE"]
    del balancers[:2]
    site.client.operations.wait(delete.id)
    eventually(lambda: not site.objects(cluster), "its objects to go")
    assert [item["id"] for item in site.cloud.floatingips] == ["given", "kept", "reused"]
    assert site.server_groups(cluster) == {}
    assert (site.credentials(cluster), credential_works()) == ([], False)


@one_provider
def test_masters_are_resized_and_replaced_only_where_etcd_survives(site):
    cluster, masters = site.create(node_count=0), "default-master"
    with pytest.raises(ApiError, match="etcd's data at risk"):
        site.clusters.resize(cluster.uuid, 1, nodegroup=masters, nodes_to_remove=site.nodes(cluster, masters))
    site.clusters.update(cluster.uuid, master_count=3)
    first, second, third = site.nodes(cluster, masters)
    site.clusters.resize(cluster.uuid, 3, nodegroup=masters, nodes_to_remove=[first])
    *_, fourth = site.nodes(cluster, masters)
    site.clusters.resize(cluster.uuid, 1, nodegroup=masters, nodes_to_remove=[second, fourth])
    assert list(site.nodes(cluster, masters)) == [third]


@one_provider
def test_refused_changes_and_settled_clusters_cause_no_writes(site):
    cluster = site.create()
    other_network = site.template(dns_nameserver="192.0.2.1")
    writes, nodes = site.controllers.server.writes(), site.nodes(cluster)
    for message, request in {
        "rotat": lambda: site.clusters.rotate_ca(cluster.uuid),
        "fixed_subnet_cidr cannot": lambda: site.clusters.update(
            cluster.uuid, labels={"fixed_subnet_cidr": "10.1.0.0/24"}
        ),
        "dns_nameserver cannot": lambda: site.clusters.upgrade(cluster.uuid, other_network.uuid),
        "1.34": lambda: site.clusters.upgrade(cluster.uuid, site.template("1.35").uuid),
        "no image 'lost'": lambda: site.groups.create(cluster.uuid, "more", image_id="lost"),
    }.items():
        with pytest.raises(ApiError, match=message):
            request()
    site.server.kill()
    site.server.start()
    site.clusters.resize(cluster.uuid, 1)
    assert (site.controllers.server.writes(), site.nodes(cluster)) == (writes, nodes)


def test_an_upgrade_keeps_to_its_batch_size_and_can_be_of_one_group(site):
    cluster, newer = site.create(master_count=3, node_count=5), site.template("1.34")
    site.groups.create(cluster.uuid, "extra")
    site.clusters.upgrade(cluster.uuid, newer.uuid, nodegroup="default-master")
    assert (versions(site, cluster, "default-master"), versions(site, cluster)) == (["v1.34.3"], ["v1.33.3"])

    site.clusters.resize(cluster.uuid, 2, nodegroup="extra")  # By default, a MachineSet would hold that back.

    sizes = site.controllers.sizes[site.one(cluster, "MachineDeployment", "worker")["metadata"]["name"]]
    sizes.clear()
    site.clusters.upgrade(cluster.uuid, newer.uuid, nodegroup="default-worker", max_batch_size=2)
    assert (versions(site, cluster), versions(site, cluster, "extra")) == (["v1.34.3"], ["v1.33.3"])
    assert (max(total for total, _ in sizes), min(ready for _, ready in sizes)) == (7, 5)

    upgraded = site.nodes(cluster)
    site.clusters.upgrade(cluster.uuid, newer.uuid)
    assert (site.nodes(cluster), versions(site, cluster, "extra")) == (upgraded, ["v1.34.3"])
    assert site.clusters.get(cluster.uuid).coe_version == "v1.34.3"


@one_provider
def test_a_blocked_drain_is_named_and_a_paused_upgrade_survives_a_restart(site):
    cluster, controllers = site.create(node_count=3), site.controllers
    controllers.undrainable.update(old := site.nodes(cluster))
    upgrade = site.clusters.upgrade(cluster.uuid, site.template("1.34").uuid, wait=False)
    site.says(cluster, "Pod shop/till: cannot evict")
    site.client.operations.pause(upgrade.id)
    eventually(lambda: site.one(cluster, "MachineDeployment")["spec"].get("paused"), "the pause")
    controllers.relent()
    eventually(lambda: len(site.objects(cluster, "Machine")) == 4, "the drain in hand to end")
    site.server.kill()
    site.server.start()
    assert sum(item["metadata"]["name"] in old for item in site.objects(cluster, "Machine")) == 2
    site.client.operations.resume(upgrade.id)
    site.client.operations.wait(upgrade.id)
    assert versions(site, cluster) == ["v1.34.3"]


@one_provider
def test_a_cancelled_upgrade_stays_stopped_and_its_cluster_can_be_deleted(site):
    cluster, newer = site.create(), site.template("1.34")
    site.controllers.stalled.add(newer.image_id)
    upgrade = site.clusters.upgrade(cluster.uuid, newer.uuid, wait=False)
    site.says(cluster, "the kubelet to join")
    site.client.operations.cancel(upgrade.id)
    eventually(lambda: site.shown(cluster)["status"] == "UPDATE_FAILED", "the cancel")
    site.clusters.resize(cluster.uuid, 2)
    assert "cluster.x-k8s.io/paused" in site.one(cluster, "KubeadmControlPlane")["metadata"]["annotations"]
    site.controllers.undrainable.update(site.nodes(cluster))
    site.clusters.delete(cluster.uuid)


def test_a_failed_upgrade_shows_the_cloud_s_message_and_can_go_back_or_on(site):
    older, newer = site.template(), site.template("1.34")
    cluster = site.create(older, node_count=2)
    nodes = site.nodes(cluster, "default-master")
    site.controllers.refusals[newer.image_id] = ("InstanceCreateFailed", QUOTA)
    with pytest.raises(OperationFailedError, match=QUOTA):
        site.clusters.upgrade(cluster.uuid, newer.uuid, rollback=True)
    site.clusters.wait(cluster.uuid)
    assert (site.shown(cluster)["status"], site.nodes(cluster, "default-master")) == ("ROLLBACK_COMPLETE", nodes)

    site.controllers.refusals[newer.image_id] = ("InstanceStateError", cause := "No valid host was found")
    site.cloud.servers.append({"id": id_of(cause), "fault": {"message": cause}})
    with pytest.raises(OperationFailedError, match="No valid host"):
        site.clusters.upgrade(cluster.uuid, newer.uuid)
    shown = site.shown(cluster)
    assert shown["status"] == "UPDATE_FAILED"
    assert "No valid host" in shown["status_reason"]
    assert "No valid host" in shown["faults"]["default-master"]
    site.controllers.relent()
    site.clusters.upgrade(cluster.uuid, newer.uuid)
    assert versions(site, cluster) == ["v1.34.3"]


def test_a_server_that_nova_refuses_is_final_until_the_user_asks_again(site):
    template, refusals = site.template(), site.controllers.refusals
    refusals[template.image_id] = ("InstanceCreateFailed", QUOTA)
    cluster = site.create(template, wait=False)
    with pytest.raises(OperationFailedError, match=QUOTA):
        site.clusters.wait(cluster.uuid)
    assert QUOTA in str(site.shown(cluster)["faults"])
    site.clusters.delete(cluster.uuid)

    refusals.clear()
    cluster = site.create(template, node_count=0)
    refusals[template.image_id] = ("InstanceCreateFailed", "expected [202], but got 503 instead")
    with pytest.raises(OperationFailedError, match="but got 503"):
        site.clusters.resize(cluster.uuid, 1)
    failed = site.nodes(cluster)
    site.controllers.relent()
    site.clusters.resize(cluster.uuid, 1)
    assert len(site.nodes(cluster).keys() - failed) == 1

    refusals[id_of("public")] = ("RouterCreateFailed", "Quota exceeded for resources: ['router']")
    with pytest.raises(OperationFailedError, match="router"):
        site.create()


@one_provider
def test_a_group_that_cannot_join_newer_masters_says_so(site):
    cluster, newer = site.create(site.template("1.30")), site.template("1.31")
    site.clusters.upgrade(cluster.uuid, newer.uuid, nodegroup="default-master")
    with pytest.raises(ApiError, match="upgrade the group first"):
        site.clusters.resize(cluster.uuid, 2)
    replace = site.clusters.resize(cluster.uuid, 1, nodes_to_remove=site.nodes(cluster), wait=False)
    site.says(cluster, '"KubeadmVersionSkew" preflight check failed')
    site.client.operations.cancel(replace.id)
    site.clusters.delete(cluster.uuid)


@one_provider
def test_a_deleted_credential_is_named_with_the_way_out(site):
    cluster = site.create()

    def delete_credential():
        (credential,) = site.credentials(cluster)
        path = f"users/{site.caller.user_id}/application_credentials/{credential['id']}"
        site.cloud.keystone.http.delete(path).raise_for_status()

    delete_credential()
    with pytest.raises(OperationFailedError, match=r"no longer takes.*rotate-credential"):
        site.clusters.resize(cluster.uuid, 2)
    site.clusters.rotate_credential(cluster.uuid)
    site.clusters.resize(cluster.uuid, 2)
    delete_credential()
    with pytest.raises(OperationFailedError, match="delete it again"):
        site.clusters.delete(cluster.uuid)
    site.clusters.delete(cluster.uuid)


@one_provider
def test_an_autoscaler_is_deployed_and_its_count_is_left_alone(site):
    cluster, api = site.create(), site.controllers.server.http
    autoscaler = f"namespaces/moorage-{site.caller.project_id}/deployments/kube-{cluster.uuid[-12:]}-autoscaler"

    def image():
        pod = dig(api.get(f"/apis/apps/v1/{autoscaler}").json(), "spec", "template", "spec")
        return pod and pod["containers"][0]["image"].rpartition("/")[2]

    assert image() is None
    site.groups.create(
        cluster.uuid, "auto", node_count=2, min_node_count=1, max_node_count=5, labels={"auto_scaling_enabled": "true"}
    )
    deployment = site.one(cluster, "MachineDeployment", "auto")
    notes = {key.rpartition("/")[2]: text for key, text in deployment["metadata"]["annotations"].items()}
    assert (notes["cluster-api-autoscaler-node-group-max-size"], notes["cpu"], notes["memory"]) == ("5", "2", "2048Mi")
    assert image() == "cluster-autoscaler:v1.33.6"
    site.groups.update(cluster.uuid, "auto", max_node_count=6)
    assert len(site.nodes(cluster, "auto")) == 2

    site.controllers.change(deployment, {"spec": {"replicas": 4}})
    eventually(lambda: [node.state for node in site.clusters.nodes(cluster.uuid)] == ["ready"] * 6, "the new nodes")
    site.clusters.upgrade(cluster.uuid, site.template("1.34").uuid)
    assert list(site.nodes(cluster, "auto").values()) == ["v1.34.3"] * 4
    eventually(lambda: site.groups.get(cluster.uuid, "auto").node_count == 4, "the count to be recorded")
    with pytest.raises(ApiError, match="autoscaler"):
        site.clusters.resize(cluster.uuid, 2, nodegroup="auto")
    site.groups.update(cluster.uuid, "auto", max_node_count=3)
    assert (len(site.nodes(cluster, "auto")), image()) == (3, "cluster-autoscaler:v1.34.5")
    site.groups.delete(cluster.uuid, "auto")
    assert image() is None


@one_provider
def test_another_member_takes_over_when_the_creator_has_gone(site, monkeypatch):
    keystone, project = site.cloud.keystone, site.caller.project_id
    keystone.add_user("leaver", project, "admin")
    leaver = site.cloud.caller("leaver", "alice")
    with site.server.client(leaver.token) as theirs:
        template = site.template(keypair_id="default")
        cluster, unwanted = (theirs.clusters.create("demo", template=template.uuid) for _ in range(2))
    (credential,) = site.credentials(cluster, leaver)
    assert sorted(role["name"] for role in credential["roles"]) == ["member", "reader"]
    assert not credential["unrestricted"]
    site.create(node_count=0)  # On SQLite, Keystone trips over the newest credential's row once its user has gone.
    keystone.http.delete(f"users/{leaver.user_id}").raise_for_status()
    assert not logs_in(site, cluster)()

    site.clusters.delete(unwanted.uuid)
    assert site.credentials(unwanted) == []
    monkeypatch.setattr(site.cloud, "keypairs", [])
    site.clusters.rotate_credential(cluster.uuid)
    eventually(lambda: logs_in(site, cluster)(), "the new credential")
    earlier_works = logs_in(site, cluster)
    site.clusters.rotate_credential(cluster.uuid)
    assert (len(site.credentials(cluster)), earlier_works()) == (1, False)
    site.groups.create(cluster.uuid, "later")
    assert site.one(cluster, "KubeadmConfigTemplate", "later")["spec"]["template"]["spec"]["users"]


@one_provider
def test_a_caller_who_cannot_make_a_credential_is_told_at_once(site):
    http, user = site.cloud.keystone.http, site.caller
    wish = {"application_credential": {"name": "restricted"}}
    made = http.post(f"users/{user.user_id}/application_credentials", json=wish, headers={"X-Auth-Token": user.token})
    proof = {key: made.json()["application_credential"][key] for key in ("id", "secret")}
    body = {"auth": {"identity": {"methods": ["application_credential"], "application_credential": proof}}}
    with site.server.client(http.post("auth/tokens", json=body).headers["X-Subject-Token"]) as client:
        with pytest.raises(ApiError, match="unrestricted application credential"):
            client.clusters.create("refused", template=site.template().uuid)
        assert "refused" not in [cluster.name for cluster in client.clusters.list()]


@one_provider
def test_a_stop_gives_back_the_workers_alone_and_a_restore_is_refused(site):
    cluster = site.create(node_count=2)
    assert "its masters still run" in site.clusters.stop(cluster.uuid).reason
    assert len(site.objects(cluster, "Machine")) == 1
    site.clusters.start(cluster.uuid)
    assert (len(site.nodes(cluster)), site.shown(cluster)["health_status"]) == (2, "HEALTHY")
    with pytest.raises(ApiError, match="whose controllers start no master from a snapshot"):
        site.client.snapshots.restore(cluster.uuid, "any")
    site.clusters.delete(cluster.uuid)
