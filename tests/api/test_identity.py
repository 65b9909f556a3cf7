"""Built-in users, their passwords and their tokens."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from moorage.client import ApiError, log_in
from tests.support.server import eventually


@pytest.fixture
def admin(server):
    with server.client() as client:
        yield client


@pytest.fixture
def user(admin, project):
    return admin.users.add(f"user-{project}", project=project)


def status_with(server, token):
    with server.http(token) as http:
        return http.get("clusters").status_code


def login_status(server, name, password):
    try:
        return status_with(server, log_in(server.url, name, password).token)
    except ApiError as error:
        return error.status


def test_a_token_expires(server, admin, user):
    token = admin.users.issue_token(user.name, lifetime=timedelta(seconds=1)).token
    eventually(lambda: status_with(server, token) == 401, "the token to expire")
    assert status_with(server, user.token) == 200


@pytest.mark.parametrize("how", ["revoke_tokens", "reset_password", "update", "delete"])
def test_a_token_ends_with_the_terms_it_was_given_on(server, admin, user, how):
    getattr(admin.users, how)(user.name)
    assert status_with(server, user.token) == 401
    assert login_status(server, user.name, user.password) == (200 if how in ("revoke_tokens", "update") else 401)


def test_a_user_revokes_one_of_their_own_tokens(server, user):
    other = log_in(server.url, user.id, user.password).token
    with server.http(user.token) as http:
        assert http.delete("identity/v3/auth/tokens", headers={"X-Subject-Token": other}).status_code == 204
    assert (status_with(server, other), status_with(server, user.token)) == (401, 200)


@pytest.mark.parametrize("exists", [True, False])
def test_failed_logins_are_limited_even_when_sent_at_once(server, admin, user, exists):
    name = user.name if exists else f"no-{user.name}"
    with ThreadPoolExecutor(9) as pool:
        assert sorted(pool.map(lambda _: login_status(server, name, "wrong"), range(9))) == 5 * [401] + 4 * [429]
    assert login_status(server, user.id, user.password) == (429 if exists else 200)
    assert status_with(server, user.token) == 200
    assert login_status(server, user.name, admin.users.reset_password(user.name)) == 200


@pytest.mark.parametrize(
    "scope",
    [{"project": {"name": "admin"}}, {"system": {"all": True}}, {"project": {"id": "x", "domain": {"id": "y"}}}],
)
def test_a_login_gets_no_other_scope(server, user, scope):
    proof = {"methods": ["password"], "password": {"user": {"name": user.name, "password": user.password}}}
    with server.http() as http:
        reply = http.post("identity/v3/auth/tokens", json={"auth": {"identity": proof, "scope": scope}})
    assert (reply.status_code, "X-Subject-Token" in reply.headers) == (401, False)


def test_the_first_admin_cannot_be_locked_out(server, admin):
    for change in (admin.users.delete, admin.users.reset_password, admin.users.update):
        with pytest.raises(ApiError, match=r"clouds\.yaml"):
            change("admin")
    in_a_shell = server.admin_token()
    admin.users.revoke_tokens("admin")
    server.cli("cluster", "list", env={"MOORAGE_TOKEN": in_a_shell})


def test_the_commands_for_users_and_quotas(server, project):
    added = json.loads(
        server.cli("user", "add", f"u{project}", "--project", project, "--role", "reader", "-o", "json").stdout
    )
    token = server.cli("user", "login", added["name"], stdin=f"{added['password']}\n").stdout.strip()
    server.cli("quota", "set", project, "7")
    shown = server.cli("quota", "show", added["project_id"], "-o", "json", env={"MOORAGE_TOKEN": token})
    assert json.loads(shown.stdout)["hard_limit"] == 7
    assert "user:get_all" in server.cli("user", "list", env={"MOORAGE_TOKEN": added["token"]}, status=1).stderr
    server.cli("user", "revoke", added["name"])
    assert "revoked" in server.cli("stats", env={"MOORAGE_TOKEN": token}, status=1).stderr


def test_a_service_is_up_while_its_heart_beats(admin):
    (first,) = admin.services()
    assert (first.state, first.raw["id"]) == ("up", 1)
    eventually(lambda: admin.services()[0].report_count > 1, "a second heartbeat")
