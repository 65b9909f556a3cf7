"""The planner against a simulated cluster that changes in any order."""

from dataclasses import dataclass, field, replace

from hypothesis import given
from hypothesis import strategies as st

from moorage.model import planner
from moorage.model.observation import KubeView, Machine, NodeView, Observation
from tests.support.records import a_cluster

VERSION = "v1.34.3"


@dataclass
class World:
    hub: bool = False
    groups: dict = field(default_factory=dict)
    addons: bool = False
    labelled: set = field(default_factory=set)
    pending: list = field(default_factory=list)
    """What has yet to happen by itself."""

    def names(self):
        return [(f"{group}-{index}", group) for group, count in self.groups.items() for index in range(count)]

    def observe(self):
        machines = tuple(
            Machine(
                name=name,
                nodegroup=group,
                running=True,
                labels={"master": ""} if "master" in group else {},
                waiting_for="kubelet" if ("boot", name) in self.pending else None,
            )
            for name, group in self.names()
        )
        dns = "DNS" if "dns" in self.pending else None
        seen = Observation(
            exists=self.hub, infrastructure_ready=self.hub, machines=machines, coe_version=VERSION, waiting_for=dns
        )
        if "api" in self.pending:
            return seen, KubeView(api_error="no answer")
        nodes = {
            name: NodeView(
                version="v1.33.4" if ("version", name) in self.pending else VERSION,
                labels={"master": ""} if name in self.labelled else {},
                obstacle="tainted" if ("ready", name) in self.pending else None,
            )
            for name, _ in self.names()
            if ("join", name) not in self.pending
        }
        kube = KubeView(
            nodes=nodes,
            addons_installed=self.addons,
            unready_addons=("coredns",) if "coredns" in self.pending else (),
            default_service_account="account" not in self.pending,
        )
        return seen, kube if self.hub else None

    def carry_out(self, step):
        match step:
            case planner.EnsureInfrastructure():
                self.hub = True
                self.pending += ["api", "account"]
            case planner.EnsureNodeGroup(group):
                assert self.hub
                assert group.is_master or "default-master" in self.groups
                self.groups[group.name] = group.node_count
                stages = ("boot", "join", "ready", "version")
                self.pending += [
                    (stage, name) for name, owner in self.names() if owner == group.name for stage in stages
                ]
            case planner.InstallAddons():
                assert "api" not in self.pending
                self.addons = True
                self.pending += ["coredns", "dns"]
            case planner.LabelNode(name, _):
                self.labelled.add(name)
            case planner.DeleteNodeGroup(group):
                assert not group.is_master or not self.groups.get("default-worker")
                del self.groups[group.name]
            case planner.DeleteInfrastructure():
                assert not self.names()
                self.hub = False


@given(masters=st.sampled_from([1, 3, 5]), workers=st.integers(0, 4), data=st.data())
def test_a_create_is_done_exactly_when_the_cluster_is_usable(masters, workers, data):
    cluster, world, changes = a_cluster(master_count=masters, node_count=workers), World(), []
    while (step := planner.plan_start(cluster, *world.observe(), fresh=True)) != planner.Done():
        if isinstance(step, planner.Wait):
            assert step.subject
            assert world.pending, f"it waits for {step.subject}, which will never come"
            world.pending.remove(data.draw(st.sampled_from(world.pending)))
        else:
            assert step not in changes
            changes.append(step)
            world.carry_out(step)
    assert (world.pending, world.addons) == ([], True)
    assert (len(world.names()), len(world.labelled)) == (masters + workers, masters)


@given(workers=st.integers(0, 3), steps=st.integers(0, 4))
def test_a_delete_ends_with_nothing_from_any_point_of_a_create(workers, steps):
    cluster, world = a_cluster(node_count=workers), World()
    for _ in range(steps):
        world.carry_out(planner.plan_start(cluster, *world.observe(), fresh=True))
    for _ in range(3):
        world.carry_out(planner.plan_delete(cluster, world.observe()[0]))
    assert planner.plan_delete(cluster, world.observe()[0]) == planner.Done()
    assert (world.hub, world.names()) == (False, [])


def test_a_restart_starts_stopped_machines_and_leaves_the_users_changes_alone():
    cluster = a_cluster()
    seen, kube = World(hub=True, groups={"default-master": 1, "default-worker": 1}, pending=["coredns"]).observe()
    assert planner.plan_start(cluster, seen, kube, fresh=False) == planner.Done()
    stopped = replace(seen, machines=(seen.machines[0], replace(seen.machines[1], running=False)))
    assert planner.plan_start(cluster, stopped, kube, fresh=False) == planner.EnsureNodeGroup(cluster.workers[0])


def test_a_fault_fails_at_once():
    seen = Observation(exists=True, machines=(Machine(name="m", nodegroup="g", running=True, fault="etcd died"),))
    assert planner.plan_start(a_cluster(), seen, None, fresh=True) == planner.Fail("m: etcd died")
