"""Hands each of the planner's changes to the one who makes it: the driver, the cluster's API, or our own tables."""

from dataclasses import dataclass, replace
from typing import assert_never

from moorage.drivers.contract import Driver, Target
from moorage.kube.cluster_cache import ClusterCache
from moorage.model.errors import MoorageError
from moorage.model.operation import Operation
from moorage.operations import preflight
from moorage.operations.dependencies import Dependencies
from moorage.operations.journal import Journal
from moorage.operations.pace import Pace
from moorage.reconcile import agenda, rollout, steps
from moorage.util import tracing


@dataclass(frozen=True)
class Effects:
    parts: Dependencies
    operation: Operation
    journal: Journal
    pace: Pace
    driver: Driver
    target: Target
    session: ClusterCache | None

    def make(self, step: steps.Change) -> list[str]:
        """Returns remarks for the operation's closing words."""
        names = {"moorage.operation": self.operation.uuid, "moorage.step": str(step)}
        with self.parts.replica.acting(), tracing.span(type(step).__name__, self.operation.trace_parent, names):
            return self._make(step)

    def _make(self, step: steps.Change) -> list[str]:
        if isinstance(step, steps.RevokeCredentials):
            return self._revoke(keep_newest=step.keep_newest)
        if isinstance(step, steps.KubeChange):
            assert self.session
            self._in_kubernetes(step, self.session)
        elif isinstance(step, steps.DriverChange):
            self._on_machines(step)
        else:
            self._own(step)
        return []

    def _on_machines(self, step: steps.DriverChange) -> None:
        driver, target = self.driver, self.target
        match step:
            case steps.EnsureInfrastructure():
                driver.ensure_infrastructure(target)
            case steps.EnsureNodeGroup(group):
                driver.ensure_nodegroup(target, group)
            case steps.DeleteMachine(group, name, heir=heir):
                if heir:
                    driver.hand_over(target, name, heir)
                driver.delete_machine(target, group, name)
            case steps.LoadImage(upload):
                driver.load_image(target, self.parts.uploads / upload)
            case steps.RotateCredential():
                driver.rotate_credential(target)
            case steps.Snapshot():
                self.journal.note(f"Saved etcd's data in {driver.snapshot(target)}")
            case steps.Hold(held):
                driver.hold(target, held=held)
            case steps.DeleteNodeGroup(group):
                driver.delete_nodegroup(target, group)
            case steps.DeleteInfrastructure():
                driver.delete_infrastructure(target)
            case _:
                assert_never(step)

    def _in_kubernetes(self, step: steps.KubeChange, session: ClusterCache) -> None:
        match step:
            case steps.InstallAddons():
                objects = self.driver.addons(self.target)
                session.install_addons(objects)
                self._apply_the_drivers_manifest()
                session.write_receipt(objects)
            case steps.ScaleAddon(name, replicas):
                session.scale_addon(name, replicas)
            case steps.ConfigureNode(name, labels, taints):
                session.configure_node(name, labels, taints)
            case steps.MarkLeaving(name, leaving):
                session.mark_leaving(name, leaving=leaving)
            case steps.Drain(name):
                if with_data := session.pods_with_data(name):
                    self.journal.note(f"These pods have data on the disk of {name}: {', '.join(with_data)}")
                session.drain(name)
            case steps.ForgetNode(name):
                session.forget_node(name)
            case _:
                assert_never(step)

    def _own(self, step: steps.Retarget | steps.RetireAuthorities | steps.Inspect | steps.ApplyManifests) -> None:
        cluster, parameters = self.target.cluster, self.operation.parameters
        match step:
            case steps.Retarget():
                with self.journal.writing() as tx:
                    if stored := tx.clusters.get(cluster.uuid):
                        tx.clusters.save(stored, rollout.retargeted(stored, step))
            case steps.RetireAuthorities():
                with self.journal.writing() as tx:
                    tx.keys.retire_authorities(cluster.uuid, before=parameters["generation"])
            case steps.Inspect():
                with self.parts.database.read() as tx:
                    (template,) = tx.templates.find(parameters["template"])
                moves, goes_back = agenda.stored_moves(parameters), parameters["goes_back"]
                report, left_broken = preflight.check(
                    *(self.parts, self.target, moves, template),
                    goes_back=goes_back,
                    follows_failure=parameters["follows_failure"],
                )
                if report.obstacles and not parameters["force"]:
                    raise MoorageError(preflight.refusal(report))
                self.journal.keep(replace=left_broken)
            case steps.ApplyManifests(template_id, with_the_drivers):
                if with_the_drivers:
                    self._apply_the_drivers_manifest()
                with self.parts.database.read() as tx:
                    package = tx.templates.addons(template_id, self.parts.sealer)
                if package:
                    self.parts.charts().apply_packed(self.target, package, self._note, self._check)
            case _:
                assert_never(step)

    def _apply_the_drivers_manifest(self) -> None:
        def check() -> None:
            # Its waits need nodes, and must not hide why those never come.
            self._check()
            seen = self.driver.observe(self.target)
            for fault in filter(
                None, (seen.fault, *(item.fault and f"{item.name}: {item.fault}" for item in seen.machines))
            ):
                raise MoorageError(fault)

        if manifest := self.driver.addon_manifest(self.target):
            cluster = replace(self.target.cluster, api_address=self.driver.observe(self.target).api_address)
            self.parts.charts().apply_operators(replace(self.target, cluster=cluster), *manifest, self._note, check)

    def _revoke(self, *, keep_newest: bool) -> list[str]:
        remarks = []
        for credential in self.target.keyring().credentials[: -1 if keep_newest else None]:
            try:
                self.driver.revoke_credential(credential)
            except MoorageError as error:
                remarks.append(f"Could not remove the credential {credential.id} of user {credential.user_id}: {error}")
            else:
                with self.journal.writing() as tx:
                    tx.keys.forget_credential(self.target.cluster.uuid, credential)
        return remarks

    def _note(self, note: object) -> None:
        self.journal.note(str(note))

    def _check(self) -> None:
        self.pace.check_interrupted()
        self.pace.check_deadline("applying the add-ons")
