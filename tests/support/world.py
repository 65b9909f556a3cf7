"""A simulated cluster for the planners, in which things happen in any order."""

from dataclasses import dataclass, field, replace

from moorage.model.node_settings import NODEGROUP_LABEL, managed_names
from moorage.model.observation import KubeView, Machine, NodeView, Observation
from moorage.model.status import Status
from moorage.reconcile import planner, steps
from tests.support.records import a_cluster

MASTERS, WORKERS = "default-master", "default-worker"


@dataclass
class World:
    """It asserts, at every step, what must never happen."""

    hub: bool = False
    machines: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)
    made_from: dict = field(default_factory=dict)
    """Each machine's group, as it was then."""
    broken: set = field(default_factory=set)
    """These never join."""
    volumes: dict = field(default_factory=dict)
    stopped: set = field(default_factory=set)
    drains: set = field(default_factory=set)
    made: int = 0
    hosts: int | None = None
    """How many machines there can be."""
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
                revision=self.made_from[name].revision,
                version=self.made_from[name].wanted_version,
                holds_volumes=name in self.volumes.values(),
                labels={"master": ""} if group == MASTERS else {},
                waiting_for="kubelet" if ("boot", name) in self.pending else None,
            )
            for name, group in self.machines.items()
        )
        observed = Observation(
            exists=self.hub,
            infrastructure_ready=self.hub,
            machines=machines,
            coe_version=min((self.made_from[name].wanted_version for name in self.members(MASTERS)), default=None),
            waiting_for="DNS" if "dns" in self.pending else None,
            addon_replicas={"coredns": min(2, len(self.members(MASTERS)))},
            spare_machines={}
            if self.hosts is None
            else dict.fromkeys(self.machines.values(), self.hosts - len(machines)),
        )
        masters = self.members(MASTERS)
        if "api" in self.pending or 2 * len(set(masters) - self.stopped) <= len(masters):
            return observed, KubeView(api_error="no answer") if self.hub else None
        nodes = {
            name: replace(
                node,
                version="unknown" if ("version", name) in self.pending else self.made_from[name].wanted_version,
                obstacle="not ready" if ("ready", name) in self.pending or name in self.stopped else None,
            )
            for name, node in self.nodes.items()
            if ("join", name) not in self.pending and name not in self.broken
        }
        return observed, KubeView(
            nodes=nodes,
            addons_installed=self.replicas is not None,
            addon_replicas={"coredns": self.replicas},
            unready_addons=("coredns",) if "coredns" in self.pending else (),
            default_service_account="account" not in self.pending,
            published_cas=2,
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
            case steps.Cordon(name, leaving):
                self.nodes[name] = replace(self.nodes[name], leaving=leaving)
                self.drains.discard(name)
            case steps.Drain(name):
                assert self.nodes[name].leaving
                self.drains.add(name)
                self.pending.append(("drain", name))
            case steps.DeleteMachine(_, name, successor=successor):
                self.volumes = {key: successor if on == name else on for key, on in self.volumes.items()}
                node = self.observe()[1].nodes.get(name)
                assert not node or node.obstacle or (name in self.drains and ("drain", name) not in self.pending)
                del self.machines[name]
                self.stopped.discard(name)
                self.drains.discard(name)
                self.pending = [item for item in self.pending if item[1:] != (name,)]
            case steps.RenewMachine(group, name):
                count, successor = len(self.members(group.name)), f"{group.name}-{self.made}"
                self.carry_out(steps.DeleteMachine(group, name, successor=successor))
                self._add(group, count)
            case steps.DeleteNode(name):
                assert name not in self.machines
                del self.nodes[name]
            case steps.DeleteNodeGroup(group):
                assert not group.is_master or not self.members(WORKERS)
                self.machines = {name: owner for name, owner in self.machines.items() if owner != group.name}
            case steps.DeleteInfrastructure():
                assert not self.machines
                self.hub = False

    def start(self, group):
        for name in sorted(self.stopped & set(self.members(group.name))):
            self.stopped.remove(name)
            self.pending += [("boot", name), ("ready", name)]
        self._add(group, group.node_count)

    def _add(self, group, count):
        while len(self.members(group.name)) < count:
            assert self.hosts is None or len(self.machines) < self.hosts, "there is no host for it"
            name, self.made = f"{group.name}-{self.made}", self.made + 1
            self.machines[name], self.made_from[name] = group.name, group
            self.nodes[name] = NodeView(version="", labels={NODEGROUP_LABEL: group.name})
            self.pending += [(stage, name) for stage in ("boot", "join", "ready", "version")]

    def run(self, cluster, choose=min, *, groups=None, is_new=False, most_steps=None):
        """Returns the changes that were made."""
        groups, made = [group.uuid for group in cluster.nodegroups] if groups is None else groups, []
        for _ in range(most_steps or 500):
            step = planner.plan(cluster, *self.observe(), groups=groups, is_new=is_new)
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


def settled(masters=1, workers=1, template=None):
    cluster, world = a_cluster(template, master_count=masters, node_count=workers), World()
    world.run(cluster, is_new=True)
    return replace(
        cluster, nodegroups=tuple(replace(g, status=Status.CREATE_COMPLETE) for g in cluster.nodegroups)
    ), world


def with_workers(cluster, **fields):
    return cluster.with_group(replace(cluster.default_workers, **fields))
