"""The real kubectl, and the workloads that the tests run with it."""

import json
import os
import subprocess

from tests.support import host
from tests.support.server import PATIENCE, eventually

BUSYBOX = "localhost/busybox:1"
# Fills more memory than an m1.small has, and would end well if it could.
HOG = "exec dd if=/dev/zero of=/dev/null bs=1100M count=1 obs=1099M"


class Kubectl:
    def __init__(self, server, name):
        path = server.log.with_name(f"{name}.kubeconfig")
        server.cli("cluster", "kubeconfig", name, "--file", path)
        cache = server.log.with_name("kube-cache")
        self.command = [*server.prefix, host.program("kubectl"), f"--kubeconfig={path}", f"--cache-dir={cache}"]

    def run(self, *arguments, stdin=None):
        env = os.environ | {"GOGC": "off"}  # It ends before a collection would be worth its time.
        return subprocess.run(
            [*self.command, *arguments], input=stdin, env=env, capture_output=True, text=True, timeout=2 * PATIENCE
        )

    def __call__(self, *arguments, stdin=None):
        result = self.run(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def get(self, *arguments):
        return json.loads(self("get", *arguments, "-o", "json"))

    def apply(self, *objects):
        self("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def ready_nodes(self):
        return sorted(
            node["metadata"]["name"]
            for node in self.get("nodes")["items"]
            if any(item["type"] == "Ready" and item["status"] == "True" for item in node["status"]["conditions"])
        )

    def wait_ready(self, name):
        result = self.run("wait", "--for=condition=Ready", f"pod/{name}", f"--timeout={PATIENCE}s")
        assert result.returncode == 0, self("describe", "pod", name)

    def ending_of(self, name):
        """How the pod's container ended."""

        def ended():
            statuses = self.get("pod", name)["status"].get("containerStatuses", [])
            return statuses and statuses[0]["state"].get("terminated")

        return eventually(ended, f"the pod {name} to end")

    def output_of(self, name, script, **options):
        """Run a script in a new pod to its end."""
        self.apply(pod(name, script, **options))
        ending = self.ending_of(name)
        log = self("logs", name)
        assert ending["exitCode"] == 0, log
        return log


def pod(name, script, *, on=None, image=BUSYBOX, claim=None, container=None, **spec):
    main = {"name": "main", "image": image, "command": ["sh", "-c", script], **(container or {})}
    spec = {"containers": [main], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0, **spec}
    # A kubelet that has seen the hog keeps its node tainted for five minutes.
    spec.setdefault("tolerations", [{"key": "node.kubernetes.io/memory-pressure", "operator": "Exists"}])
    if on:
        spec["nodeSelector"] = {"kubernetes.io/hostname": on}
    if claim:
        main["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def claim(name, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Mi"}}, **spec}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def start_web(kubectl, name, on):
    """A Deployment and its Service, which answer "hello from NAME"."""
    script = f"echo hello from {name} > /tmp/index.html; echo serving; exec httpd -f -p 8080 -h /tmp"
    probe = {"readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10}}
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels},
        "spec": pod(name, script, on=on, container=probe, restartPolicy="Always")["spec"],
    }
    deployment = {"selector": {"matchLabels": labels}, "template": template}
    service = {"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}
    kubectl.apply(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service},
    )
    kubectl("rollout", "status", f"deployment/{name}", f"--timeout={PATIENCE}s")


def fetch_script(url):
    """A Service's rules reach each node a moment after its pods are ready, so this tries a few times."""
    return f"for try in $(seq 30); do timeout 10 wget -qO- {url} 2>/dev/null && exit; sleep 1; done; exit 1"


def names(kubectl, kind):
    return [item["metadata"]["name"] for item in kubectl.get(kind)["items"]]
