"""The planner for drivers with controllers."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from moorage.model.observation import KubeView, Machine, Observation
from moorage.reconcile import delegated, steps
from tests.support.records import a_cluster

CLUSTER = a_cluster(node_count=2)


def machine(name, group=CLUSTER.default_workers, **fields):
    return Machine(**{"name": name, "nodegroup": group.name, "running": True, "revision": group.revision} | fields)


def observation(*workers, **fields):
    machines = (machine("master", CLUSTER.masters), *workers)
    return Observation(
        **{"exists": True, "infrastructure_ready": True, "has_kubernetes": False, "machines": machines} | fields
    )


def follow(seen, kube=None, *, cluster=CLUSTER, made=None, is_new=False):
    """The changes that it makes while nothing else happens, and the step that it then stays at."""
    made, changes = made or steps.Completed(), []
    groups = [group.uuid for group in cluster.nodegroups]
    while isinstance(
        step := delegated.plan(cluster, seen, kube, completed=made, groups=groups, is_new=is_new), steps.Change
    ):
        assert step not in changes
        made.add(step)
        changes.append(step)
    return changes, step


def test_it_says_each_spec_once_and_again_only_when_that_changes():
    seen, made = observation(machine("a"), machine("b")), steps.Completed()
    (first, *groups), last = follow(seen, made=made)
    assert isinstance(first, steps.EnsureInfrastructure)
    assert ([step.group.name for step in groups], last) == (["default-master", "default-worker"], steps.Done())
    noted = CLUSTER.with_group(replace(CLUSTER.default_workers, node_addresses=("10.0.0.1",), status_reason="Waiting"))
    assert follow(seen, cluster=noted, made=made)[0] == []
    larger = CLUSTER.with_group(replace(CLUSTER.default_workers, node_count=3))
    assert [step.group.node_count for step in follow(seen, cluster=larger, made=made)[0]] == [3]


def test_a_dead_machine_fails_a_change_only_if_it_is_to_stay():
    dead, busy = machine("dead", fault="The server was deleted"), {"default-worker": "the shrink"}
    assert follow(observation(dead, machine("a")))[1] == steps.Fail("dead: The server was deleted")
    assert follow(observation(dead, machine("a"), machine("b"), busy_groups=busy))[1] == steps.Wait("the shrink")
    assert follow(observation(replace(dead, revision="old"), machine("a"), busy_groups=busy))[1] == steps.Wait(
        "the shrink"
    )


def test_an_api_that_cannot_be_reached_is_named_before_the_nodes_that_wait_for_its_add_ons():
    seen = observation(machine("a", waiting_for="the node to be ready"), has_kubernetes=True)
    assert follow(seen, KubeView(api_error="no route"), is_new=True)[1] == steps.Wait("the Kubernetes API (no route)")


@given(
    states=st.lists(st.sampled_from([{}, {"waiting_for": "the server"}, {"fault": "quota"}]), min_size=2, max_size=2),
    trouble=st.sets(
        st.sampled_from(["busy_groups", "fault", "waiting_for", "infrastructure_ready", "has_kubernetes"]), max_size=2
    ),
)
def test_it_is_done_only_when_nothing_is_amiss(states, trouble):
    values = {"busy_groups": {"default-worker": "it"}, "infrastructure_ready": False, "has_kubernetes": True}
    workers = (machine(f"worker-{number}", **state) for number, state in enumerate(states))
    last = follow(observation(*workers, **{name: values.get(name, "something") for name in trouble}))[1]
    assert isinstance(last, steps.Done) == (not trouble and not any(states))
    assert isinstance(last, steps.Fail) == ("fault" in trouble or {"fault": "quota"} in states)
