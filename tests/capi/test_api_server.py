"""A real API server takes the flags and files that a master gets for its audit log and for Keystone's tokens."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from moorage.model.credentials import Authority
from moorage.nodes.kubernetes.control_plane import encryption_configuration
from moorage.pki import certificates
from tests.capi.api_server import ApiServer
from tests.support.blueprints import blueprint
from tests.support.records import a_target, a_template
from tests.support.server import eventually

# As k8s-keystone-auth's authenticator gives them.
USER = {"username": "alice", "extra": {"alpha.kubernetes.io/identity/project/id": ["ours"]}}


def test_the_webhook_is_asked_about_keystone_s_users_alone_and_requests_are_logged(etcd, tmp_path):
    asked = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked.append(review["spec"].get("user"))
            known = {"authenticated": review["spec"].get("token") == "from-keystone", "user": USER}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            status = known if review["kind"] == "TokenReview" else {"allowed": True}
            self.wfile.write(json.dumps(review | {"status": status}).encode())

        def log_message(self, *_):
            pass

    labels = {
        "keystone_auth_enabled": "true",
        "audit_log_enabled": "true",
        "admission_control_list": "AlwaysPullImages",
    }
    spec = blueprint(a_target(a_template(labels=labels))).control_plane({})["spec"]["kubeadmConfigSpec"]
    settings = spec["clusterConfiguration"]["apiServer"]
    authority = certificates.new_cas("webhook", 0)[Authority.KUBERNETES]
    pair = certificates.issue(authority, "kube-apiserver", serves=settings["certSANs"])
    (tmp_path / "ca.crt").write_text(authority.certificate)
    (tmp_path / "pair.pem").write_text(pair.certificate + pair.key)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "pair.pem")

    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as webhook:

        def here(text):
            for folder in ("/etc/kubernetes/moorage", "/etc/kubernetes/pki", "/var/log/kubernetes/audit"):
                text = text.replace(folder, str(tmp_path))
            return text.replace(":8443", f":{webhook.server_port}")

        from_the_secret = encryption_configuration("A" * 43 + "=")
        for item in spec["files"]:
            (tmp_path / item["path"].rpartition("/")[2]).write_text(here(item.get("content", from_the_secret)))
        webhook.socket = tls.wrap_socket(webhook.socket, server_side=True)
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        flags = {item["name"]: here(item["value"]) for item in settings["extraArgs"]} | {"authorization-mode": None}
        server = ApiServer(etcd, "keystone", flags=flags)
        try:
            server.ready()
            statuses = {
                token: server.http.get("/api/v1/secrets", headers={"Authorization": f"Bearer {token}"}).status_code
                for token in ("from-keystone", "made-up", "moorage")
            }
            assert statuses == {"from-keystone": 200, "made-up": 401, "moorage": 403}
            assert set(asked) == {None, "alice"}
            eventually(lambda: '"username":"alice"' in (tmp_path / "audit.log").read_text(), "the audit log")
            pod = json.loads((tmp_path / "keystone-auth.json").read_text())
            server.create("/api/v1/namespaces/kube-system/serviceaccounts", {"metadata": {"name": "default"}})
            server.create("/api/v1/namespaces/kube-system/pods?fieldValidation=Strict", pod)
        finally:
            server.stop()
            webhook.shutdown()
