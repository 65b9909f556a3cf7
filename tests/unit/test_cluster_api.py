"""The parts of the Cluster API driver that need no server."""

import json
import re
import subprocess
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.charts.documents.document import Text
from moorage.charts.documents.load import Input, load
from moorage.drivers.cluster_api import addons, groups, names, options
from moorage.drivers.cluster_api.driver import ClusterApiDriver
from moorage.drivers.cluster_api.facts import ClusterFacts, ServerFacts
from moorage.drivers.contract import DriverContext, InvalidError
from tests.support import host
from tests.support.records import a_cluster, a_target, a_template

TEXT_LABELS = ["api_server_cert_sans", "container_infra_prefix", "dns_cluster_domain", "oidc_client_id"]
OIDC = {"oidc_issuer_url": "https://id.example.org", "oidc_client_id": "kubernetes"}


def blueprint(target, system="ubuntu"):
    network = asdict(options.network(target.cluster, target.template))
    nothing = dict.fromkeys(("network_id", "subnet_id", "public_key"))
    return groups.Blueprint(
        target=target,
        group=target.cluster.masters,
        model="model",
        shared=ClusterFacts(
            auth_url="https://keystone", external_network_id="public", node_range="", network=network, **nothing
        ),
        server=ServerFacts(image_id="image", system=system, flavor_id="2", cpus=2, ram_mb=2048),
        provider_version="infrastructure.cluster.x-k8s.io/v1beta2",
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"labels": {"auto_healing_enabled": "maybe"}}, "auto_healing_enabled must be true or false"),
        ({"labels": {"fixed_subnet_cidr": "10.0.0.1/24"}}, "fixed_subnet_cidr must be an IPv4 range"),
        ({"labels": {"fixed_subnet_cidr": "10.100.3.0/24"}}, "flannel_network_cidr .* overlap"),
        ({"labels": {"octavia_lb_algorithm": "random"}}, "ROUND_ROBIN"),
        ({"labels": {"oidc_client_id": "alone"}}, "oidc_issuer_url"),
        ({"labels": {"monitoring_enabled": "True"}}, "does not offer the label monitoring_enabled"),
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
    (script,) = spec["files"]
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
    text = Text("addons.yaml", addons.DEFAULT_MANIFEST.read_bytes())
    manifest, warnings = load(Input(documents=[text], settings=addons.overrides(addons.DEFAULT_MANIFEST, target)))
    values = {chart.recipe.name: chart.values for chart in manifest.groups[0].charts}
    assert (list(values), warnings) == ([plug_in, "cloud-controller", *["cinder-csi"] * volumes], [])
    assert values["cloud-controller"]["cluster"] == {"name": target.cluster.uuid}
    assert values["cloud-controller"]["image"] == {"tag": "v1.33.0"}
    assert values[plug_in].get("podCidr") == ("172.16.0.0/16" if plug_in == "flannel" else None)


def test_the_doctor_names_each_setting_that_is_missing(tmp_path):
    context = DriverContext(folder=tmp_path, options={"addons": tmp_path / "lost.yaml"}, toolbox=host.binaries())
    findings = ClusterApiDriver(context).diagnose()
    for finding, setting in zip(
        findings, ("cluster_api_kubeconfig", "keystone_url", "cluster_api_addons"), strict=True
    ):
        assert (finding.level, setting in finding.detail) == ("problem", True)
