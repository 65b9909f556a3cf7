"""No input that the OpenAPI document suggests, valid or not, gives a 500 or a reply of another shape."""

from tests.support import tools
from tests.support.server import Server

# Without real names, nearly every request would end at a 404.
SETTINGS = """
[parameters]
"path.cluster" = "target"
"path.nodegroup" = "group"
"path.template" = "spare"
"path.project" = "other"
"path.user" = "somebody"
"""


def test_no_request_gives_a_500(tmp_path):
    with Server(tmp_path, enabled_drivers="fake") as server, server.start().client() as client:
        for name in ("used", "spare"):
            client.templates.create(name, image_id="ubuntu")
        client.clusters.create("target", template="used")
        client.nodegroups.create("target", "group")
        client.users.add("somebody", project="other")
        client.quotas.set("other", 3)
        (tmp_path / "schemathesis.toml").write_text(SETTINGS)
        for methods in ("--exclude-method=DELETE", "--include-method=DELETE"):
            report = tools.run(
                *(tools.environment("schemathesis") / "schemathesis", "run", f"{server.url}/openapi.json", methods),
                *("--header", f"X-Auth-Token: {server.admin_token()}"),
                *("--header", "OpenStack-API-Version: container-infra latest"),
                "--checks=not_a_server_error,response_schema_conformance",
                *("--phases=coverage,fuzzing", "--max-examples=25", "--seed=1", "--suppress-health-check=all"),
                env=tools.variables(tmp_path),
                cwd=tmp_path,
            )
            print(report.stdout)
        assert "Traceback" not in server.log.read_text()
