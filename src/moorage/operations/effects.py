"""Hands each of the planner's changes to the one who makes it: the driver, or the cluster's API."""

from pathlib import Path
from typing import assert_never

from moorage.drivers.contract import Driver, Target
from moorage.kube.session import Session
from moorage.model import steps


def on_machines(step: steps.DriverChange, driver: Driver, target: Target, uploads: Path) -> None:
    match step:
        case steps.EnsureInfrastructure():
            driver.ensure_infrastructure(target)
        case steps.EnsureNodeGroup(group):
            driver.ensure_nodegroup(target, group)
        case steps.DeleteMachine(group, name):
            driver.delete_machine(target, group, name)
        case steps.LoadImage(upload):
            driver.load_image(target, uploads / upload)
        case steps.RotateCredential():
            driver.rotate_credential(target)
        case steps.DeleteNodeGroup(group):
            driver.delete_nodegroup(target.cluster, group)
        case steps.DeleteInfrastructure():
            driver.delete_infrastructure(target.cluster)
        case _:
            assert_never(step)


def in_kubernetes(step: steps.KubeChange, session: Session, driver: Driver, target: Target) -> None:
    match step:
        case steps.InstallAddons():
            session.install_addons(driver.addons(target))
        case steps.ScaleAddon(name, replicas):
            session.scale_addon(name, replicas)
        case steps.ConfigureNode(name, labels, taints):
            session.configure_node(name, labels, taints)
        case steps.MarkLeaving(name, leaving):
            session.mark_leaving(name, leaving=leaving)
        case steps.Drain(name):
            session.drain(name)
        case steps.ForgetNode(name):
            session.forget_node(name)
        case _:
            assert_never(step)
