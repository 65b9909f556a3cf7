"""The planner against a simulated cluster that changes in any order."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.model.node_settings import NODEGROUP_LABEL, Taint
from moorage.model.observation import Machine, Observation
from moorage.model.status import Status
from moorage.reconcile import planner, steps
from tests.support.records import a_cluster
from tests.support.world import MASTERS, WORKERS, World, settled, with_workers


@given(masters=st.sampled_from([1, 3, 5]), workers=st.integers(0, 4), data=st.data())
def test_a_create_is_done_exactly_when_the_cluster_is_usable(masters, workers, data):
    cluster, world = a_cluster(master_count=masters, node_count=workers), World()
    made = world.run(cluster, lambda places: data.draw(st.sampled_from(places)), is_new=True)
    assert all(made.count(step) == 1 for step in made)
    assert (world.pending, world.replicas, len(world.machines)) == ([], min(masters, 2), masters + workers)
    assert sum("master" in node.labels for node in world.nodes.values()) == masters


@settings(max_examples=300)
@given(masters=st.sampled_from([1, 3]), workers=st.integers(0, 4), data=st.data())
def test_any_run_of_changes_crashes_and_dead_machines_ends_as_last_wanted(masters, workers, data):
    cluster, world = settled(masters, workers)

    def choose(places):
        return data.draw(st.sampled_from(places))

    def some(items):
        return data.draw(st.sets(st.sampled_from(items))) if items else set()

    for _ in range(data.draw(st.integers(1, 3))):
        world.stopped |= some(list(world.machines))
        world.drains.clear()  # A new server has forgotten them.
        cluster = cluster.with_group(replace(cluster.masters, node_count=choose([1, 3, 5])))
        cluster = with_workers(
            cluster,
            node_count=choose(range(5)),
            nodes_to_remove=tuple(some(world.members(WORKERS))),
            node_labels=choose([{}, {"a": "1"}, {"b": "2"}]),
            node_taints=choose([(), (Taint("k", "NoSchedule"),)]),
        )
        world.run(cluster, choose, most_steps=data.draw(st.integers(1, 30)))
    world.run(cluster, choose)

    group = cluster.default_workers
    assert (len(world.members(MASTERS)), len(world.members(WORKERS))) == (cluster.master_count, group.node_count)
    assert world.nodes.keys() == world.machines.keys()
    assert not (world.stopped | set(group.nodes_to_remove)) & world.machines.keys()
    assert not any(node.leaving for node in world.nodes.values())
    assert world.replicas == min(2, cluster.master_count)
    for name in world.members(WORKERS):
        assert world.nodes[name].labels == {NODEGROUP_LABEL: WORKERS, **group.node_labels}
        assert world.nodes[name].taints == set(group.node_taints)


def test_a_shrink_takes_the_named_then_the_dead_then_the_newest_without_data():
    cluster, world = settled(workers=5)
    named, dead, plain, newer, with_data = world.members(WORKERS)
    world.stopped.add(dead)
    world.nodes[with_data] = replace(world.nodes[with_data], claims=("default/notes",))
    made = world.run(with_workers(cluster, node_count=2, nodes_to_remove=(named,)))
    assert world.members(WORKERS) == [plain, with_data]
    assert [str(step) for step in made if "Kubernetes" not in str(step)] == [
        f"Removing {dead}",
        *(f"Cordoning {name}" for name in (named, newer)),
        *(f"{doing} {name}" for name in (named, newer) for doing in ("Draining", "Removing")),
    ]
    last = world.run(with_workers(cluster, node_count=0))[-2]
    assert str(last) == f"Removing {with_data}, with the data of default/notes"


@given(workers=st.integers(0, 3), count=st.integers(1, 5))
def test_a_delete_ends_with_nothing_from_any_point_of_a_create(workers, count):
    cluster, world = a_cluster(node_count=workers), World()
    world.run(cluster, is_new=True, most_steps=count)
    for _ in range(3):
        world.carry_out(planner.plan_delete(cluster, world.observe()[0], steps.Completed()))
    assert planner.plan_delete(cluster, world.observe()[0], steps.Completed()) == steps.Done()
    assert (world.hub, world.machines) == (False, {})


def test_a_restart_starts_stopped_machines_and_leaves_all_else_alone():
    cluster, world = settled()
    world.pending, world.replicas = ["coredns"], 7
    assert world.run(cluster, groups=()) == []
    world.stopped.update(world.members(WORKERS))
    assert world.run(cluster, max, groups=()) == [steps.EnsureNodeGroup(cluster.default_workers)]
    world.stopped.update(world.members(WORKERS))
    assert world.run(with_workers(cluster, node_count=0, status=Status.UPDATE_IN_PROGRESS), groups=()) == []


def test_a_fault_fails_at_once():
    cluster = a_cluster()
    machine = Machine(name="m", nodegroup=MASTERS, running=True, revision="", fault="etcd died")
    seen = Observation(exists=True, machines=(machine,))
    assert planner.plan(cluster, seen, None, groups=[cluster.masters.uuid], is_new=True) == steps.Fail("m: etcd died")
