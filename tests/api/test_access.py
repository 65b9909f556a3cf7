"""Who may call what."""

import re
import stat

import httpx2
import pytest
import yaml

from moorage.pki import certificates

OPEN = {"/", "/v1", "/healthcheck"}


def test_every_route_but_discovery_needs_a_token(server):
    with httpx2.Client(base_url=server.url, trust_env=False) as http:
        paths = http.get("/openapi.json").json()["paths"]
        assert len(paths) > 15
        for path, methods in paths.items():
            for method, description in methods.items():
                assert (description["security"] == []) == (path in OPEN)
                for headers in ({}, {"X-Auth-Token": "wrong"}):
                    reply = http.request(method, re.sub(r"\{\w+\}", "x", path), headers=headers, content="{")
                    assert reply.status_code == (200 if path in OPEN else 401), (method, path)


def test_the_first_start_makes_private_files(server):
    assert stat.S_IMODE(server.home.path.stat().st_mode) == 0o700
    for path in (server.home.clouds, server.home.encryption_key, server.home.database):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    cloud = yaml.safe_load(server.home.clouds.read_text())["clouds"]["moorage"]
    assert cloud["auth"]["endpoint"] == f"{server.url}/v1"
    stored = b"".join(path.read_bytes() for path in server.home.path.glob("moorage.db*"))
    assert cloud["auth"]["token"].encode() not in stored


@pytest.fixture
def calls(client):
    cluster = client.clusters.create("mine", template="plain")
    template, operation = cluster.cluster_template_id, client.operations.list("mine")[0].id
    csr = certificates.new_request("admin", "system:masters")[0]
    reads = [f"clustertemplates/{template}", f"operations/{operation}", f"certificates/{cluster.uuid}"]
    reads += [
        f"clusters/{cluster.uuid}{rest}" for rest in ("", "/operations", "/nodegroups", "/nodegroups/default-worker")
    ]
    writes = [
        ("POST", "clusters", {"cluster_template_id": template}),
        ("POST", "certificates", {"cluster_uuid": cluster.uuid, "csr": csr}),
        ("POST", f"clusters/{cluster.uuid}/actions/load-image", {}),
        ("DELETE", f"clusters/{cluster.uuid}", None),
        ("DELETE", f"clustertemplates/{template}", None),
    ]
    return reads, writes


def test_another_project_sees_and_changes_nothing(server, project, client, calls):
    reads, writes = calls
    with server.http(server.add_user(f"other-{project}", f"other-{project}", "member")) as other:
        for method, path, body in [*(("GET", path, None) for path in reads), *writes]:
            assert "There is no" in other.request(method, path, json=body).json()["errors"][0]["title"], path
        assert other.get("clusters/detail").json() == {"clusters": []}
        assert other.get("operations").json() == {"operations": []}
        assert all(template["public"] for template in other.get("clustertemplates").json()["clustertemplates"])
    assert client.clusters.get("mine").status == "CREATE_COMPLETE"


def test_a_reader_only_reads(server, project, calls):
    reads, writes = calls
    with server.http(server.add_user(f"reader-{project}", project, "reader")) as reader:
        assert {reader.get(path).status_code for path in reads} == {200}
        assert {reader.request(method, path, json=body).status_code for method, path, body in writes} == {403}


def test_an_admin_sees_another_projects_cluster_but_gets_no_credential(server, client):
    cluster = client.clusters.create("theirs", template="plain")
    with server.http() as admin:
        assert admin.get(f"clusters/{cluster.uuid}").status_code == 200
        assert admin.get(f"certificates/{cluster.uuid}").status_code == 404


def test_the_local_driver_is_for_admins(http):
    reply = http.post("clusters", json={"cluster_template_id": "k8s-1.34"})
    assert reply.status_code == 403
    assert "local_allow_non_admins" in reply.json()["errors"][0]["title"]
