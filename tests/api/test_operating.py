"""What an operator relies on: limits, the audit trail, metrics, logs, traces, TLS and retention."""

import json
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from moorage.client import ApiError
from moorage.model import limits
from moorage.model.credentials import Authority
from moorage.pki import certificates
from tests.support import fake_driver
from tests.support.server import PATIENCE, Server, eventually, plain_http


def test_each_limit_has_a_clear_refusal(client, http):
    client.clusters.create("stuck-limits", template="plain", wait=False)
    cluster = {"cluster_template_id": "plain"}
    huge = json.dumps(cluster | {"name": "x" * limits.BODY_BYTES})
    for content, status, words in (
        (huge, 413, "limit of 1 MiB"),
        (iter([huge.encode()]), 413, "limit of 1 MiB"),
        ("[" * 100_000, 400, "nested deeper"),
        (json.dumps(cluster | {"labels": dict.fromkeys(map(str, range(501)), "")}), 400, "500"),
        (json.dumps(cluster | {"node_count": 5000}), 400, "at most 5,000 nodes"),
        (json.dumps(cluster | {"labels": {"brackets": "[" * 100}}), 202, "uuid"),
    ):
        reply = http.post("clusters", content=content, headers={"Content-Type": "application/json"})
        assert (reply.status_code, words in reply.text) == (status, True), reply.text
    assert http.get("clusters/a%00b").status_code == 400
    for _ in range(limits.QUEUED_PER_CLUSTER - 1):
        http.post("clusters/stuck-limits/actions/resize", json={"node_count": 1}).raise_for_status()
    reply = http.post("clusters/stuck-limits/actions/resize", json={"node_count": 2})
    assert (reply.status_code, "Retry-After" in reply.headers) == (429, True)
    assert client.clusters.get("stuck-limits").node_count == 1
    client.clusters.create("beside-it", template="plain")
    client.clusters.delete("stuck-limits")


def test_a_cloud_that_fails_now_and_then_gives_retries(client):
    client.clusters.create("flaky", template="plain")
    assert "Waiting to try again: The cloud answered 503" in str(client.clusters.resize("flaky", 0).events) + str(
        client.clusters.delete("flaky").events
    )


def test_the_audit_trail_says_who_did_what(server, client, project):
    cluster = client.clusters.create("audited", template="plain")
    client.clusters.kubeconfig("audited")
    with server.client(server.add_user(f"reader-{project}", project, "reader")) as reader:
        reader.clusters.get("audited")
        with pytest.raises(ApiError):
            reader.clusters.delete("audited")
    with server.client() as admin:
        refused, signed, created, _ = [entry for entry in admin.audit() if entry.project_id == cluster.project_id]
    assert (refused.action, refused.outcome, refused.raw["user_name"]) == (
        "cluster:delete",
        "refused",
        f"reader-{project}",
    )
    assert (signed.action, signed.subject) == ("certificate:create", f"audited {cluster.uuid}")
    assert "'CN=admin,O=system:masters', serial" in signed.detail
    assert (created.action, created.subject) == ("cluster:create", signed.subject)
    assert created.raw["request_id"] == client.operations.list("audited")[0].raw["request_id"]


def test_the_audit_trail_holds_logins(server, project):
    with server.client() as admin, server.http() as http:
        user = admin.users.add(f"guest-{project}", project=project)
        for password in ("a wrong guess", user.password):
            identity = {"methods": ["password"], "password": {"user": {"id": user.id, "password": password}}}
            http.post(f"{server.url}/identity/v3/auth/tokens", json={"auth": {"identity": identity}})
        entries = [(entry.action, entry.outcome) for entry in admin.audit() if entry.raw["user_id"] == user.id]
    assert entries == [("identity:log_in", "accepted"), ("identity:log_in", "refused")]


@pytest.fixture
def collector():
    """Takes OTLP over HTTP."""
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(span for item in sent.resource_spans for scope in item.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}", spans
        listening.shutdown()


def test_a_server_set_up_for_production(tmp_path, collector, monkeypatch):
    authority = certificates.new_cas("site", 0)[Authority.KUBERNETES]
    own = certificates.issue(authority, "moorage", serves=["127.0.0.1"])
    (tmp_path / "tls.pem").write_text(own.certificate + own.key)
    (tmp_path / "ca.pem").write_text(authority.certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    settings = {
        "tls_certificate": tmp_path / "tls.pem",
        "public_url": "https://cloud.example/coe",
        "log_format": "json",
    }
    settings |= {"otlp_endpoint": collector[0], "metrics_token": "scraper", "requests_per_second": 10}
    with Server(tmp_path, enabled_drivers="fake", keep_operations_days=2 / 86400, **settings) as server:
        server.url = server.url.replace("http", "https")
        server.start().cli("template", "create", "plain", "--image", "ubuntu")
        trace = "0af7651916cd43dd8448eb211c80319c"
        http = plain_http(base_url=server.url, verify=ssl.create_default_context())
        admin = {"X-Auth-Token": server.admin_token(), "traceparent": f"00-{trace}-b7ad6b7169203331-01"}
        created = http.post("v1/clusters", json={"cluster_template_id": "plain", "name": "stuck"}, headers=admin)
        eventually(lambda: "the release" in server.log.read_text(), "the wait")
        assert (
            http.get("v1/clusters/stuck", headers=admin)
            .json()["links"][0]["href"]
            .startswith("https://cloud.example/coe/v1/")
        )
        assert http.get("readyz").json() == {"ready": True}

        assert http.get("metrics").status_code == 403
        text = http.get("metrics", headers={"Authorization": "Bearer scraper"}).text
        samples = {
            (item.name, *item.labels.values()): item.value
            for found in text_string_to_metric_families(text)
            for item in found.samples
        }
        assert samples["moorage_requests_total", "POST", "/clusters", "202"] == 1
        assert samples["moorage_operations", "create", "running"] == 1
        assert samples["moorage_clusters", "fake", "NONE", "CREATE_IN_PROGRESS"] == 1
        assert samples["moorage_queue_age_seconds",] == 0
        assert (
            samples["moorage_certificate_expiry_timestamp_seconds", "node"]
            < samples["moorage_certificate_expiry_timestamp_seconds", "authority"]
        )

        fake_driver.release(server, "stuck")
        server.cli("cluster", "resize", "stuck", "2")
        other = {"X-Auth-Token": server.add_user("other", "other", "reader")}
        with ThreadPoolExecutor(8) as pool:
            eventually(
                lambda: 429 in pool.map(lambda _: http.get("v1/stats", headers=other).status_code, range(40)), "429"
            )
        assert http.get("v1/stats", headers=admin).status_code == 200
        first = f"v1/operations/{created.headers['Moorage-Operation-Id']}"
        eventually(lambda: http.get(first, headers=admin).status_code == 404, "the old operation to go")
        assert [item["action"] for item in json.loads(server.cli("operation", "list", "-o", "json").stdout)] == [
            "resize"
        ]

    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    of_the_create = [line for line in lines if line.get("request_id") == created.headers["x-openstack-request-id"]]
    assert of_the_create[-1]["message"] == "create of stuck: The cluster is ready"
    assert of_the_create[-1]["operation_id"] == created.headers["Moorage-Operation-Id"]
    assert {"POST /clusters", "EnsureNodeGroup"} <= {span.name for span in collector[1] if span.trace_id.hex() == trace}


def test_an_idle_connection_outlasts_a_clients_pool(server):
    """httpx reuses one for five seconds."""
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)) as connection:
        for idle in (0, 6):
            time.sleep(idle)
            connection.request("GET", "/healthcheck")
            with connection.getresponse() as reply:
                assert (reply.status, bool(reply.read())) == (200, True)
