"""The kinds of token that a real Keystone issues, beyond a user's own for a project."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import keystone
from tests.support.server import Server, eventually


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with keystone.running(tmp_path_factory.mktemp("keystone")) as real:
        project = real.make("project", name="team")
        for role in ("member", "service"):
            real.add_user(role, project, role)
        yield real


@pytest.fixture(scope="module")
def server(real, tmp_path_factory):
    settings = {"keystone_url": real.url, "enabled_drivers": "fake", "keystone_cache_seconds": 3600}
    with Server(tmp_path_factory.mktemp("server"), **settings) as server:
        real.announce("container-infra", f"{server.url}/v1")
        yield server.start()


def credential_token(real, name, **fields):
    (user,) = real.http.get("users", params={"name": "member"}).json()["users"]
    made = real.http.post(
        f"users/{user['id']}/application_credentials",
        json={"application_credential": {"name": name, **fields}},
        headers={"X-Auth-Token": real.token("member", "team")},
    )
    proof = {key: made.raise_for_status().json()["application_credential"][key] for key in ("id", "secret")}
    body = {"auth": {"identity": {"methods": ["application_credential"], "application_credential": proof}}}
    return real.http.post("auth/tokens", json=body).raise_for_status().headers["X-Subject-Token"]


def status(server, token, call="GET /v1/clusters", service_token=None):
    with server.http(token) as http:
        return http.request(*call.split(), headers={"X-Service-Token": service_token or ""}).status_code


def test_access_rules_allow_only_their_own_calls(real, server):
    rules = [("container-infra", "/v1/clusters"), ("container-infra", "/v1/clusters/*"), ("compute", "/v1/**")]
    rules = [{"service": service, "method": "GET", "path": path} for service, path in rules]
    token = credential_token(real, "ruled", access_rules=rules)
    assert [status(server, token, f"GET /v1/clusters{rest}") for rest in ("", "/lost")] == [200, 404]
    for call in ("DELETE /v1/clusters/c", "GET /v1/clustertemplates", "GET /v1/clusters/c/nodes", "POST /ui/tickets"):
        assert status(server, token, call) == 403, call
    assert status(server, token, "GET /armada/c/api/v1.0/releases") == 403
    assert status(server, token, "GET /v1/clustertemplates", real.token("service", "team")) == 200
    assert status(server, token, "GET /v1/clustertemplates", real.token("member", "team")) == 403


def test_only_a_service_can_vouch_for_an_expired_token(real, server):
    token = credential_token(real, "brief", expires_at=f"{datetime.now(UTC) + timedelta(seconds=15):%FT%T}Z")
    eventually(lambda: status(server, token) == 401, "the token to expire")
    assert status(server, token, service_token=real.token("service", "team")) == 200
    assert status(server, token) == 401
    assert status(server, token, service_token=real.token("member", "team")) == 401
    assert status(server, real.token("member", "team"), service_token="wrong") == 401


@pytest.mark.parametrize("scope", [{"system": {"all": True}}, "unscoped"])
def test_a_valid_token_without_a_project_is_forbidden(real, server, scope):
    user = {"name": "admin", "password": keystone.PASSWORD, "domain": {"id": "default"}}
    body = {"auth": {"identity": {"methods": ["password"], "password": {"user": user}}, "scope": scope}}
    assert status(server, real.http.post("auth/tokens", json=body).headers["X-Subject-Token"]) == 403
