"""The labels that shape nodes or open the host, cluster files, and NetworkPolicy's rules."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage import nodes
from moorage.cli.cluster_file import spec
from moorage.drivers.local import egress, exposure
from moorage.drivers.local.runtime import policy_rules
from moorage.drivers.local.runtime.policy_rules import Pod
from moorage.drivers.testing import new_target, new_template
from moorage.model import changes, edits, shaping
from moorage.model.errors import InvalidError
from tests.support.server import REPOSITORY


class Rack(nodes.Infrastructure):
    def nodes(self, group):
        return [nodes.Node(name="one", address="192.0.2.1", external_address="192.0.2.1")]


def target(**labels):
    return new_target(new_template(image_id="any"), labels=labels)


def master(**labels):
    rack = Rack(
        target=target(**labels), api_host="192.0.2.1", api_port=6443, inner_api_host="192.0.2.1", balanced=False
    )
    group = rack.target.cluster.masters
    return nodes.Kubernetes().describe_node(rack.facts(group, rack.nodes(group)[0]))


def test_flags_reach_the_units_of_any_driver_as_text():
    node = master(
        kubeapi_options="--enable-admission-plugins=B --audit-log-path='$(x) %h'",
        admission_control_list="A",
        oidc_issuer_url="https://id.test",
        oidc_client_id="k8s",
        kubecontroller_options="--feature-gates=X=true",
        kubeproxy_options="--v 2",
    )
    argv = {process.name: process.argv for process in node.processes}
    assert {"--enable-admission-plugins=NodeRestriction,A,B", "--oidc-client-id=k8s"} < {*argv["kube-apiserver"]}
    assert "--feature-gates=WatchListClient=false,X=true" in argv["kube-controller-manager"]
    assert [word for word in argv["kube-proxy"] if word.startswith(("--config", "--v"))] == ["--v=2"]
    assert any('"--audit-log-path=$$(x) %%h"' in text for _, _, text in nodes.systemd_files(node))


def test_mirrors_come_before_their_registry_and_the_hosts_loopback_is_relayed():
    labels = {
        "insecure_registries": "a.test:5000, localhost:5001",
        "registry_mirrors": "a.test:5000=http://localhost:5002,docker.io=https://m.test/v2/hub",
    }
    files = master(**labels).files
    assert re.findall('"(http[^"]+)"', files["/etc/containerd/certs.d/a.test:5000/hosts.toml"]) == [
        "http://a.test:5000",
        "http://localhost:5002",
        "https://a.test:5000",
    ]
    assert "override_path" in files["/etc/containerd/certs.d/docker.io/hosts.toml"]
    assert egress.host_ports(target(**labels)) == [("localhost", 5001), ("localhost", 5002)]
    assert egress.from_inside(nodes.NodeSettings.of(labels)).mirrors["a.test:5000"] == ("http://10.213.0.2:5002",)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({"kubelet_options": "max-pods=1"}, "options such as"),
        ({"kubelet_options": "--node-ip=1.2.3.4"}, "which Moorage sets"),
        ({"oidc_client_id": "x"}, "need both"),
        ({"registry_mirrors": 'a=http://b"\n[x]'}, "REGISTRY=URL"),
        ({"insecure_registries": "../etc"}, "HOST:PORT"),
        ({"local_ports": "80:70000"}, "A port must be"),
        ({"local_ports": "80:1,80:2"}, "given twice"),
        ({"local_mounts": "code:/src"}, "two absolute paths"),
        ({"local_mounts": "/a:/var"}, "since nodes have /var/"),
        ({"local_mounts": "/a:/src/../etc"}, "Nothing can be mounted"),
        ({"local_mounts": "/a:/src,/b:/src/b"}, "since nodes have /src"),
    ],
)
def test_a_label_that_cannot_be_read_is_refused(labels, cause):
    with pytest.raises(InvalidError, match=cause):
        nodes.NodeSettings.of(labels), exposure.ports(labels), exposure.mounts(labels)


@given(st.sampled_from(sorted({*shaping.LABELS, shaping.PORTS})), st.text('a1:/=,.-% "\n', max_size=12))
def test_any_label_is_read_or_refused(key, text):
    with suppress(InvalidError):
        assert all(0 < port[2] < 65536 for port in exposure.ports({key: text}))
        assert all(mount.node.startswith("/") for mount in exposure.mounts({key: text}))
        assert not any('"' in name or "/" in name for name in nodes.NodeSettings.of({key: text}).insecure_registries)


def test_a_shape_follows_the_labels_there_and_back_and_waits_for_a_queued_requests_turn():
    plain = target().cluster
    tuned = changes.edit_cluster(plain, {"labels": {"kubeapi_options": "--v=2", "team": "red"}})
    assert shaping.changed(plain, tuned) == {plain.masters.uuid: {"kubeapi_options"}}
    assert shaping.in_effect(tuned, tuned.masters) == {}  # As in a cluster of the first release.
    masters = shaping.shaped(tuned, tuned.masters)
    assert shaping.in_effect(tuned, masters) == {"kubeapi_options": "--v=2"}
    assert shaping.shaped(plain, replace(masters, labels={})).shape == plain.masters.shape != masters.shape
    assert edits.held_back(tuned, edits.between(plain, tuned)).masters.labels == {"team": "red"}


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8))
def test_any_path_of_a_mount_survives_its_label(name):
    wanted = spec.ClusterFile(mounts=[spec.Mount(host=f"/{name}", node="/src", read_only=True)])
    assert exposure.mounts(wanted.all_labels()) == [(f"/{name}", "/src", True)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: a\nnode_cuont: 1", "c.yaml:2: node_cuont: is not a known key; did you mean node_count"),
        ("ports:\n- {host: 80}", r"c.yaml:2: ports\[0\].node: field required"),
        ("node_count: yes", "c.yaml:1: node_count: should be a valid integer"),
        ("nodegroups: [{name: a}, {name: a}]", "given twice"),
        ("", "must hold one YAML map"),
        ("a: b: c", "not valid YAML"),
    ],
)
def test_a_bad_cluster_file_is_refused_with_its_line(text, cause, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InvalidError, match=cause):
        spec.read(tmp_path / "c.yaml")


def test_the_published_schema_is_the_models():
    assert json.loads((REPOSITORY / "docs/cluster.schema.json").read_text()) == spec.ClusterFile.model_json_schema()


def test_a_policys_peers_and_named_ports():
    def rules(**rule):
        policy = {
            "metadata": {"namespace": "a"},
            "spec": {"policyTypes": ["Ingress"], "podSelector": {}, "ingress": [rule]},
        }
        lines = policy_rules.ruleset([policy], pods, {"a": {}, "b": {"team": "red"}}, "10.100.1.0/24")
        return [" ".join(line.split()[10:-1]) for line in lines if "ingress ip daddr { 10.100.1.1 }" in line]

    pods = [
        Pod("a", {}, "10.100.1.1", {("http", "TCP"): 80}),
        Pod("b", {"x": "1"}, "10.100.2.1", {}),
        Pod("b", {}, "10.100.2.2", {}),
    ]
    red = {"matchExpressions": [{"key": "team", "operator": "In", "values": ["red"]}]}
    without_x = {"matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]}
    assert rules(**{"from": [{"namespaceSelector": red, "podSelector": without_x}]}) == ["ip saddr { 10.100.2.2 }"]
    assert rules(ports=[{"port": "http"}]) == ["ip daddr . tcp dport { 10.100.1.1 . 80 }"]
    # A rule that nothing matches must not become one that allows all.
    assert (
        rules(ports=[{"port": "other"}])
        == rules(**{"from": [{"podSelector": red}, {"ipBlock": {"cidr": "::/0"}}]})
        == []
    )
    assert rules() == [""]
