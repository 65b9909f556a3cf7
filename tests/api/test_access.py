"""Who may call what."""

import json
import re
import stat
import uuid

import pytest
import yaml

from moorage.client import ApiError
from moorage.pki import certificates
from tests.support.server import Server, fetch

CSR = certificates.new_request("admin", "system:masters")[0]
LABEL = [{"op": "add", "path": "/labels/x", "value": "y"}]
TAGS = [{"op": "replace", "path": "/tags", "value": "y"}]
MANIFEST = "{schema: armada/Manifest/v2, metadata: {name: m}, data: {release_prefix: m, chart_groups: []}}"
CALLERS = ("nobody", "reader", "member", "admin", "foreign member", "foreign admin")
# Every route, with its body and the status that each caller gets. The member did not make the cluster.
# `ok` is any success. A foreign caller belongs to another project.
ROUTES = {
    "GET /": (None, "ok ok ok ok ok ok"),
    "GET /v1": (None, "ok ok ok ok ok ok"),
    "GET /healthcheck": (None, "ok ok ok ok ok ok"),
    "GET /identity": (None, "ok ok ok ok ok ok"),
    "GET /identity/v3": (None, "ok ok ok ok ok ok"),
    "POST /identity/v3/auth/tokens": (
        {"auth": {"identity": {"methods": ["token"], "token": {"id": "{subject}"}}}},
        "ok ok ok ok ok ok",
    ),
    "GET /identity/v3/auth/tokens": (None, "401 403 403 ok 403 ok"),
    "DELETE /identity/v3/auth/tokens": (None, "401 403 403 ok 403 ok"),
    "POST /v1/clustertemplates": ({"coe": "kubernetes", "image_id": "ubuntu"}, "401 403 ok ok ok ok"),
    "GET /v1/clustertemplates": (None, "401 ok ok ok ok ok"),
    "GET /v1/clustertemplates/detail": (None, "401 ok ok ok ok ok"),
    "GET /v1/clustertemplates/{template}": (None, "401 ok ok ok 404 ok"),
    "PATCH /v1/clustertemplates/{template}": (TAGS, "401 403 ok ok 404 404"),
    "DELETE /v1/clustertemplates/{template}": (None, "401 403 ok ok 404 ok"),
    "PUT /v1/clustertemplates/{template}/addons": ({"manifest": MANIFEST}, "401 403 ok ok 404 404"),
    "GET /v1/clustertemplates/{template}/addons": (None, "401 404 404 404 404 404"),
    "DELETE /v1/clustertemplates/{template}/addons": (None, "401 403 ok ok 404 404"),
    # Those who may get as far as the driver, which has nothing to render.
    "POST /v1/clusters/actions/render": ({"cluster_template_id": "{template}"}, "401 403 400 400 404 400"),
    "GET /v1/clusters/{cluster}/nodes": (None, "401 ok ok ok 404 ok"),
    "POST /v1/clusters/{cluster}/actions/upgrade": ({"cluster_template": "{template}"}, "401 403 ok ok 404 ok"),
    "POST /v1/clusters/{cluster}/actions/plan-upgrade": ({"cluster_template": "{template}"}, "401 403 ok ok 404 ok"),
    "PATCH /v1/certificates/{cluster}": (None, "401 403 ok ok 404 404"),
    # Those who may get as far as hearing that it has ended.
    "POST /v1/operations/{operation}/actions/{verb}": (None, "401 403 409 409 404 409"),
    "POST /v1/clusters": ({"cluster_template_id": "{template}"}, "401 403 ok ok 404 ok"),
    "GET /v1/clusters": (None, "401 ok ok ok ok ok"),
    "GET /v1/clusters/detail": (None, "401 ok ok ok ok ok"),
    "GET /v1/clusters/{cluster}": (None, "401 ok ok ok 404 ok"),
    "PATCH /v1/clusters/{cluster}": (LABEL, "401 403 ok ok 404 ok"),
    "DELETE /v1/clusters/{cluster}": (None, "401 403 ok ok 404 ok"),
    "POST /v1/clusters/{cluster}/actions/resize": ({"node_count": 2}, "401 403 ok ok 404 404"),
    # Those who may get as far as the driver, which cannot load images.
    "POST /v1/clusters/{cluster}/actions/load-image": (None, "401 403 400 400 404 404"),
    "GET /v1/clusters/{cluster}/nodes/{node}/logs": (None, "401 403 400 400 404 404"),
    "POST /v1/clusters/{cluster}/actions/plan-resize": ({"node_count": 0}, "401 403 ok ok 404 404"),
    "POST /v1/clusters/{cluster}/nodegroups": ({"name": "{fresh}"}, "401 403 ok ok 404 404"),
    "GET /v1/clusters/{cluster}/nodegroups": (None, "401 ok ok ok 404 ok"),
    "GET /v1/clusters/{cluster}/nodegroups/{nodegroup}": (None, "401 ok ok ok 404 ok"),
    "PATCH /v1/clusters/{cluster}/nodegroups/{nodegroup}": (LABEL, "401 403 ok ok 404 404"),
    "DELETE /v1/clusters/{cluster}/nodegroups/{nodegroup}": (None, "401 403 ok ok 404 404"),
    "GET /v1/clusters/{cluster}/operations": (None, "401 ok ok ok 404 ok"),
    **{f"POST /v1/clusters/{{cluster}}/actions/{verb}": (None, "401 403 ok ok 404 404") for verb in ("stop", "start")},
    "GET /v1/clusters/{cluster}/schedule": (None, "401 ok ok ok 404 ok"),
    "PATCH /v1/clusters/{cluster}/schedule": ({"keep_snapshots": 2}, "401 403 ok ok 404 404"),
    # Those who may get as far as hearing that there is no window, no snapshot, or no driver for them.
    "PUT /v1/clusters/{cluster}/schedule/upgrade": ({"cluster_template": "{template}"}, "401 403 400 400 404 400"),
    "DELETE /v1/clusters/{cluster}/schedule/upgrade": (None, "401 403 404 404 404 404"),
    "GET /v1/clusters/{cluster}/snapshots": (None, "401 ok ok ok 404 ok"),
    "POST /v1/clusters/{cluster}/snapshots": (None, "401 403 400 400 404 404"),
    "GET /v1/clusters/{cluster}/secrets-encryption": (None, "401 403 400 400 404 404"),
    "DELETE /v1/clusters/{cluster}/snapshots/{snapshot}": (None, "401 403 404 404 404 404"),
    "GET /v1/clusters/{cluster}/snapshots/{snapshot}/file": (None, "401 403 404 404 404 404"),
    "POST /v1/clusters/{cluster}/snapshots/{snapshot}/actions/restore": (None, "401 403 400 400 404 404"),
    "GET /v1/maintenance": (None, "401 ok ok ok ok ok"),
    "GET /v1/operations": (None, "401 ok ok ok ok ok"),
    "GET /v1/operations/{operation}": (None, "401 ok ok ok 404 ok"),
    "GET /v1/certificates/{cluster}": (None, "401 403 ok ok 404 404"),
    "POST /v1/certificates": ({"cluster_uuid": "{cluster}", "csr": CSR}, "401 403 ok ok 400 400"),
    "PATCH /v1/credentials/{cluster}": (None, "401 403 ok ok 404 404"),
    "POST /v1/federations": ({"hostcluster_id": "{cluster}"}, "401 403 ok ok 400 400"),
    "GET /v1/federations": (None, "401 ok ok ok ok ok"),
    "GET /v1/federations/detail": (None, "401 ok ok ok ok ok"),
    "GET /v1/federations/{federation}": (None, "401 ok ok ok 404 ok"),
    "GET /v1/federations/{federation}/operations": (None, "401 ok ok ok 404 ok"),
    "PATCH /v1/federations/{federation}": ([], "401 403 ok ok 404 ok"),
    "DELETE /v1/federations/{federation}": (None, "401 403 ok ok 404 ok"),
    **{
        f"POST /v1/federations/{{federation}}/actions/{action}": (body, "401 403 ok ok 404 404")
        for body, actions in (
            ({"manifest": MANIFEST}, "apply plan"),
            ({"cluster_template": "{template}"}, "upgrade plan-upgrade"),
        )
        for action in actions.split()
    },
    "POST /v1/federations/{federation}/actions/resume": (None, "401 403 400 400 404 404"),
    "POST /v1/quotas": ({"project_id": "{user}", "resource": "Cluster"}, "401 403 403 ok 403 ok"),
    "GET /v1/quotas": (None, "401 403 403 ok 403 ok"),
    "GET /v1/quotas/{project}/{resource}": (None, "401 ok ok ok 403 ok"),
    "PATCH /v1/quotas/{project}/{resource}": ({"hard_limit": 500}, "401 403 403 ok 403 ok"),
    "DELETE /v1/quotas/{project}/{resource}": (None, "401 403 403 ok 403 ok"),
    # Those who may get as far as hearing that the hosts driver is off.
    "POST /v1/hosts": ({"address": "127.0.0.1", "private_key": "x"}, "401 403 403 400 403 400"),
    "POST /v1/host_keys": ({"address": "127.0.0.1"}, "401 403 403 400 403 400"),
    **dict.fromkeys(
        ("GET /v1/hosts", "GET /v1/hosts/{name}", "DELETE /v1/hosts/{name}"), (None, "401 403 403 400 403 400")
    ),
    "POST /v1/hosts/{name}/check": (None, "401 403 403 400 403 400"),
    "GET /v1/pools": (None, "401 400 400 400 400 400"),
    "PUT /v1/pools/{pool}/projects/{project}": (None, "401 403 403 400 403 400"),
    "DELETE /v1/pools/{pool}/projects/{project}": (None, "401 403 403 400 403 400"),
    "GET /v1/stats": (None, "401 ok ok ok ok ok"),
    "GET /v1/audit": (None, "401 403 403 ok 403 ok"),
    "GET /v1/mservices": (None, "401 403 403 ok 403 ok"),
    "POST /v1/users": ({"name": "{fresh}", "project": "{project}"}, "401 403 403 ok 403 ok"),
    "GET /v1/users": (None, "401 403 403 ok 403 ok"),
    "GET /v1/users/{user}": (None, "401 403 403 ok 403 ok"),
    "PATCH /v1/users/{user}": ({"role": "reader"}, "401 403 403 ok 403 ok"),
    "DELETE /v1/users/{user}": (None, "401 403 403 ok 403 ok"),
    "POST /v1/users/{user}/password": (None, "401 403 403 ok 403 ok"),
    "POST /v1/users/{user}/tokens": ({}, "401 403 403 ok 403 ok"),
    "DELETE /v1/users/{user}/tokens": (None, "401 403 403 ok 403 ok"),
}


class Things(dict):
    """What a route's placeholders stand for. Each is made when first named, so that no call spoils another's."""

    def __init__(self, owner, admin, project):
        super().__init__(
            resource="Cluster",
            verb="cancel",
            node="any",
            snapshot="any",
            name="any",
            pool="any",
            fresh=f"new-{uuid.uuid4()}",
        )
        self.makers = {
            "template": lambda: owner.templates.create("t", image_id="ubuntu").uuid,
            "cluster": lambda: owner.clusters.create("c", template=self["template"], wait=False).uuid,
            "nodegroup": lambda: owner.nodegroups.create(self["cluster"], "g", wait=False).uuid,
            "operation": lambda: owner.clusters.wait(self["cluster"]).id,
            "federation": lambda: owner.federations.create("f", host=self["cluster"], wait=False).uuid,
            "project": lambda: admin.quotas.set(project, 500).project_id,
            "user": lambda: admin.users.add(self["fresh"], project=self["fresh"]).name,
            "subject": lambda: admin.users.issue_token(self["user"]).token,
        }

    def __missing__(self, name):
        self[name] = self.makers[name]()
        return self[name]

    def fill(self, text):
        return re.sub(r"\{(\w+)\}", lambda match: self[match[1]], text)


@pytest.fixture(scope="module")
def tokens(server):
    found = {"nobody": "", "owner": server.add_user("access-owner", "access", "member")}
    for caller in CALLERS[1:]:
        project = "access-abroad" if caller.startswith("foreign") else "access"
        found[caller] = server.add_user(f"access-{caller.replace(' ', '-')}", project, caller.split()[-1])
    return found


def test_the_table_holds_every_route(server):
    paths = fetch(f"{server.url}/openapi.json").json()["paths"]
    described = {f"{method.upper()} {path}": item for path in paths for method, item in paths[path].items()}
    assert described.keys() == ROUTES.keys()
    for route, (_, statuses) in ROUTES.items():
        assert bool(described[route]["security"]) == statuses.startswith("401"), route


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_as_every_caller(server, tokens, route):
    (method, path), (body, expected) = route.split(), ROUTES[route]
    answers = []
    with server.client(tokens["owner"]) as owner, server.client() as admin, server.http() as http:
        things = Things(owner, admin, "access")
        things["project"]
        for caller in CALLERS:
            headers = {"X-Auth-Token": tokens[caller], "Content-Type": "application/json"}
            if "/auth/" in path:
                headers["X-Subject-Token"] = things["subject"]
            content = None if body is None else things.fill(json.dumps(body))
            reply = http.request(method, things.fill(path), headers=headers, content=content)
            answers.append("ok" if reply.status_code < 400 else str(reply.status_code))
            if method != "GET" and reply.is_success:
                things = Things(owner, admin, "access")
    assert " ".join(answers) == expected


@pytest.mark.parametrize("path", ["clusters", "/v1/clusters/", "ansible/v1/clusters", "ansible/clusters", "v1/nothing"])
def test_no_spelling_of_a_path_gets_past_the_token_check(server, path):
    with server.http("wrong") as http:
        assert http.get(path).status_code == 401


def test_lists_show_nothing_of_another_project(server, project, client):
    client.clusters.create("mine", template="plain")
    with server.client(server.add_user(f"other-{project}", f"other-{project}", "member")) as other:
        assert (other.clusters.list(), other.operations.list(), other.stats().clusters) == ([], [], 0)
        assert all(template.public for template in other.templates.list())
        with pytest.raises(ApiError, match="Only an admin"):
            other.stats(project)


def test_the_first_start_makes_private_files(server):
    token = server.admin_token()
    assert stat.S_IMODE(server.home.path.stat().st_mode) == 0o700
    for path in (
        server.home.clouds,
        server.home.encryption_key,
        *server.home.path.glob("*.db"),
        server.home.admin_tokens,
    ):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    password = yaml.safe_load(server.home.clouds.read_text())["clouds"]["moorage"]["auth"]["password"]
    stored = server.stored() + server.log.read_bytes()
    assert password.encode() not in stored
    assert token.encode() not in stored


def test_the_local_driver_is_for_admins(http):
    reply = http.post("clusters", json={"cluster_template_id": "k8s-1.34"})
    assert reply.status_code == 403
    assert "local_allow_non_admins" in reply.json()["errors"][0]["title"]


def test_an_operators_policy_overrides_single_rules(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text('"cluster:delete": "rule:admin_or_user"\n"cluster:resize": "!"\n"cluster:get": ""\n')
    with Server(tmp_path, enabled_drivers="fake", policy_file=policy) as server:
        server.start()
        places = {"maker": "team", "mate": "team", "stranger": "elsewhere"}
        maker, mate, stranger = (server.client(server.add_user(*place, "member")) for place in places.items())
        maker.templates.create("plain", image_id="ubuntu")
        cluster = maker.clusters.create("c", template="plain")
        with pytest.raises(ApiError, match="cluster:resize"):
            maker.clusters.resize("c", 2)
        with pytest.raises(ApiError, match="cluster:delete"):
            mate.clusters.delete("c")
        with pytest.raises(ApiError, match="There is no cluster"):
            stranger.clusters.get(cluster.uuid)
        maker.clusters.delete("c")

        server.stop()
        policy.write_text('"cluster:delete": "role:admin or"\n')
        assert "cluster:delete cannot be read" in server.cli("serve", status=1).stderr
        policy.write_text("")
