"""Carries out the planners' steps: on the driver, in the cluster's API, or in our own tables."""

from dataclasses import replace

from moorage.kube.cluster_cache import ClusterCache
from moorage.model.errors import MoorageError
from moorage.operations import autoscaling
from moorage.operations.engine.run import Action, Run
from moorage.reconcile import planner, rollout, steps


def execute(step: steps.Change, run: Run) -> None:
    match step:
        case Action():
            step.execute(run)
        case steps.Retarget():
            _retarget(step, run)
        case steps.RevokeCredentials():
            _revoke_credentials(step, run)
        case steps.ApplyManifests():
            _apply_manifests(step, run)
        case steps.EnsureInfrastructure() | steps.UpdateInfrastructure():
            run.driver.ensure_infrastructure(run.target)
        case steps.EnsureNodeGroup(group):
            run.driver.ensure_nodegroup(run.target, group)
        case steps.DeleteMachine(group, name, successor=successor):
            if successor:
                run.driver.hand_over(run.target, name, successor)
            run.driver.delete_machine(run.target, group, name)
        case steps.RenewMachine(group, name):
            run.driver.renew_machine(run.target, group, name)
        case steps.DeleteNodeGroup(group):
            run.driver.delete_nodegroup(run.target, group)
        case steps.DeleteInfrastructure():
            run.driver.delete_infrastructure(run.target)
        case steps.RotateCredential():
            run.driver.rotate_credential(run.target)
        case steps.Hold(held):
            run.driver.hold(run.target, held=held)
        case _:
            assert run.kube
            _in_kubernetes(step, run, run.kube)


def _in_kubernetes(step: steps.Change, run: Run, kube: ClusterCache) -> None:
    match step:
        case steps.InstallAddons():
            objects = run.driver.addons(run.target)
            kube.install_addons(objects)
            _apply_the_drivers_manifest(run)
            kube.write_receipt(objects)
        case steps.SetAddon(name, wanted):
            is_ours = name == autoscaling.NAME
            objects = (
                autoscaling.objects(run.deps, run.target) if is_ours else run.driver.optional_addon(run.target, name)
            )
            (kube.add_optional if wanted else kube.remove_optional)(name, objects)
        case steps.ScaleAddon(name, replicas):
            kube.scale_addon(name, replicas)
        case steps.ConfigureNode(name, labels, taints):
            kube.configure_node(name, labels, taints)
        case steps.Cordon(name, leaving):
            kube.cordon(name, leaving=leaving)
        case steps.Drain(name):
            if with_data := kube.pods_with_data(name):
                run.note(f"These pods have data on the disk of {name}: {', '.join(with_data)}")
            kube.drain(name)
        case steps.DeleteNode(name):
            kube.delete_node(name)
        case _:
            raise TypeError(f"Nothing carries out {step!r}")


def _retarget(step: steps.Retarget, run: Run) -> None:
    with run.transaction() as tx:
        stored = tx.clusters.get(run.operation.cluster_id)
        if stored and any(group.uuid == step.group for group in stored.nodegroups):
            tx.clusters.save(stored, rollout.retargeted(stored, step))


def _revoke_credentials(step: steps.RevokeCredentials, run: Run) -> None:
    for credential in (item for item in run.target.keyring().credentials if item.id != step.keep):
        try:
            run.driver.revoke_credential(credential)
        except MoorageError as error:
            run.remarks.append(f"Could not remove the credential {credential.id} of user {credential.user_id}: {error}")
        else:
            with run.transaction() as tx:
                tx.keys.forget_credential(run.operation.cluster_id, credential)


def _apply_manifests(step: steps.ApplyManifests, run: Run) -> None:
    if step.including_the_drivers:
        _apply_the_drivers_manifest(run)
    with run.deps.database.read() as tx:
        package = tx.templates.addons(step.template_id, run.deps.sealer)
    if package:
        run.deps.charts.apply_packed(run.target, package, run.note, lambda: run.check("applying the add-ons"))


def _apply_the_drivers_manifest(run: Run) -> None:
    driver, target = run.driver, run.target

    def check() -> None:
        # Its waits need nodes, and must not hide why those never come.
        run.check("applying the add-ons")
        observed = driver.observe(target)
        for fault in planner.faults(observed, observed.machines):
            raise MoorageError(fault.reason)

    if manifest := driver.addon_manifest(target):
        reachable = replace(target, cluster=replace(target.cluster, api_address=driver.observe(target).api_address))
        run.deps.charts.apply_operators(reachable, *manifest, run.note, check)
