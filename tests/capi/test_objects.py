"""Fields and labels reach objects that the real CRDs accept, for each version of the provider."""

import base64
import configparser
import json

import pytest
import yaml

from moorage.client import ApiError
from moorage.kube.objects import dig
from tests.capi.site import Site
from tests.support.cloud import PUBLIC_KEY, id_of
from tests.support.server import eventually

LABELS = {
    "availability_zone": "east",
    "boot_volume_size": "30",
    "boot_volume_type": "ssd",
    "etcd_volume_size": "5",
    "fixed_subnet_cidr": "10.9.0.0/24",
    "calico_ipv4pool": "172.20.0.0/16",
    "octavia_lb_healthcheck": "False",
    "api_master_lb_allowed_cidrs": "192.0.2.0/24",
    "oidc_issuer_url": "https://id.example.org",
    "oidc_client_id": "kubernetes",
    "server_group_policies": "anti-affinity",
    "extra_network_name": "storage",
    "kubeapi_options": "--event-ttl 2h",
    "kubelet_options": "--eviction-hard='memory.available<200Mi'",
    "kubecontroller_options": "--v=3",
    "kubescheduler_options": "--profiling=false",
    "admission_control_list": "AlwaysPullImages",
    "audit_log_enabled": "true",
    "keystone_auth_enabled": "true",
    "manila_csi_enabled": "true",
}
FIELDS = {
    "keypair_id": "default",
    "external_network_id": "public",
    "dns_nameserver": "192.0.2.1,192.0.2.2",
    "network_driver": "calico",
    "apiserver_port": 7443,
    "docker_volume_size": 50,
    "https_proxy": "http://joe:hunter%21@proxy.example.org:3128",
    "insecure_registry": "registry.example.org:5000",
}


def decoded(secret):
    return {name: base64.b64decode(text).decode() for name, text in secret["data"].items()}


def cloud_conf(site, cluster):
    settings = configparser.ConfigParser()
    settings.read_string(decoded(site.one(cluster, "Secret", "-cloud"))["cloud.conf"])
    return settings


def api_balancer(site, cluster):
    network = site.one(cluster, "OpenStackCluster")["spec"]
    return network.get("apiServerLoadBalancer") or dig(network, "apiServer", "managedLoadBalancer")


def test_every_field_takes_effect(site):
    template = site.template(labels=LABELS, **FIELDS)
    cluster = site.create(template, master_count=3, node_count=2)
    assert (cluster.status, cluster.coe_version, len(cluster.master_addresses)) == ("CREATE_COMPLETE", "v1.33.3", 3)

    whole, network = site.one(cluster, "Cluster"), site.one(cluster, "OpenStackCluster")["spec"]
    assert whole["metadata"]["namespace"] == f"moorage-{site.caller.project_id}"
    assert whole["metadata"]["name"] == site.shown(cluster)["cluster_id"]
    assert whole["spec"]["clusterNetwork"]["pods"] == {"cidrBlocks": ["172.20.0.0/16"]}
    assert network["externalNetwork"] == {"id": id_of("public")}
    assert network["managedSubnets"] == [{"cidr": "10.9.0.0/24", "dnsNameservers": ["192.0.2.1", "192.0.2.2"]}]
    assert api_balancer(site, cluster) == {"enabled": True, "provider": "amphora", "allowedCIDRs": ["192.0.2.0/24"]}
    assert network["managedSecurityGroups"]["controlPlaneNodesSecurityGroupRules"][0]["portRangeMin"] == 7443

    master = site.one(cluster, "OpenStackMachineTemplate", "master")["spec"]["template"]["spec"]
    assert (master["image"]["id"], master.get("flavorID") or master["flavor"]["id"]) == (template.image_id, "3")
    assert (master["rootVolume"]["sizeGiB"], master["rootVolume"]["type"]) == (30, "ssd")
    assert [(item["name"], item["sizeGiB"]) for item in master["additionalBlockDevices"]] == [
        ("containerd", 50),
        ("etcd", 5),
    ]
    assert site.one(cluster, "MachineDeployment")["spec"]["template"]["spec"]["failureDomain"] == "east"
    assert len(site.objects(cluster, "MachineHealthCheck")) == 2

    boot = site.one(cluster, "KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]
    files = {item["path"]: item.get("content") for item in boot["files"]}
    assert "joe:hunter%%21@" in files["/etc/systemd/system/containerd.service.d/50-proxy.conf"]
    assert "/etc/containerd/certs.d/registry.example.org:5000/hosts.toml" in files
    assert "sh /etc/moorage/mount-volume 5 /var/lib/etcd" in boot["preKubeadmCommands"]
    assert boot["users"][0]["sshAuthorizedKeys"] == [PUBLIC_KEY.removesuffix(" tests")]
    parts = {**boot["clusterConfiguration"], "kubelet": boot["joinConfiguration"]["nodeRegistration"]}
    for part, name, value in (
        ("apiServer", "oidc-client-id", "kubernetes"),
        ("apiServer", "event-ttl", "2h"),
        ("apiServer", "enable-admission-plugins", "NodeRestriction,AlwaysPullImages"),
        ("controllerManager", "v", "3"),
        ("scheduler", "profiling", "false"),
        ("kubelet", "eviction-hard", "memory.available<200Mi"),
    ):
        assert {"name": name, "value": value} in (parts[part].get("extraArgs") or parts[part]["kubeletExtraArgs"])
    assert master["ports"] == [{}, {"network": {"id": id_of("storage")}}]
    assert master["rootVolume"]["availabilityZone"] == {"from": "Machine"}
    assert list(site.server_groups(cluster).values()) == ["anti-affinity"] * 2
    assert master["serverGroup"]["filter"]["name"] in site.server_groups(cluster)

    settings = cloud_conf(site, cluster)
    assert (settings["LoadBalancer"]["lb-method"], settings["LoadBalancer"]["create-monitor"]) == (
        '"ROUND_ROBIN"',
        "false",
    )
    assert settings["BlockStorage"]["ignore-volume-az"] == "true"
    for purpose, authority in (("-ca", "kubernetes"), ("-etcd", "etcd"), ("-proxy", "front-proxy")):
        (secret,) = [item for item in site.objects(cluster, "Secret") if item["metadata"]["name"].endswith(purpose)]
        assert decoded(secret)["tls.crt"] == site.clusters.ca(cluster.uuid, authority)


def test_flatcar_on_an_existing_network_without_a_floating_ip(site, provider):
    template = site.template(system="flatcar", fixed_subnet="private-subnet", floating_ip_enabled=False)
    cluster = site.create(template)
    network = site.one(cluster, "OpenStackCluster")["spec"]
    assert (network["network"], network["subnets"]) == ({"id": id_of("private")}, [{"id": id_of("private-subnet")}])
    assert "managedSubnets" not in network
    assert (
        network["disableAPIServerFloatingIP"] if provider == "v0.14" else not network["apiServer"]["enableFloatingIP"]
    )
    boot = site.one(cluster, "KubeadmConfigTemplate")["spec"]["template"]["spec"]
    assert boot["format"] == "ignition"
    assert "{{" not in json.dumps(boot)


@pytest.mark.parametrize("provider", ["v0.15"])
def test_the_api_gets_a_load_balancer_wherever_the_cloud_has_one(site, monkeypatch):
    template, newer = (site.template(version, master_lb_enabled=False) for version in ("1.33", "1.34"))
    monkeypatch.setattr(site.cloud, "providers", ["ovn"])
    cluster = site.create(template, labels={"availability_zone": "west", "boot_volume_size": "20"})
    assert api_balancer(site, cluster) == {"enabled": True, "provider": "ovn"}
    wanted = {"lb-provider": '"ovn"', "lb-method": '"SOURCE_IP_PORT"', "manage-security-groups": "true"}
    assert wanted.items() <= dict(cloud_conf(site, cluster)["LoadBalancer"]).items()
    # Cinder has no such zone.
    worker = site.one(cluster, "OpenStackMachineTemplate", "worker")["spec"]["template"]["spec"]
    assert worker["rootVolume"] == {"sizeGiB": 20}

    monkeypatch.setattr(site.cloud, "providers", None)
    with pytest.raises(ApiError, match="no Octavia"):
        site.create(template, master_lb_enabled=True)
    cluster = site.create(template, labels={"master_lb_floating_ip_enabled": "False"})  # As Horizon sends it.
    assert (api_balancer(site, cluster), cloud_conf(site, cluster)["LoadBalancer"]["enabled"]) == (None, "false")
    assert "before" not in site.one(cluster, "KubeadmControlPlane")["spec"]["rollout"]
    assert "worker" in site.one(cluster, "MachineHealthCheck")["metadata"]["name"]
    with pytest.raises(ApiError, match="would lose its address"):
        site.clusters.upgrade(cluster.uuid, newer.uuid)
    site.clusters.resize(cluster.uuid, 2)


def test_the_operator_s_ranges_and_default_labels(tmp_path, cloud, caller, controllers):
    defaults = json.dumps({"boot_volume_size": 25, "auto_healing_enabled": False})
    options = {"reach_clusters": False, "allowed_cidrs": "198.51.100.0/24", "default_labels": defaults}
    with Site(tmp_path, cloud, caller, controllers, **options) as site:
        cluster, ranges = site.create(labels={"team": "web"}), "api_master_lb_allowed_cidrs"
        worker = site.one(cluster, "OpenStackMachineTemplate", "worker")["spec"]["template"]["spec"]
        assert (worker["rootVolume"]["sizeGiB"], site.objects(cluster, "MachineHealthCheck")) == (25, [])
        nodes = site.nodes(cluster)
        site.server.stop()
        site.server.configure(cluster_api_default_labels=json.dumps({"boot_volume_size": 40}))
        site.server.start()

        site.clusters.update(cluster.uuid, set_labels={ranges: "192.0.2.0/24"})
        both = ["192.0.2.0/24", "198.51.100.0/24"]
        eventually(lambda: api_balancer(site, cluster).get("allowedCIDRs") == both, "the ranges")
        site.clusters.update(cluster.uuid, remove_labels=[ranges])
        eventually(lambda: "allowedCIDRs" not in api_balancer(site, cluster), "the ranges to go")
        site.clusters.resize(cluster.uuid, 1)
        assert site.nodes(cluster) == nodes


def test_render_shows_what_a_create_writes_and_makes_nothing(site):
    template = site.template(labels=LABELS, **FIELDS)
    writes = site.controllers.server.writes()
    text = site.cli("cluster", "render", "demo", "--template", template.name).stdout
    assert site.controllers.server.writes() == writes
    assert "hunter" not in text
    documents = list(yaml.safe_load_all(text))
    assert {value for item in documents for value in item.get("data", {}).values()} == {"***"}
    written = site.objects(site.create(template))
    ours = [item["kind"] for item in written if dig(item, "metadata", "annotations", "moorage/digest")]
    assert sorted(ours) == sorted(item["kind"] for item in documents)


@pytest.mark.parametrize("provider", ["v0.15"])
def test_what_the_cloud_or_the_driver_cannot_do_is_refused_at_once(site):
    for message, fields in {
        "no flavor 'huge'": {"flavor_id": "huge"},
        "no keypair 'lost'": {"keypair_id": "lost"},
        "not external": {"external_network_id": "private"},
        "flannel, calico, cilium": {"network_driver": "weave"},
        "registry_enabled": {"registry_enabled": True},
    }.items():
        with pytest.raises(ApiError, match=message) as refusal:
            site.template(**fields)
        assert refusal.value.status == 400
    with pytest.raises(ApiError, match="kube_version"):
        site.client.templates.create("plain", image_id="ubuntu")

    template, before = site.template(), site.clusters.list()
    writes = site.controllers.server.writes()
    with pytest.raises(ApiError, match=r"needs Kubernetes 1\.30"):
        site.create(site.template("1.29"), labels={"keystone_auth_enabled": "true"})
    for message, fields in {
        "no network 'lost'": {"fixed_network": "lost"},
        "m1.tiny has 1 GB": {"flavor_id": "m1.tiny"},
        "kubeadm needs 2 CPUs": {"master_flavor_id": "m1.tiny", "labels": {"boot_volume_size": "20"}},
        "overlap": {"fixed_subnet": "private-subnet", "labels": {"flannel_network_cidr": "192.168.0.0/16"}},
        "outlives its masters": {"master_lb_enabled": False, "floating_ip_enabled": False},
        "diskless has no disk": {"flavor_id": "diskless"},
        "must be one of east, west": {"labels": {"availability_zone": "north"}},
        "no volume type 'tape'": {"labels": {"boot_volume_size": "20", "boot_volume_type": "tape"}},
        "must be one of amphora, ovn": {"labels": {"octavia_provider": "f5"}},
        "ovn ignores": {"labels": {"octavia_provider": "ovn", "api_master_lb_allowed_cidrs": "192.0.2.0/24"}},
        "no network 'gone'": {"labels": {"extra_network_name": "gone"}},
        "needs a max_node_count": {"labels": {"auto_scaling_enabled": "true"}},
    }.items():
        with pytest.raises(ApiError, match=message) as refusal:
            site.create(template, **fields)
        assert refusal.value.status == 400
    assert (len(site.clusters.list()), site.controllers.server.writes()) == (len(before), writes)
