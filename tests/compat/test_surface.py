"""Whatever the old release offered is still offered. Both installs are asked; nothing is listed by hand."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import REPOSITORY, Server

pytestmark = pytest.mark.main_path


def surface(python, subject):
    return json.loads(subprocess.check_output([python, "-I", Path(__file__).with_name("surface.py"), subject]))


def assert_kept(old, new, *, example):
    """The example shows that the old release's facts were really found."""
    assert example in old
    lost = sorted(set(old) - set(new))
    assert not lost, "\n".join(["No longer offered:", *lost])


@pytest.mark.parametrize(
    ("subject", "example"),
    [
        ("commands", "moorage cluster upgrade --force flag=True"),
        ("python", "drivers.contract.Driver.delete_machine takes name at 3"),
    ],
)
def test_commands_flags_names_signatures_and_fields(release, subject, example):
    old, new = surface(release.python, subject), surface(sys.executable, subject)
    assert_kept(old["offers"], new["offers"], example=example)
    added = {path: set(new["demands"].get(path, ())) - set(names) for path, names in old["demands"].items()}
    assert {path: names for path, names in added.items() if names} == {}


def test_settings_and_their_defaults(release, tmp_path):
    def table(checkout, python, *writer):
        page = Path(shutil.copy(next(checkout.glob("docs/**/settings.md")), tmp_path))
        page.write_text(re.sub(r"(?m)^\| `.*\n", "", page.read_text()))
        subprocess.run([python, "-I", *writer, page], check=True)
        return re.findall(r"(?m)^\| `\w+` \|[^|]*\|", page.read_text())

    old = table(release.source, release.python, "-m", "moorage.server.settings_page")
    new = table(REPOSITORY, sys.executable, REPOSITORY / "docs/settings_page.py")
    # `hosts` comes after `local`, and matches no template until an admin has added a host.
    old = [row.replace('`["local"]`', '`["local", "hosts"]`') for row in old]
    assert_kept(old, new, example="| `port` | `9511` |")


@pytest.fixture(scope="module")
def servers(release, tmp_path_factory):
    """The old and the new, each with the cluster `c`."""
    with (
        release.server(tmp_path_factory.mktemp("old"), enabled_drivers="fake") as old,
        release.upgrade(Server(tmp_path_factory.mktemp("new"), enabled_drivers="fake")) as new,
    ):
        for server in (old, new):
            with server.start().client() as client:
                client.templates.create("plain", image_id="ubuntu")
                client.clusters.create("c", template="plain")
                client.clusters.create("stuck", template="plain", wait=False)
        yield old, new


def test_documented_routes_with_their_parameters_and_fields(servers):
    def routes(server):
        with server.http() as http:
            document = http.get("openapi.json").raise_for_status().json()

        def fields(schema, path):
            if "$ref" in schema:
                schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
            for name, inner in schema.get("properties", {}).items():
                yield f"{path}.{name}"
                yield from fields(inner, f"{path}.{name}")
            for inner in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
                yield from fields(inner, path)

        for path, methods in document["paths"].items():
            for method, route in methods.items():
                yield (name := f"{method} {re.sub(r'{.*?}', '{}', path)}")
                yield from (f"{name} ?{item['name']}" for item in route.get("parameters", ()) if item["in"] != "path")
                for part, body in {"request": route.get("requestBody", {}), **route["responses"]}.items():
                    for content in body.get("content", {}).values():
                        yield from fields(content.get("schema", {}), f"{name} {part}")

    assert_kept(*(list(routes(server)) for server in servers), example="get /v1/clusters/{} 200.status")


def test_armadas_and_the_dashboards_routes_answer_as_they_did(release, servers):
    routes = [*surface(release.python, "routes")["offers"], "GET /versions", "GET /readyz", "GET /healthcheck"]
    routes += ["GET /armada/c/versions", "GET /armada/c/api/v1.0/health", "POST /armada/c/api/v1.0/validatedesign"]

    def answers(server):
        with server.http() as http:
            return [f"{route} {http.request(*re.sub(r'{.*?}', 'c', route).split()).status_code}" for route in routes]

    assert_kept(*map(answers, servers), example="GET /api/v1.0/health 204")


def test_metrics_with_their_types_and_labels(servers):
    def metrics(server):
        with server.http() as http:
            text = "".join(http.get(path).raise_for_status().text for path in ("metrics", "api/v1.0/metrics"))
        for family in text_string_to_metric_families(text):
            yield f"{family.name} {family.type}"
            yield from (" ".join([sample.name, *sorted(sample.labels)]) for sample in family.samples)

    assert_kept(*(list(metrics(server)) for server in servers), example="moorage_requests_total method route status")


def test_the_old_command_line_works_with_the_new_server(release, servers, tmp_path):
    _, new = servers
    old = release.server(tmp_path, url=new.url, token=new.admin_token())
    created = old.cli("cluster", "create", "by-the-old", "--template", "plain", "-o", "json")
    assert json.loads(created.stdout)["status"] == "CREATE_COMPLETE"
    old.cli("cluster", "delete", "by-the-old")
