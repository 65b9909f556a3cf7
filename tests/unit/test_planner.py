"""The planner against a simulated cluster that changes in any order."""

from dataclasses import dataclass, field, replace

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.model import planner, steps
from moorage.model.node_settings import NODEGROUP_LABEL, Taint, managed_names
from moorage.model.observation import KubeView, Machine, NodeView, Observation
from moorage.model.status import Status
from tests.support.records import a_cluster

VERSION = "v1.34.3"
MASTERS, WORKERS = "default-master", "default-worker"


@dataclass
class World:
    """It asserts, at every step, what must never happen."""

    hub: bool = False
    machines: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)
    stopped: set = field(default_factory=set)
    drains: set = field(default_factory=set)
    made: int = 0
    replicas: int | None = None
    pending: list = field(default_factory=list)
    """What has yet to happen by itself."""

    def members(self, group):
        return [name for name, owner in self.machines.items() if owner == group]

    def observe(self):
        machines = tuple(
            Machine(
                name=name,
                nodegroup=group,
                running=name not in self.stopped,
                labels={"master": ""} if group == MASTERS else {},
                waiting_for="kubelet" if ("boot", name) in self.pending else None,
            )
            for name, group in self.machines.items()
        )
        seen = Observation(
            exists=self.hub,
            infrastructure_ready=self.hub,
            machines=machines,
            coe_version=VERSION,
            waiting_for="DNS" if "dns" in self.pending else None,
            addon_replicas={"coredns": min(2, len(self.members(MASTERS)))},
        )
        masters = self.members(MASTERS)
        if "api" in self.pending or 2 * len(set(masters) - self.stopped) <= len(masters):
            return seen, KubeView(api_error="no answer") if self.hub else None
        nodes = {
            name: replace(
                node,
                version="v1.33.4" if ("version", name) in self.pending else VERSION,
                obstacle="not ready" if ("ready", name) in self.pending or name in self.stopped else None,
            )
            for name, node in self.nodes.items()
            if ("join", name) not in self.pending
        }
        return seen, KubeView(
            nodes=nodes,
            addons_installed=self.replicas is not None,
            addon_replicas={"coredns": self.replicas},
            unready_addons=("coredns",) if "coredns" in self.pending else (),
            default_service_account="account" not in self.pending,
            drains={name: "a pod" if ("drain", name) in self.pending else None for name in self.drains},
        )

    def carry_out(self, step):
        match step:
            case steps.EnsureInfrastructure():
                self.hub = True
                self.pending += ["api", "account"]
            case steps.EnsureNodeGroup(group):
                assert self.hub
                assert group.is_master or self.members(MASTERS)
                self.start(group)
            case steps.InstallAddons():
                assert "api" not in self.pending
                self.replicas = 1
                self.pending += ["coredns", "dns"]
            case steps.ScaleAddon(_, replicas):
                self.replicas = replicas
                self.pending.append("coredns")
            case steps.ConfigureNode(name, labels, taints):
                own = {NODEGROUP_LABEL: self.machines[name], **labels}
                self.nodes[name] = replace(
                    self.nodes[name], labels=own, taints=taints, managed=managed_names(labels, taints)
                )
            case steps.MarkLeaving(name, leaving):
                self.nodes[name] = replace(self.nodes[name], leaving=leaving)
                self.drains.discard(name)
            case steps.Drain(name):
                assert self.nodes[name].leaving
                self.drains.add(name)
                self.pending.append(("drain", name))
            case steps.DeleteMachine(_, name):
                node = self.observe()[1].nodes.get(name)
                assert not node or node.obstacle or (name in self.drains and ("drain", name) not in self.pending)
                del self.machines[name]
                self.stopped.discard(name)
                self.pending = [item for item in self.pending if item[1:] != (name,)]
            case steps.ForgetNode(name):
                assert name not in self.machines
                del self.nodes[name]
            case steps.DeleteNodeGroup(group):
                assert not group.is_master or not self.members(WORKERS)
                self.machines = {name: owner for name, owner in self.machines.items() if owner != group.name}
            case steps.DeleteInfrastructure():
                assert not self.machines
                self.hub = False

    def start(self, group):
        for name in self.stopped & set(self.members(group.name)):
            self.stopped.remove(name)
            self.pending += [("boot", name), ("ready", name)]
        while len(self.members(group.name)) < group.node_count:
            name, self.made = f"{group.name}-{self.made}", self.made + 1
            self.machines[name] = group.name
            self.nodes[name] = NodeView(version=VERSION, labels={NODEGROUP_LABEL: group.name})
            self.pending += [(stage, name) for stage in ("boot", "join", "ready", "version")]

    def run(self, cluster, choose=min, *, groups=None, fresh=False, most_steps=None):
        """Returns the changes that were made."""
        groups, made = [group.uuid for group in cluster.nodegroups] if groups is None else groups, []
        for _ in range(most_steps or 500):
            step = planner.plan(cluster, *self.observe(), groups=groups, fresh=fresh)
            if step == steps.Done():
                return made
            if isinstance(step, steps.Wait):
                assert self.pending, f"it waits for {step.subject}, which will never come"
                self.pending.pop(choose(range(len(self.pending))))
            else:
                made.append(step)
                self.carry_out(step)
        assert most_steps, "it never ends"
        return made


def settled(masters=1, workers=1):
    cluster, world = a_cluster(master_count=masters, node_count=workers), World()
    world.run(cluster, fresh=True)
    return replace(
        cluster, nodegroups=tuple(replace(g, status=Status.CREATE_COMPLETE) for g in cluster.nodegroups)
    ), world


def with_workers(cluster, **fields):
    return cluster.with_group(replace(cluster.default_workers, **fields))


@given(masters=st.sampled_from([1, 3, 5]), workers=st.integers(0, 4), data=st.data())
def test_a_create_is_done_exactly_when_the_cluster_is_usable(masters, workers, data):
    cluster, world = a_cluster(master_count=masters, node_count=workers), World()
    made = world.run(cluster, lambda places: data.draw(st.sampled_from(places)), fresh=True)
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
    world.run(cluster, fresh=True, most_steps=count)
    for _ in range(3):
        world.carry_out(planner.plan_delete(cluster, world.observe()[0]))
    assert planner.plan_delete(cluster, world.observe()[0]) == steps.Done()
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
    seen = Observation(exists=True, machines=(Machine(name="m", nodegroup=MASTERS, running=True, fault="etcd died"),))
    assert planner.plan(cluster, seen, None, groups=[cluster.masters.uuid], fresh=True) == steps.Fail("m: etcd died")
