"""A driver and a Kubernetes API over the simulated world. Every write of theirs is a moment for something to happen."""

from dataclasses import replace

from moorage.drivers.contract import Capability, ClusterType, Driver, Image
from moorage.reconcile import steps
from moorage.reconcile.upgrade import Inspection


class SimulatedDriver(Driver):
    provides = (ClusterType("vm", "simulated", "kubernetes"),)
    capabilities = frozenset({Capability.ROTATE_CA, Capability.RESTART})

    def __init__(self, simulation):
        self.simulation, self.world = simulation, simulation.world

    def describe_image(self, image_id, coe, labels, caller):
        return Image("simulated", image_id)

    def check_template(self, template, caller):
        pass

    def check_cluster(self, target, caller):
        pass

    def observe(self, target):
        observed = self.world.observe()[0]
        machines = tuple(
            replace(
                machine,
                certified_at=self.simulation.certified_at.get(machine.name),
                log_tail="still booting",
                fault="its disk is dead" if machine.name in self.simulation.faulty else None,
            )
            for machine in observed.machines
        )
        return replace(observed, machines=machines, api_address="https://127.0.0.1:1" if observed.exists else None)

    def ensure_infrastructure(self, target):
        self.simulation.carry_out(steps.EnsureInfrastructure())

    def ensure_nodegroup(self, target, group):
        self.simulation.carry_out(steps.EnsureNodeGroup(group))

    def delete_machine(self, target, group, name):
        self.simulation.carry_out(steps.DeleteMachine(group, name))

    def delete_nodegroup(self, target, group):
        self.simulation.carry_out(steps.DeleteNodeGroup(group))

    def delete_infrastructure(self, target):
        self.simulation.carry_out(steps.DeleteInfrastructure())


class SimulatedKubernetes:
    """In the place of ClusterCache, and of the module `inspection`."""

    def __init__(self, simulation):
        self.simulation, self.world = simulation, simulation.world

    def view(self, *_):
        return self.world.observe()[1]

    def inspect(self, *_):
        return Inspection(view=self.view())

    def wait_for_sync(self, seconds):
        pass

    def install_addons(self, objects):
        pass

    def write_receipt(self, objects):
        self.simulation.carry_out(steps.InstallAddons())

    def scale_addon(self, name, replicas):
        self.simulation.carry_out(steps.ScaleAddon(name, replicas))

    def configure_node(self, name, labels, taints):
        self.simulation.carry_out(steps.ConfigureNode(name, labels, taints))

    def cordon(self, name, *, leaving):
        self.simulation.carry_out(steps.Cordon(name, leaving))

    def pods_with_data(self, name):
        return []

    def drain(self, name):
        self.simulation.carry_out(steps.Drain(name))

    def delete_node(self, name):
        self.simulation.carry_out(steps.DeleteNode(name))

    def close(self):
        """Evictions last only as long as the cache."""
        self.world.drains.clear()
