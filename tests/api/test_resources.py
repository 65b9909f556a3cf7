"""Templates, clusters and certificates, through the client and on the wire."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.api.magnum.clusters import NewCluster
from moorage.api.magnum.templates import NewTemplate
from moorage.client import ApiError, OperationFailedError, WaitTimeoutError
from moorage.pki import certificates
from tests.support.fake_driver import release
from tests.support.server import wait_for_reason


def test_a_cluster_is_stored_with_its_groups_before_the_answer(client):
    cluster = client.clusters.create("stuck-early", template="plain", master_count=3, node_count=2, wait=False)
    assert (cluster.status, cluster.master_count, cluster.node_count) == ("CREATE_IN_PROGRESS", 3, 2)
    groups = client.nodegroups.list(cluster.uuid)
    assert [(group.name, group.role, group.node_count, group.is_default) for group in groups] == [
        ("default-master", "master", 3, True),
        ("default-worker", "worker", 2, True),
    ]


def test_a_cluster_as_horizons_form_sends_it(client, http):
    sent = {"name": "form", "cluster_template_id": client.templates.get("plain").uuid, "discovery_url": ""}
    sent |= {"create_timeout": "60", "master_count": "1", "node_count": "2", "master_lb_enabled": "False"}
    assert http.post("/v1/clusters", json=sent | {"labels": {"auto_scaling_enabled": False}}).status_code == 202
    shown = client.clusters.get("form").raw
    assert (shown["discovery_url"], shown["node_count"], shown["master_lb_enabled"]) == (None, 2, False)
    assert shown["labels"] == {"auto_scaling_enabled": "False"}


def test_a_wait_says_what_it_waits_for(server, client):
    client.clusters.create("stuck-saying", template="plain", wait=False)
    wait_for_reason(client, "stuck-saying", "Waiting for the release")
    with pytest.raises(WaitTimeoutError, match="Waiting for the release on default-master"):
        client.clusters.wait("stuck-saying", timeout=0.1)
    assert client.clusters.get("stuck-saying").status_reason == "Waiting for the release on default-master.0"
    release(server, "stuck-saying")
    operation = client.clusters.wait("stuck-saying")
    assert [event.message for event in operation.events] == [
        "Accepted a new cluster",
        "Starting the cluster's network",
        "Starting the node group default-master",
        "Starting the node group default-worker",
        "Waiting for the release on default-master.0",
        "The cluster is ready",
    ]
    assert {group.status for group in client.nodegroups.list("stuck-saying")} == {"CREATE_COMPLETE"}


def test_a_failed_create_gives_its_reason_and_can_be_deleted(client):
    with pytest.raises(OperationFailedError, match="it was told to fail"):
        client.clusters.create("failing", template="plain")
    assert "it was told to fail" in client.clusters.get("failing").raw["faults"]["default-worker"]
    operation = client.clusters.delete("failing")
    assert client.operations.get(operation.id).state == "succeeded"
    assert client.clusters.list() == []


def test_a_failed_delete_can_be_asked_for_again(server, client):
    client.clusters.create("stubborn", template="plain")
    with pytest.raises(OperationFailedError, match="refuses to remove"):
        client.clusters.delete("stubborn")
    assert client.clusters.get("stubborn").status == "DELETE_FAILED"
    release(server, "stubborn")
    client.clusters.delete("stubborn")
    assert [item.state for item in client.operations.list()] == ["succeeded", "failed", "succeeded"]


@pytest.mark.parametrize(
    ("sent", "merge", "expected"),
    [
        (None, False, {"a": "1", "b": "2"}),
        ({"a": 9}, False, {"a": "9"}),
        ({"z": True}, True, {"a": "1", "b": "2", "z": "True"}),
    ],
)
def test_labels(client, sent, merge, expected):
    assert client.clusters.create("c", template="plain", labels=sent, merge_labels=merge, wait=False).labels == expected


def test_the_stack_id_is_renamed_at_1_13(server, token, client):
    client.clusters.create("c", template="plain")
    for version, present, absent in ((None, "stack_id", "cluster_id"), ("1.13", "cluster_id", "stack_id")):
        with server.http(token, version) as http:
            for record in (http.get("v1/clusters/c").json(), http.get("clusters/").json()["clusters"][0]):
                assert record[present].startswith("fake-")
                assert absent not in record


def test_pages_follow_one_another(http, client):
    for name in "cab":
        client.clusters.create(name, template="plain", wait=False)
    names, url = [], "v1/clusters/detail?limit=2&sort_key=name&sort_dir=desc"
    while url:
        page = http.get(url).json()
        names.append([cluster["name"] for cluster in page["clusters"]])
        url = page.get("next")
    assert names == [["c", "b"], ["a"]]


def test_a_template_in_use_or_built_in_stays(server, client):
    client.clusters.create("user", template="plain")
    with pytest.raises(ApiError, match="first delete its clusters: user"):
        client.templates.delete("plain")
    client.clusters.delete("user")
    client.templates.delete("plain")
    assert [template.name for template in client.templates.list() if template.coe == "kubernetes"] == [
        "k8s-1.33",
        "k8s-1.34",
    ]
    with server.client() as admin, pytest.raises(ApiError, match="built in"):
        admin.templates.delete("k8s-1.33")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"colour": "red"}, "'colour' is unknown"),
        ({"image_id": "nope"}, "no image 'nope'"),
        ({"coe": "mesos"}, "The driver heat provides mesos on vm servers, but is not enabled"),
        ({"driver": "ironic"}, "no driver 'ironic'"),
        ({"flavor_id": "m9"}, "no flavor 'm9'"),
        ({"network_driver": "calico"}, "has no network_driver"),
        ({"tls_disabled": True}, "always uses TLS"),
        ({"dns_nameserver": "1.1.1.1,x"}, "dns_nameserver is not valid"),
        ({"dns_nameserver": "127.0.0.53"}, "cannot reach the dns_nameserver"),
        ({"insecure_registry": "../../etc"}, "HOST:PORT"),
        ({"http_proxy": "ftp://user:secret@proxy"}, "The http_proxy is not a URL of the form http://HOST:PORT$"),
        ({"apiserver_port": 80}, "apiserver_port is not valid"),
    ],
)
def test_a_bad_template_is_refused_by_name(client, fields, cause):
    before = client.templates.list()
    with pytest.raises(ApiError, match=cause) as refusal:
        client.templates.create("bad", **{"image_id": "k8s-1.34"} | fields)
    assert refusal.value.status == 400
    assert client.templates.list() == before


def test_three_authorities_each_sign_for_as_long_as_asked(client):
    client.clusters.create("c", template="plain")
    csr, _ = certificates.new_request("someone", "some-group")
    authorities = set()
    for kind in ("kubernetes", "etcd", "front-proxy"):
        authority = x509.load_pem_x509_certificate(client.clusters.ca("c", kind).encode())
        signed = client.clusters.sign("c", csr, authority=kind, lifetime=timedelta(hours=2))
        certificate = x509.load_pem_x509_certificate(signed.encode())
        certificate.verify_directly_issued_by(authority)
        assert certificate.subject.rfc4514_string() == "CN=someone,O=some-group"
        assert timedelta(hours=1) < certificate.not_valid_after_utc - datetime.now(UTC) <= timedelta(hours=2)
        authorities.add(authority.public_key().public_numbers())
    assert len(authorities) == 3


ANY_TEXT = st.text(st.characters(codec=None) | st.sampled_from("\ud800\0/:[@"), max_size=12)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ANY_TEXT, inner, max_size=2),
    max_leaves=3,
)
BODIES = {
    "clustertemplates": ({"coe": "kubernetes", "image_id": "k8s-1.34"}, NewTemplate.model_fields),
    "clusters": ({"cluster_template_id": "plain"}, NewCluster.model_fields.keys() - {"node_count", "master_count"}),
    "certificates": ({"cluster_uuid": "c", "csr": "x"}, ("cluster_uuid", "csr", "ca_cert_type", "expires_in")),
}


@pytest.mark.parametrize("path", BODIES)
@settings(max_examples=150)
@given(data=st.data())
def test_no_body_gives_a_500(http, client, path, data):
    valid, fields = BODIES[path]
    body = valid | {data.draw(st.sampled_from(sorted(fields)) | ANY_TEXT): data.draw(ANY_JSON)}
    reply = http.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert reply.status_code < 500, reply.text


def test_a_snapshots_file_may_be_asked_for_by_its_own_media_type(http):
    headers = {"Accept": "application/octet-stream"}
    assert "There is no cluster" in http.get("v1/clusters/none/snapshots/12345678/file", headers=headers).text
    assert http.get("v1/clusters/none/snapshots", headers=headers).status_code == 406
