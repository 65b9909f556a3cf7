"""The tests that every driver must pass. They need pytest; docs/guides/writing-a-driver.md shows how to run them."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

import pytest

from moorage.binaries.resolver import Binaries
from moorage.drivers.contract import Capability, Driver, DriverContext
from moorage.model.cluster import ClusterRequest, NodeGroup
from moorage.model.errors import InvalidError
from moorage.model.identity import IMPLIED_ROLES, Caller, Role
from moorage.model.new_cluster import new_cluster
from moorage.model.observation import Observation
from moorage.model.target import Target
from moorage.model.template import Template
from moorage.nodes.retry import wait_until
from moorage.pki import certificates
from moorage.util.retry import Backoff

__all__ = ["ADMIN", "DriverContract", "new_context", "new_target", "new_template"]

ADMIN = Caller(user_id="user", project_id="project", roles=IMPLIED_ROLES[Role.ADMIN])
NewDriver = Callable[[], Driver]
_OPTIONAL = {
    Capability.LOAD_IMAGE: "load_image",
    Capability.SNAPSHOT: "snapshot",
    Capability.CONTROLLERS: "hold",
    Capability.LOGS: "logs",
    Capability.SAVE_ETCD: "save_etcd",
    Capability.RESTORE: "restore",
    Capability.STOP: "stop",
    Capability.AUTOSCALE: "node_size",
}


def new_context(folder: Path, settings: Mapping[str, Any] | None = None) -> DriverContext:
    """`settings` are named without the driver's prefix. Its state is in memory."""
    return DriverContext(folder=folder, options=settings or {}, toolbox=Binaries(folder / "cache"))


def new_template(*, image_id: str, **fields: Any) -> Template:
    """For Kubernetes 1.34, unless `fields` say otherwise."""
    defaults: dict[str, Any] = {
        "uuid": str(uuid.uuid4()),
        "name": "template",
        "coe": "kubernetes",
        "coe_version": "v1.34.3",
        "driver": "tested",
        "cluster_distro": "ubuntu",
        "project_id": ADMIN.project_id,
        "user_id": ADMIN.user_id,
        "created_at": datetime.now(UTC),
    }
    return Template(image_id=image_id, **defaults | fields)


def new_target(template: Template, caller: Caller = ADMIN, **fields: Any) -> Target:
    """A cluster that is about to be created, from the `fields` of a create request. Its state is in memory."""
    request, now = ClusterRequest(cluster_template_id=template.uuid, **fields), datetime.now(UTC)
    cluster = new_cluster(request, template, caller, name="cluster", now=now, new_id=lambda: str(uuid.uuid4()))
    keyring = certificates.new_keyring(cluster.uuid)
    return Target(cluster=cluster, templates={template.uuid: template}, keyring=lambda: keyring)


class DriverContract:
    """Subclass it, and add the fixtures `new_driver` and `template`.

    `new_driver` gives a function that makes the driver; each call stands for a restart of the server.
    `template` is one from which `caller` can create a cluster.
    """

    timeout_seconds: ClassVar[float] = 600
    """For each wait."""
    poll_seconds: ClassVar[float] = 0.1

    @pytest.fixture
    def caller(self) -> Caller:
        return ADMIN

    @pytest.fixture
    def driver(self, new_driver: NewDriver) -> Driver:
        return new_driver()

    @pytest.fixture
    def target(self, driver: Driver, template: Template, caller: Caller) -> Iterator[Target]:
        made = new_target(template, caller, node_count=2)
        credential = driver.issue_credential(made.cluster, caller)
        keyring = replace(made.keyring(), credentials=(credential,) if credential else ())
        target = replace(made, keyring=lambda: keyring)
        yield target
        self._delete(driver, target)
        if credential:
            for _ in range(2):
                driver.revoke_credential(credential)

    def test_it_provides_the_type_of_its_image_and_of_its_builtin_templates(
        self, driver: Driver, template: Template, caller: Caller
    ) -> None:
        for item in (template, *driver.builtin_templates()):
            image = driver.describe_image(item.image_id, item.coe, item.labels, caller)
            assert (item.server_type, image.os, item.coe) in driver.provides
            driver.check_template(item, caller)

    def test_it_implements_what_it_declares(self, driver: Driver) -> None:
        for capability, name in _OPTIONAL.items():
            assert (capability in driver.capabilities) == (getattr(type(driver), name) is not getattr(Driver, name))

    def test_refusals_name_the_value_and_checks_make_nothing(
        self, driver: Driver, target: Target, template: Template, caller: Caller
    ) -> None:
        with pytest.raises(InvalidError, match="no-such-image"):
            driver.describe_image("no-such-image", template.coe, {}, caller)
        with pytest.raises(InvalidError, match="no-such-flavor"):
            driver.check_template(replace(template, flavor_id="no-such-flavor"), caller)
        with pytest.raises(InvalidError, match="no-such-flavor"):
            driver.check_cluster(new_target(template, caller, flavor_id="no-such-flavor"), caller)
        driver.check_cluster(target, caller)
        assert not driver.observe(target).exists

    def test_steps_can_be_repeated_by_a_new_server(self, new_driver: NewDriver, target: Target) -> None:
        cluster, driver = target.cluster, new_driver()
        for _ in range(2):
            self._ensure_infrastructure(new_driver(), target)
        for group in cluster.nodegroups:
            self._ensure(driver, target, group)
        first = self._settled(driver, target)
        assert [machine.nodegroup for machine in first.machines] == [
            "default-master",
            "default-worker",
            "default-worker",
        ]
        assert first.infrastructure_ready
        assert all(machine.running and machine.revision == cluster.masters.revision for machine in first.machines)
        assert len({item.name for item in first.machines}) == len({item.address for item in first.machines}) == 3

        self._ensure_infrastructure(driver := new_driver(), target)
        for group in cluster.nodegroups:
            self._ensure(driver, target, group)
        again = self._settled(driver, target)
        assert (_machines(again), again.api_address) == (_machines(first), first.api_address)

        workers, chosen = cluster.workers[0], first.machines[1].name
        kept = [item for item in _machines(first) if item[0] != chosen]
        for _ in range(2):
            if Capability.CONTROLLERS in (driver := new_driver()).capabilities:
                driver.ensure_nodegroup(target, replace(workers, node_count=1, nodes_to_remove=(chosen,)))
            else:
                driver.delete_machine(target, workers, chosen)
            assert _machines(self._settled(driver, target)) == kept
        driver.ensure_nodegroup(target, replace(workers, node_count=1))
        assert _machines(self._settled(driver, target)) == kept
        self._ensure(driver, target, workers)
        *old, new = _machines(self._settled(driver, target))
        assert old == kept
        assert new[0] != chosen

        for _ in range(2):
            (driver := new_driver()).delete_nodegroup(target, workers)
            assert _machines(self._settled(driver, target)) == kept[:1]

    def test_a_machine_keeps_the_revision_that_it_was_made_from(self, driver: Driver, target: Target) -> None:
        self._ensure_infrastructure(driver, target)
        workers = replace(target.cluster.default_workers, node_count=1)
        for group in (target.cluster.masters, workers, later := replace(workers, node_count=2, shape="later")):
            self._ensure(driver, target, group)
            self._wait(lambda: not driver.observe(target).busy_groups, "the cloud")
        # Controllers replace the earlier one by themselves.
        first = later if Capability.CONTROLLERS in driver.capabilities else workers
        assert [item.revision for item in driver.observe(target).machines[1:]] == [first.revision, later.revision]

    @pytest.mark.parametrize("steps", [0, 1, 2, 3])
    def test_delete_works_after_any_number_of_steps(self, driver: Driver, target: Target, steps: int) -> None:
        if steps:
            self._ensure_infrastructure(driver, target)
        for group in target.cluster.nodegroups[: max(0, steps - 1)]:
            self._ensure(driver, target, group)
        for _ in range(2):
            self._delete(driver, target)
            assert driver.observe(target).machines == ()
        assert not list(driver.context.folder.glob(f"*{target.cluster.uuid}*"))

    def _wait(self, check: Callable[[], object], what: str) -> None:
        assert wait_until(check, Backoff(first=self.poll_seconds, seconds=self.timeout_seconds)), f"Gave up on {what}"

    def _delete(self, driver: Driver, target: Target) -> None:
        def is_gone() -> bool:
            seen = driver.observe(target)
            if seen.exists and not seen.waiting_for:
                driver.delete_infrastructure(target)
            return not seen.exists

        driver.delete_infrastructure(target)
        self._wait(is_gone, "the cluster to go")

    def _ensure(self, driver: Driver, target: Target, group: NodeGroup) -> None:
        """As the planner does: again until the machines are there, but never while the group is busy."""

        def is_done() -> bool:
            if group.name in driver.observe(target).busy_groups:
                return False
            driver.ensure_nodegroup(target, group)
            return sum(item.nodegroup == group.name for item in driver.observe(target).machines) >= group.node_count

        if Capability.CONTROLLERS in driver.capabilities:
            driver.ensure_nodegroup(target, group)
        else:
            self._wait(is_done, f"the machines of {group.name}")

    def _ensure_infrastructure(self, driver: Driver, target: Target) -> None:
        driver.ensure_infrastructure(target)
        if Capability.CONTROLLERS not in driver.capabilities:
            self._wait(lambda: driver.observe(target).infrastructure_ready, "the infrastructure")

    def _settled(self, driver: Driver, target: Target) -> Observation:
        observations: list[Observation] = []

        def is_settled() -> bool:
            observations.append(seen := driver.observe(target))
            for group in target.cluster.nodegroups:
                members = [machine for machine in seen.machines if machine.nodegroup == group.name]
                if any(machine.provisioning and not machine.running for machine in members):
                    driver.ensure_nodegroup(target, replace(group, node_count=len(members)))
            return not (seen.busy_groups or any(machine.waiting_for for machine in seen.machines))

        try:
            self._wait(is_settled, "the machines")
        except AssertionError as error:
            error.add_note(str([(item.name, item.waiting_for, item.log_tail) for item in observations[-1].machines]))
            raise
        return observations[-1]


def _machines(seen: Observation) -> list[tuple[object, ...]]:
    return [(item.name, item.nodegroup, item.address, item.running, item.revision) for item in seen.machines]
