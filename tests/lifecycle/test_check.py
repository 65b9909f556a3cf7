"""`moorage cluster check`, on real clusters."""

import json


def results(report):
    return {step["step"]: step["result"] for step in report["steps"]}


def test_a_sound_template_passes_and_leaves_nothing(server, client):
    report = json.loads(server.cli("cluster", "check", "k8s-1.34", "--output=json").stdout)
    steps = ("create", "pods", "DNS", "volume", "load balancer", "resize", "clean up", "delete")
    assert results(report) == dict.fromkeys(steps, "passed")
    assert (report["driver"], report["kubernetes"]) == ("local", "v1.34.3")
    assert not [cluster for cluster in client.clusters.list() if cluster.name.startswith("check-")]


def test_a_failure_is_reported_with_kubernetes_s_own_words(server, client):
    result = server.cli("cluster", "check", "k8s-1.34", "--image=localhost/lost:1", "--timeout=30", "--keep", status=1)
    assert "waiting for the pod web" in result.stdout
    assert "localhost/lost:1" in result.stdout
    (kept,) = [cluster for cluster in client.clusters.list() if cluster.name.startswith("check-")]
    assert f"moorage cluster delete {kept.name}" in result.stdout
    client.clusters.delete(kept.uuid)
