"""The operation loop, stepped by hand."""

import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest

from moorage.drivers.contract import DriverContext
from moorage.model.operation import Action, Operation, State
from moorage.operations.dependencies import Dependencies
from moorage.operations.notifier import Notifier
from moorage.operations.replica import Replica
from moorage.operations.runner import Runner
from moorage.pki import certificates
from moorage.pki.sealing import Sealer
from tests.support.fake_driver import FakeDriver
from tests.support.records import NOW, a_cluster, a_template


@pytest.fixture
def driver(tmp_path):
    return FakeDriver(DriverContext(folder=tmp_path / "fake", options={}, toolbox=None))


@pytest.fixture
def create(database, driver, tmp_path):
    """Runs a create to its end, and returns the cluster."""

    def run(name, *, timeout_seconds=600, new_server_each_step=False, **fields):
        template, sealer = a_template(), Sealer(Sealer.new_key())
        cluster = a_cluster(template, name)
        operation = Operation(
            uuid=str(uuid.uuid4()),
            cluster_id=cluster.uuid,
            cluster_name=name,
            project_id=cluster.project_id,
            user_id=None,
            action=Action.CREATE,
            nodegroups=tuple(group.uuid for group in cluster.nodegroups),
            timeout_seconds=timeout_seconds,
            created_at=NOW,
        )
        with database.write() as tx:
            tx.templates.add(template)
            tx.clusters.add(cluster)
            tx.keys.add(cluster.uuid, certificates.new_keyring(cluster.uuid), sealer)
            tx.operations.add(replace(operation, **fields))
        runner = None
        for _ in range(20):
            if runner is None or new_server_each_step:
                drivers, queue = SimpleNamespace(get=lambda _: driver), SimpleNamespace(bell=Notifier())
                replica = Replica(database, name="one", site="here", works=True, lease_seconds=3600)
                replica.register()
                shared = {"database": database, "sealer": sealer, "uploads": tmp_path, "charts": None}
                runner = Runner(Dependencies(drivers=drivers, queue=queue, replica=replica, **shared))
            if runner.take_step(operation.uuid):
                break
        with database.read() as tx:
            assert tx.operations.get(operation.uuid).state.finished
            return tx.clusters.get(cluster.uuid)

    return run


def test_a_create_needs_no_memory_between_steps(create):
    assert create("c", new_server_each_step=True).status == "CREATE_COMPLETE"


def test_a_timeout_says_what_it_was_waiting_for(create):
    cluster = create("stuck", timeout_seconds=8)
    assert cluster.status == "CREATE_FAILED"
    assert cluster.status_reason.endswith(
        "waiting for the release on default-master.0; the last log lines:\nstill booting"
    )


def test_an_operation_resumed_long_after_its_deadline_still_gets_a_try(create):
    assert create("c", state=State.RUNNING, started_at=NOW).status == "CREATE_COMPLETE"


def test_a_step_without_effect_is_not_repeated_for_ever(create, driver):
    driver.ensure_infrastructure = lambda target: None
    assert "no lasting effect" in create("c").status_reason


def test_a_bug_in_a_driver_fails_the_operation(create, driver):
    driver.ensure_nodegroup = lambda target, group: {}["key"]
    cluster = create("c")
    assert cluster.status == "CREATE_FAILED"
    assert "KeyError" in cluster.status_reason
