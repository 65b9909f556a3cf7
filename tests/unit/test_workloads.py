"""Readiness and drift, judged from objects' JSON."""

from fractions import Fraction
from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.charts import diffs, drift
from moorage.kube import objects, workloads
from moorage.kube.workloads import Demand
from tests.support.manifests import thing

ON_DELETE = {"replicas": 2, "updateStrategy": {"type": "OnDelete"}}
PARTITIONED = {"replicas": 3, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}}
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def counts(replicas, updated, available):
    return {"replicas": replicas, "updatedReplicas": updated, "availableReplicas": available}


def running(image):
    return RUNNING | {"containerStatuses": [{"name": "c", "image": image, "ready": True}]}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "demand", "expected"),
    [
        ("Deployment", {"replicas": 2}, counts(2, 2, 2), Demand(), None),
        ("Deployment", {"replicas": 2}, counts(2, 2, 2) | {"observedGeneration": 1}, Demand(), "has not seen"),
        ("Deployment", {"replicas": 2}, counts(4, 2, 2), Demand(), "0 of the 2"),
        ("Deployment", {"replicas": 2}, counts(4, 2, 2), Demand("50%"), "0 of the 1"),
        ("Deployment", {"replicas": 1}, counts(1, 1, 0), Demand(), "0 of the 1"),
        ("Deployment", {"replicas": 4}, counts(4, 4, 2), Demand("33%"), None),
        ("Deployment", {"replicas": 4}, counts(4, 3, 4), Demand(1), "3 of 4 replicas are updated"),
        ("Deployment", {"replicas": 1}, counts(1, 1, 1), Demand(2), "final: min_ready is 2"),
        ("Deployment", {"replicas": 0}, {}, Demand(2), None),
        ("StatefulSet", ON_DELETE, counts(1, 1, 1), Demand("100%", "refuse"), "1 of the 2"),
        ("StatefulSet", ON_DELETE, counts(2, 2, 2), Demand("100%", "refuse"), None),
        ("StatefulSet", ON_DELETE, counts(2, 0, 2), Demand("100%", "refuse"), "final: its update strategy is OnDelete"),
        ("StatefulSet", ON_DELETE, counts(2, 0, 2), Demand("100%", "await"), "0 of 2 replicas are updated"),
        ("StatefulSet", ON_DELETE, counts(2, 0, 2), Demand(), None),
        ("StatefulSet", PARTITIONED, counts(3, 1, 3), Demand(), None),
        ("StatefulSet", PARTITIONED, counts(3, 0, 3), Demand(), "are updated"),
        (
            "DaemonSet",
            {},
            {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 1},
            Demand(1),
            None,
        ),
        ("Job", {"completions": 2}, {"succeeded": 1}, Demand(), "1 of 2"),
        ("Job", {}, {"conditions": [{"type": "Failed", "status": "True"}]}, Demand(), "final: it has failed"),
        (
            "Pod",
            {"containers": [{"name": "c", "image": "app"}]},
            running("docker.io/library/app:latest"),
            Demand(),
            None,
        ),
        ("Pod", {"containers": [{"name": "c", "image": "app:2"}]}, running("app:1"), Demand(), "still runs app:1"),
    ],
)
def test_readiness(kind, spec, status, demand, expected):
    item = {"kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": {"observedGeneration": 2, **status}}
    found = workloads.obstacle(item, demand)
    words = found and f"{'final: ' * found.is_final}{found.reason}"
    assert words is None if expected is None else expected in words
    assert bool(found and found.is_final) == str(expected).startswith("final")


@given(st.integers(0, 100), st.integers(0, 1000))
def test_a_percentage_is_rounded_up_exactly(percent, replicas):
    assert workloads.needed(f"{percent}%", replicas) == ceil(Fraction(percent * replicas, 100))


def test_an_evicted_pod_does_not_count():
    assert workloads.is_replaced({"metadata": {}, "status": {"phase": "Failed", "reason": "Evicted"}})
    assert not workloads.is_replaced({"metadata": {}, "status": {"phase": "Failed"}})


def test_objects_are_read_as_kubernetes_reads_them():
    assert objects.parse("a: [y, 22:22, 1e3, 0644, 2026-01-01, =]\n80: x") == [
        {"a": [True, "22:22", 1000.0, 420, "2026-01-01", "="], "80": "x"}
    ]


def test_what_others_add_is_no_drift():
    wanted = {"spec": {"env": [{"name": "a", "value": "1"}], "args": ["x"], "caBundle": "", "paused": False}}
    live = {
        "spec": {"env": [{"name": "b"}, {"name": "a", "value": "1"}], "args": ["x"], "caBundle": "filled", "new": 1}
    }
    assert drift.covers(live, wanted)
    for edit in ({"env": [{"name": "a", "value": "2"}]}, {"args": ["x", "y"]}, {"paused": True}, {"env": None}):
        assert not drift.covers({"spec": live["spec"] | edit}, wanted)


def test_a_diff_shows_that_a_secret_changed_and_never_to_what():
    def release(password):
        secret = thing("Secret", "s", stringData={"password": password, "user": "root"})
        return [secret, thing("ConfigMap", "c", data={"url": f"db://{password}@host", "mode": password[:3]})]

    text = diffs.between(release("old-password"), release("new-password"), "ns")
    assert ("-password" in text, "root" in text) == (False, False)
    assert "+  password: (masked, after)\n" in text
    assert "+  mode: new\n" in text
