"""The parts of the Cluster API driver that need no server."""

import json
import re
import shlex
import subprocess
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.drivers.cluster_api import effective, groups, names, options
from moorage.drivers.cluster_api.cache import Objects
from moorage.drivers.cluster_api.driver import ClusterApiDriver
from moorage.drivers.contract import DriverContext, InvalidError
from moorage.drivers.openstack import addons, storage
from moorage.nodes.settings import parse_flags
from tests.support import host
from tests.support.blueprints import OFFER, blueprint, default_addons, shared_facts
from tests.support.records import a_cluster, a_target, a_template

TEXT_LABELS = ["api_server_cert_sans", "container_infra_prefix", "dns_cluster_domain", "oidc_client_id"]
TEXT_LABELS += ["admission_control_list", "kubeapi_options", "kubelet_options"]
OIDC = {"oidc_issuer_url": "https://id.example.org", "oidc_client_id": "kubernetes"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"labels": {"auto_healing_enabled": "maybe"}}, "auto_healing_enabled must be true or false"),
        ({"labels": {"fixed_subnet_cidr": "10.0.0.1/24"}}, "fixed_subnet_cidr must be an IPv4 range"),
        ({"labels": {"fixed_subnet_cidr": "10.100.3.0/24"}}, "flannel_network_cidr .* overlap"),
        ({"labels": {"octavia_lb_algorithm": "random"}}, "ROUND_ROBIN"),
        ({"labels": {"oidc_client_id": "alone"}}, "oidc_issuer_url"),
        ({"labels": {"kube_dashboard_enabled": "True"}}, "does not offer the label kube_dashboard_enabled"),
        ({"labels": {"flannel_network_cidr": "10.100.0.0/25"}}, "from a /8 to a /24"),
        ({"labels": {"service_cluster_ip_range": "172.0.0.0/11"}}, "from a /12 to a /28"),
        ({"labels": {"dns_cluster_domain": "my_cluster.local"}}, "lower-case name"),
        ({"labels": {"dns_cluster_domain": "cluster.local."}}, "lower-case name"),
        ({"labels": {"server_group_policies": "apart"}}, "soft-anti-affinity"),
        ({"labels": {"kubelet_options": "max-pods=5"}}, "kubelet_options must be options such as"),
        ({"labels": {"kubelet_options": "--v=1 --v=2"}}, "each given once"),
        ({"labels": {"kubelet_options": "--v='1"}}, "quotes"),
        ({"labels": {"kubelet_options": "--provider-id=x"}}, "which Moorage sets"),
        ({"labels": {"audit_log_enabled": "true", "audit_log_max_age": "long"}}, "audit_log_max_age must be"),
        ({"labels": {"etcd_volume_size": "ten"}}, "etcd_volume_size must be a whole number"),
        ({"dns_nameserver": "dns.example.org"}, "must be IP addresses"),
        ({"insecure_registry": "../../cron.d"}, "HOST or HOST:PORT"),
        ({"volume_driver": "rexray"}, "cinder"),
        ({"tls_disabled": True}, "TLS"),
    ],
)
def test_a_refusal_names_the_field(fields, message):
    with pytest.raises(InvalidError, match=message):
        options.check_template(a_template(**fields))


@given(
    st.sampled_from([*TEXT_LABELS, "http_proxy", "no_proxy", "insecure_registry"]),
    st.text("a1.:{}$`'\"\\\n #", max_size=6),
)
def test_a_user_s_text_is_refused_or_stays_data_in_the_boot_configuration(key, text):
    text = f"--flag={text}" if key.endswith("_options") else text
    fields = {"labels": OIDC | {key: text}} if key in TEXT_LABELS else {key: text}
    target = a_target(a_template(**{"https_proxy": "http://proxy", "labels": OIDC} | fields))
    try:
        written = json.dumps(blueprint(target).control_plane({}))
    except InvalidError:
        return
    assert not re.search(r"\{\{|\{%|\{#|[$`']", re.sub(r"\{\{ (local_hostname|instance_id) \}\}", "", written))
    assert written.count("\\n") == len(re.findall(r"\\n(Environment|\"|\[host|skip_verify)", written))


@pytest.mark.parametrize("system", ["ubuntu", "flatcar"])
def test_what_a_machine_runs_at_boot_is_a_shell_script(system):
    spec = blueprint(a_target(docker_volume_size=10), system).control_plane({})["spec"]["kubeadmConfigSpec"]
    (script,) = [item for item in spec["files"] if "content" in item]
    for text in (script["content"], "\n".join(spec["preKubeadmCommands"])):
        subprocess.run(["sh", "-n"], input=text, text=True, check=True)
        assert not re.search(r"\{[{%#]", text)


@given(st.text(max_size=255))
def test_any_group_s_machines_get_host_names(name):
    cluster = a_cluster()
    group = names.of_group(cluster, replace(cluster.default_workers, name=name))
    assert re.fullmatch(r"[a-z][a-z0-9-]{0,62}", f"{group}-abcde-fghij")


def test_a_new_release_replaces_no_node():
    """If this digest changes, so do the templates' names, and every cluster is rolled at its next change."""
    target = a_target(flavor_id="m1.small", labels={"availability_zone": "east", "team": "web"})
    group = replace(target.cluster.default_workers, shape="shape")
    assert groups.model_name(target, group, labels_in_place=True).endswith("-bf25ba2094")

    live = blueprint(target).control_plane({})
    live["spec"]["kubeadmConfigSpec"] = {"preKubeadmCommands": ["as an earlier release had it"]}
    assert blueprint(target).control_plane(live) == live


@pytest.mark.parametrize("plug_in", options.POD_RANGE_LABELS)
@pytest.mark.parametrize("volumes", [True, False])
def test_the_default_manifest_is_valid_for_each_network_plug_in(plug_in, volumes):
    labels = {"cinder_csi_enabled": str(volumes), "flannel_network_cidr": "172.16.0.0/16"}
    target = a_target(a_template(network_driver=plug_in, labels=labels, coe_version="v1.33.4"))
    given = {chart.recipe.name: chart.values for chart in default_addons(target).charts}
    assert list(given) == [plug_in, "cloud-controller", *["cinder-csi"] * volumes]
    assert given["cloud-controller"]["cluster"] == {"name": target.cluster.uuid}
    assert given["cloud-controller"]["image"]["tag"] == "v1.33.1"
    assert given[plug_in].get("podCidr") == ("172.16.0.0/16" if plug_in == "flannel" else None)


def test_labels_and_the_cloud_choose_the_add_ons():
    labels = {
        "ingress_controller": "traefik",
        "monitoring_enabled": "yes",
        "container_infra_prefix": "mirror.test/k8s/",
    }
    target = a_target(a_template(labels=labels, coe_version="v1.99.0"))
    bare = replace(OFFER, balancer_providers=None, volume_types=None, volume_zones=None)
    given = {chart.recipe.name: chart.values for chart in default_addons(target, bare).charts}
    assert list(given) == ["flannel", "cloud-controller", "traefik", "monitoring"]
    assert given["traefik"] == {
        "image": {"registry": "mirror.test/k8s", "repository": "traefik"},
        "service": {"type": "NodePort"},
    }
    image = {"repository": "mirror.test/k8s/openstack-cloud-controller-manager", "tag": "v1.36.0"}
    assert given["cloud-controller"]["image"] == image


@pytest.mark.parametrize(("own", "given"), [("v1.33.7-patched", []), ("v1.34.0", ["v1.33.1"])])
def test_an_operator_s_tag_stays_but_the_first_release_s_placeholder_does_not(tmp_path, own, given):
    chart = {"schema": "armada/Chart/v2", "metadata": {"name": "cloud-controller"}}
    (path := tmp_path / "addons.yaml").write_text(json.dumps(chart | {"data": {"values": {"image": {"tag": own}}}}))
    target = a_target(a_template(coe_version="v1.33.4"))
    settings = addons.overrides(path, target, shared_facts(target).cloud, None, {})
    assert [item.partition("=")[2] for item in settings if "image.tag" in item] == given


def test_a_cluster_of_the_first_format_keeps_its_machines():
    """Its labels were stored and not read, even when they made no sense; and it had no defaults."""
    labels = {"availability_zone": "east", "kubelet_options": "anything {{ at all", "server_group_policies": "affinity"}
    target = a_target(flavor_id="m1.small", labels=labels)
    workers = replace(target.cluster.default_workers, shape="shape")
    target = replace(target, cluster=target.cluster.with_group(workers))
    model, name = partial(groups.model_name, target, labels_in_place=True), names.of_group(target.cluster, workers)
    stored = {
        ("Secret", names.of_cloud_secret(target.cluster)): {
            **dict.fromkeys(("auth_url", "external_network_id", "network_id", "subnet_id", "node_range", "public_key")),
            "wishes": {},
        },
        ("OpenStackMachineTemplate", f"{name}-bf25ba2094"): dict.fromkeys(
            ("image_id", "system", "flavor_id", "cpus", "ram_mb")
        ),
    }
    objects = Objects(
        {key: {"metadata": {"annotations": {"moorage/facts": json.dumps(facts)}}} for key, facts in stored.items()}
    )

    def resolved(group):
        changed = replace(target, cluster=target.cluster.with_group(group))
        return effective.resolved(changed, objects, {"boot_volume_size": "20"}, model).cluster.default_workers

    assert model(resolved(workers)) == f"{name}-bf25ba2094"
    options.check_group(target.template, resolved(workers))
    assert resolved(replace(workers, shape="upgraded")).labels == labels


@given(st.lists(st.text(max_size=80), unique=True, max_size=5))
def test_any_volume_types_get_storage_classes_of_their_own(kinds):
    classes = storage.classes(replace(OFFER, volume_types=kinds), volumes=True, shares=False)
    assert len({item["metadata"]["name"] for item in classes}) == len(kinds)
    assert all(re.fullmatch(r"block-[a-z0-9-]{0,56}[a-z0-9]", item["metadata"]["name"]) for item in classes)


@given(st.dictionaries(st.from_regex(r"[a-z][a-z-]{0,5}", fullmatch=True), st.text(max_size=6), max_size=4))
def test_options_are_read_as_a_shell_would(flags):
    assert parse_flags(shlex.join(f"--{name}={text}" for name, text in flags.items())) == flags


def test_the_doctor_names_each_setting_that_is_missing(tmp_path):
    context = DriverContext(folder=tmp_path, options={"addons": tmp_path / "lost.yaml"}, toolbox=host.binaries())
    findings = ClusterApiDriver(context).diagnose()
    for finding, setting in zip(
        findings, ("cluster_api_kubeconfig", "keystone_url", "cluster_api_addons"), strict=True
    ):
        assert (finding.level, setting in finding.detail) == ("problem", True)
