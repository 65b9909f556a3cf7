"""Armada's REST API, on a Moorage cluster and through the operator's kubeconfig."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.manifests import controller, helm_test, job, pod_spec, settings
from tests.support.registry import registry
from tests.support.server import eventually

YAML = {"Content-Type": "application/x-yaml"}
CLUSTER = "armada/demo/api/v1.0"


@pytest.fixture
def http(server):
    with server.http() as http:
        yield http


@pytest.mark.parametrize("root", [CLUSTER, "api/v1.0"])
def test_a_releases_life(site, http, root):
    release = [site.namespace, "t-a"]
    file = site.write(site.chart("a", settings(v="1"), helm_test("check", "true"), test={"enabled": False}))

    def apply(**request):
        reply = http.post(f"{root}/apply", **request)
        assert reply.headers["X-Armada-Req"]
        assert reply.status_code == 200, reply.text
        assert {"install", "upgrade", "diff", "purge", "protected"} <= reply.json()["message"].keys()
        return {key: value for key, value in reply.json()["message"].items() if value}

    assert apply(content=file.read_text(), headers=YAML, params={"dry_run": "true"}).keys() == {"install", "diff"}
    assert apply(content=file.read_text(), headers=YAML) == {"install": [release]}
    assert apply(json={"hrefs": [f"file://{file}"]}) == {}
    assert apply(json={"hrefs": [str(file)], "overrides": ["chart:a:values.x=1"]}) == {"upgrade": [release]}
    assert http.get(f"{root}/releases").json()["releases"][site.namespace] == ["t-a"]
    assert http.get(f"{root}/status").json()["tiller"]["version"].startswith("v4.")
    assert http.get(f"{root}/test/{site.namespace}/t-a").json() == {
        "result": "PASSED: t-a",
        "message": "MESSAGE: Test Pass",
    }
    tests = http.post(f"{root}/tests", content=file.read_text(), headers=YAML).json()
    assert tests == {"tests": {"passed": [], "skipped": ["t-a"], "failed": []}}
    rollback = http.post(f"{root}/rollback/t-a", params={"namespace": site.namespace, "tiller_host": "x"})
    assert (rollback.json(), len(site.history("t-a"))) == ({"message": "Rollback of t-a complete."}, 3)
    metrics = http.get(f"{root}/metrics").text
    assert f'armada_apply_attempt_total{{manifest="{site.namespace}"}} 3.0' in metrics
    assert (
        f'armada_chart_deploy_timeout_usage_ratio_count{{action="noop",chart="a",manifest="{site.namespace}"}} 1.0'
        in metrics
    )


@pytest.mark.main_path
def test_an_apply_is_an_operation_that_survives_a_kill(site, server, http):
    pod = pod_spec(container={"envFrom": [{"configMapRef": {"name": "gate"}}]})
    text = site.write(site.chart("a", controller("Deployment", "web", pod), settings(password="hunter2"))).read_text()
    with server.client() as client, ThreadPoolExecutor() as pool:
        pool.submit(http.post, f"{CLUSTER}/apply", content=text, headers=YAML)
        eventually(lambda: f"{site.namespace}/web" in client.operations.list("demo")[0].reason, "the wait")
        assert http.post("api/v1.0/apply", content=text, headers=YAML).status_code == 409
        assert b"hunter2" not in server.stored()
        server.kill()
        site.kubectl("create", "configmap", "gate")
        server.start()
        assert client.clusters.wait("demo").reason == f"Applied {site.namespace}: 1 repaired"
        assert client.clusters.get("demo").status == "CREATE_COMPLETE"


def test_refusals(site, http):
    def refusal(path, **request):
        reply = http.post(f"{CLUSTER}/{path}", **request)
        return f"{reply.status_code} {reply.json()['message']}"

    def as_yaml(*charts):
        return {"content": site.write(*charts).read_text(), "headers": YAML}

    assert refusal("apply", **as_yaml(site.chart("a", job("j", "exit 1")))).startswith(f"500 {site.namespace}/t-a: Job")
    assert refusal("apply", **as_yaml(site.chart("a", colour=1))).startswith("400 body:")
    assert "400 Chart a (/usr): The server may not read" in refusal(
        "apply", **as_yaml(site.chart("a", location="/usr"))
    )
    assert refusal("apply", content="a: [", headers=YAML).startswith("400 body:2: this is not valid YAML")
    assert refusal("apply", content="x", headers={"Content-Type": "text/plain"}).startswith("415")
    assert refusal("apply", json={}).startswith("400 A JSON body")
    assert refusal("apply", json={"hrefs": [__file__]}).startswith("400 The server may not read")
    assert refusal("apply", json={"hrefs": [site.server.url]}).startswith("400 The server may not reach")
    assert refusal("rollback/nothing").startswith("404 There is no release")

    verdict = http.post("api/v1.0/validatedesign", **as_yaml(site.chart("a", colour=1, dependencies=["b"]))).json()
    assert (verdict["kind"], verdict["code"], verdict["details"]["errorCount"]) == ("Status", 400, 2)
    assert [item["name"] for item in verdict["details"]["messageList"]] == ["ARM100", "ARM001"]
    assert (
        http.post("api/v1.0/validatedesign", json={"href": str(site.write(site.chart("a")))}).json()["status"]
        == "Success"
    )


def test_armadas_cli_in_api_mode(site, server):
    remote = ("--api", "--url", f"{server.url}/armada/demo", "--token", server.admin_token())
    file = site.write(site.chart("a", helm_test("check", "exit 1")))
    applied = site.run(*remote, "apply", file, "--set", "chart:a:test.enabled=false")
    assert json.loads(applied.stdout)["install"] == [[site.namespace, "t-a"]]
    assert (
        "exit code 1" in site.run(*remote, "test", "--release", "t-a", "--namespace", site.namespace, status=1).stderr
    )


def test_a_chart_from_a_real_registry(site):
    with registry(site.folder) as port:
        site.helm("package", site.raw, "--destination", site.folder)
        site.helm("push", "--plain-http", site.folder / "raw-1.0.0.tgz", f"oci://127.0.0.1:{port}/charts")
        source = {"type": "oci", "location": f"oci://127.0.0.1:{port}/charts/raw"}
        charts = [
            site.chart(name, settings(name), source=source | more)
            for name, more in (("a", {}), ("b", {"version": "1.0.0"}))
        ]
        assert site.apply(*charts) == {"install": ["t-a", "t-b"]}
        assert "has no version 2.0.0" in site.failure(site.chart("a", source=source | {"version": "2.0.0"}))
