"""Real pods that become ready, crash and hang."""

import json
import time

import pytest

from tests.support import host
from tests.support.manifests import controller, job, pod_spec, settings, thing
from tests.support.server import eventually

# Also for a container that exits at once: without a probe, it counts as ready for the moment that it runs.
NEVER_READY = {"readinessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 1}}
# A test that ends sooner than LONG has failed early.
SHORT, LONG = {"timeout": 10}, {"timeout": 500}


def by_release(failure):
    return {line.split(":")[0].rpartition("/t-")[2]: line for line in failure.splitlines()}


def test_a_timeout_names_the_object_and_why(site):
    site.apply(
        site.chart("rolling", controller("Deployment", "rolling")),
        site.chart("edited", thing("Pod", "edited", spec=pod_spec())),
    )
    missing = pod_spec(image="localhost/missing:1")
    cases = {
        "rolling": (controller("Deployment", "rolling", missing), "localhost/missing:1"),
        "edited": (thing("Pod", "edited", spec=missing), "localhost/missing:1"),
        "crash": (controller("DaemonSet", "crash", pod_spec("exit 7", container=NEVER_READY)), "exit code 7"),
        "full": (controller("StatefulSet", "full", pod_spec(nodeSelector={"no": "where"})), "cannot be scheduled"),
        "probe": (controller("Deployment", "probe", pod_spec(container=NEVER_READY)), "Readiness probe failed"),
        "hang": (job("hang", "sleep 3600"), "0 of 1 pods have succeeded"),
    }
    charts = [site.chart(name, item, wait=SHORT) for name, (item, _) in cases.items()]
    unexplained = set(cases)

    def all_are_explained():
        """A pod may be slower to show its fault than one apply waits."""
        lines = by_release(site.failure(*charts))
        print(lines)
        for name, (item, cause) in cases.items():
            if f"Timed out waiting for {item['kind']} {site.namespace}/{name}" in lines[name] and cause in lines[name]:
                unexplained.discard(name)
        return not unexplained

    eventually(all_are_explained, "each timeout to name its cause")


def test_what_cannot_recover_fails_at_once(site):
    on_delete = {"updateStrategy": {"type": "OnDelete"}}
    site.apply(site.chart("manual", controller("StatefulSet", "manual", **on_delete)))
    assert site.get("statefulset", "manual")["status"]["readyReplicas"] == 1
    cases = {
        "job": (job("job", "exit 1"), "BackoffLimitExceeded"),
        "ttl": (job("ttl", "exit 1", ttlSecondsAfterFinished=0), f"Job {site.namespace}/ttl: it has failed"),
        "pod": (thing("Pod", "pod", spec=pod_spec("exit 4", restart="Never", container=NEVER_READY)), "exit code 4"),
        "name": (controller("Deployment", "name", pod_spec(image="Not:a:name")), "InvalidImageName"),
        "late": (
            controller("Deployment", "late", pod_spec(container=NEVER_READY), progressDeadlineSeconds=2),
            "deadline",
        ),
        "manual": (controller("StatefulSet", "manual", pod_spec("sleep 999"), **on_delete), "allow_async_updates"),
    }
    none = site.chart("none", settings(), wait={**LONG, "resources": [{"type": "deployment"}]})
    lines = by_release(site.failure(none, *(site.chart(name, item, wait=LONG) for name, (item, _) in cases.items())))
    assert "Timed out" not in str(lines)
    assert "the release has none" in lines["none"]
    for name, (_, cause) in cases.items():
        assert cause in lines[name]


@pytest.mark.main_path
def test_what_must_not_hang(site):
    site.apply(site.chart("stranger", controller("Deployment", "stranger", pod_spec("exit 1")), wait={"resources": []}))
    # The pod cannot start until the hook has run, which Helm's own wait would hold back.
    gate = thing("ConfigMap", "gate", annotations={"helm.sh/hook": "post-install"})
    gated = controller("Deployment", "gated", pod_spec(container={"envFrom": [{"configMapRef": {"name": "gate"}}]}))
    only_first = {"readinessProbe": {"exec": {"command": ["sh", "-c", "hostname | grep 0$"]}, "periodSeconds": 1}}
    partial = controller(
        "StatefulSet", "partial", pod_spec(container=only_first), replicas=3, podManagementPolicy="Parallel"
    )
    charts = (
        site.chart("empty", settings(), version="v1"),
        site.chart("labelled", settings("labelled"), version="v1", wait={"labels": {"app": "labelled"}}),
        site.chart("gated", gated, gate, version="v1"),
        site.chart("brief", job("brief", ttlSecondsAfterFinished=0), wait={"resources": [{"type": "job"}]}),
        site.chart("partial", partial, wait={"resources": {"statefulset": {"min_ready": "33%"}}}),
        site.chart("typo", controller("Deployment", "typo"), wait={"labels": {"app": "tpyo"}}),
    )
    assert len(site.apply(*charts)["install"]) == len(charts)
    assert "the wait labels app=tpyo match none of the release's workloads" in site.last.stderr
    assert [site.get("deployment", name)["status"]["availableReplicas"] for name in ("gated", "typo")] == [1, 1]
    assert site.apply(*charts) == {}


def test_a_v1_wait_for_pods_is_not_content_with_the_old_ones(site):
    wait = {"labels": {"app": "web"}, "native": {"enabled": False}}
    for script in ("sleep 3600", "sleep 3601"):
        site.apply(site.chart("web", controller("Deployment", "web", pod_spec(script)), version="v1", wait=wait))
        (pod,) = [item for item in site.get("pods")["items"] if "deletionTimestamp" not in item["metadata"]]
        assert (pod["spec"]["containers"][0]["command"][-1], pod["status"]["phase"]) == (script, "Running")


def kill_the_api(cgroup):
    host.kill_program(cgroup, "kube-apiserver")


def stall_the_api(cgroup):
    """For as long as a busy master takes to restart it."""
    with host.frozen(cgroup, "kube-apiserver"):
        time.sleep(16)


@pytest.mark.parametrize("outage", [kill_the_api, stall_the_api])
def test_an_apply_sits_out_an_outage_and_its_watch_resumes(site, server, outage):
    pod = pod_spec(container={"envFrom": [{"configMapRef": {"name": "gate"}}]})
    gate = json.dumps(thing("ConfigMap", "gate", metadata={"name": "gate", "namespace": site.namespace}))
    with site.start_apply(site.chart("a", controller("Deployment", "web", pod))) as apply:
        assert any("CreateContainerConfigError" in line for line in apply.stderr)
        outage(server.cgroup)
        eventually(lambda: server.kubectl.run("apply", "-f-", stdin=gate).returncode == 0, "the API")
        rest = apply.stderr.read()
    assert apply.returncode == 0, rest
