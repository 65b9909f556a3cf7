"""Which status a failed apply gets. The Kubernetes API is a stand-in, and helm only repeats a recorded error."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import manifests
from tests.support.server import Server

# As Helm 3.19 and 4.2 word them.
NOT_RENDERED = [
    'parse error at (raw/templates/a.yaml:1): function "nope" not defined',
    "INSTALLATION FAILED: execution error at (raw/templates/a.yaml:1:3): no url",
    'UPGRADE FAILED: template: raw/templates/a.yaml:1:13: executing "raw/templates/a.yaml" at <.Values.a.b>: nil',
    'raw/templates/a.yaml:1:13\n  executing "raw/templates/a.yaml" at <.Values.a.b>:\n    nil pointer',
    "YAML parse error on raw/templates/a.yaml: error converting YAML to JSON",
    "values don't meet the specifications of the schema(s) in the following chart(s):\nraw:",
]
OTHERS = ["INSTALLATION FAILED: failed pre-install: job a failed", "Kubernetes cluster unreachable"]
HELM = """#!/bin/sh
[ "$1" = version ] && echo v4.2.0 && exit
cat "$0.error" >&2
exit 1
"""


class EmptyCluster(BaseHTTPRequestHandler):
    def do_GET(self):
        if "watch=" in self.path:
            self.rfile.read()  # Nothing happens until the client hangs up.
        elif "/leases/" in self.path:
            self.answer(404, {})
        else:
            self.answer(200, {"gitVersion": "v1.34.3", "groups": [], "items": [], "metadata": {"resourceVersion": "1"}})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(201, {})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    (folder / "helm").write_text(HELM)
    (folder / "helm").chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyCluster) as api:
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{api.server_port}"}}],
        }
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        settings = {"armada_kubeconfig": folder / "kubeconfig", "helm_program": folder / "helm"}
        threading.Thread(target=api.serve_forever).start()
        try:
            with Server(folder, armada_allowed_folders=folder, cache=folder / "cache", **settings) as server:
                yield server.start()
        finally:
            api.shutdown()


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize("cause", [*NOT_RENDERED, *OTHERS])
def test_a_chart_that_does_not_render_is_the_callers_fault(server, folder, cause, dry_run):
    (folder / "helm.error").write_text(f"Error: {cause}\n")
    text = manifests.text(manifests.chart("a", manifests.write_chart(folder / "raw")))
    with server.http() as http:
        headers = {"Content-Type": "application/x-yaml"}
        reply = http.post("api/v1.0/apply", content=text, headers=headers, params={"dry_run": dry_run})
    assert reply.json()["message"] == f"default/t-a: helm {'template' if dry_run else 'install'} failed: {cause}"
    assert reply.status_code == (400 if cause in NOT_RENDERED else 500)
