"""What the tests run in a cluster of hosts."""

import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import host
from tests.support.kubectl import claim, pod
from tests.support.namespaces import image_archive
from tests.support.server import PATIENCE, eventually

LOADED = "localhost/loaded:1"


def write_image(folder):
    """Its program is /busybox."""
    (path := folder / "image.tar").write_bytes(
        image_archive([LOADED], {"busybox": host.program("busybox").read_bytes()})
    )
    return path


def deployment(name, replicas, script, **options):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(name, script, restartPolicy="Always", **options)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def start_keeper(kubectl):
    """A pod whose volume holds the name of the first pod that had it."""
    script = "test -e /data/first || hostname > /data/first; exec sleep 9999"
    kubectl.apply(claim("kept"), deployment("keeper", 1, script, claim="kept"))
    return kept(kubectl)


def kept(kubectl):
    return eventually(lambda: kubectl.run("exec", "deployment/keeper", "--", "cat", "/data/first").stdout, "the volume")


def keepers_node(kubectl):
    return kubectl.get("pods", "--selector=app=keeper")["items"][-1]["spec"]["nodeName"]


@contextmanager
def calls_to_web(kubectl):
    """Pods look the Service `web` up and call it, with no second try. They report to us, as their logs go with them."""
    outcomes = Counter()

    class Tally(BaseHTTPRequestHandler):
        def do_GET(self):
            outcomes[self.path[1:]] += 1
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("10.0.0.1", 0), Tally) as tally:
        threading.Thread(target=tally.serve_forever, daemon=True).start()
        call = "outcome=$(timeout 20 wget -qO- http://web.default.svc.cluster.local 2>&1 | tr -c 'a-z0-9.\n' _)"
        report = f"wget -qO- http://10.0.0.1:{tally.server_port}/$outcome"
        script = f"trap exit TERM; for _ in $(seq 9000); do {call}; {report}; sleep 0.2; done"
        kubectl.apply(deployment("caller", 2, script, terminationGracePeriodSeconds=30))
        kubectl("rollout", "status", "deployment/caller", f"--timeout={PATIENCE}s")
        eventually(lambda: outcomes["hello"] > 20, "the first calls")
        outcomes.clear()
        try:
            yield outcomes
        finally:
            kubectl.run("delete", "deployment/caller", "--cascade=foreground")
            tally.shutdown()
