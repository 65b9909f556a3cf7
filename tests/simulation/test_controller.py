"""The control loop, and the faults that it has had, one at a time."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from moorage.drivers.contract import Capability
from moorage.model.errors import ConflictError, MoorageError, UnavailableError
from moorage.operations.engine import transitions
from moorage.operations.engine.cluster_kind import ClusterKind
from moorage.operations.engine.kind import Request
from moorage.operations.engine.run import Action
from moorage.reconcile import steps
from tests.support.world import MASTERS, WORKERS

pytestmark = pytest.mark.main_path


def specs(cluster):
    """Without what operations and health checks record."""
    groups = {
        group.name: (group.node_count, group.min_node_count, group.node_labels, group.nodes_to_remove, group.revision)
        for group in cluster.nodegroups
    }
    return cluster.name, cluster.labels, cluster.user_id, cluster.cluster_template_id, groups


def test_a_create_needs_no_memory_between_steps(simulation):
    simulation.create()
    assert simulation.run(until=simulation.crash).status == "CREATE_COMPLETE"


def test_a_timeout_says_what_it_was_waiting_for(simulation):
    simulation.world.broken = {"default-master-0"}
    simulation.create()
    cluster = simulation.run()
    assert cluster.status == "CREATE_FAILED"
    assert cluster.status_reason.endswith(
        "waiting for default-master-0 to join the cluster; the last log lines:\nstill booting"
    )


def test_an_operation_resumed_long_after_its_deadline_still_gets_a_try(simulation):
    operation = simulation.create()
    with simulation.context.database.write() as tx:
        tx.operations.update(operation.uuid, state="running", started_at=datetime.now(UTC) - timedelta(days=9))
    assert simulation.run().status == "CREATE_COMPLETE"


def test_a_step_without_effect_is_not_repeated_for_ever(simulation):
    simulation.driver.ensure_infrastructure = lambda target: None
    simulation.create()
    assert "no lasting effect" in simulation.run().status_reason


def test_a_bug_in_a_driver_fails_the_operation(simulation):
    simulation.driver.ensure_nodegroup = lambda target, group: {}["key"]
    simulation.create()
    cluster = simulation.run()
    assert cluster.status == "CREATE_FAILED"
    assert "KeyError" in cluster.status_reason


def test_resizes_during_a_create_are_not_taken_for_a_step_that_repeats(simulation):
    counts = iter(range(2, 10))

    def resize_again(moment, step):
        if moment == "after" and isinstance(step, steps.EnsureNodeGroup) and (count := next(counts, None)):
            simulation.resize(count)

    simulation.at_moment = resize_again
    simulation.create()
    assert simulation.run().status == "UPDATE_COMPLETE"
    assert {item.state for item in simulation.history()} == {"succeeded"}
    assert len(simulation.world.members(WORKERS)) == 9


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_shrink_with_a_growth_queued_behind_it_makes_no_machine_only_to_remove_it(running, moment):
    """Without Kubernetes, as for Swarm, no step comes between the removal and the next count of the nodes."""
    observe, made, requests = running.driver.observe, set(), [4]
    running.driver.observe = lambda target: replace(observe(target), has_kubernetes=False)

    def grow_as_a_machine_goes(now, step):
        made.update(running.world.members(WORKERS))
        if isinstance(step, steps.DeleteMachine):
            running.world.drains.add(step.name)
            if now == moment and requests:
                running.resize(requests.pop())

    running.at_moment = grow_as_a_machine_goes
    running.resize(1)
    assert running.run().status == "UPDATE_COMPLETE"
    assert (len(running.world.members(WORKERS)), len(made)) == (4, 5)


REQUESTS = {
    "grow": lambda simulation: simulation.resize(6),
    "shrink": lambda simulation: simulation.resize(0),
    "remove by name": lambda simulation: simulation.resize(2, remove=simulation.world.members(WORKERS)[:1]),
    "masters": lambda simulation: simulation.resize(3, MASTERS),
    "patch": lambda simulation: simulation.update(name="other", labels={"a": "b"}, node_count=5, rollback=True),
    "add a group": lambda simulation: simulation.add_group("more", 2),
    "patch a group": lambda simulation: simulation.update_group(WORKERS, min_node_count=4),
    "delete a group": lambda simulation: simulation.delete_group("extra"),
    "upgrade": lambda simulation: simulation.upgrade(),
    "rotate the CA": lambda simulation: simulation.rotate_ca(),
    "rotate the credential": lambda simulation: simulation.rotate_credential(),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_that_is_cancelled_before_it_starts_leaves_no_trace(running, name):
    running.add_group("extra", 1)
    running.run()
    first = running.resize(3)
    running.run(until=lambda: len(running.world.members(WORKERS)) == 3)
    running.world.pending = ["dns"]  # The first is nearly done, and stays so.
    running.turn()
    before, machines = specs(running.cluster), dict(running.world.machines)
    running.caller = replace(running.caller, user_id="another")
    second = REQUESTS[name](running)
    for _ in range(5):
        running.turn()
    assert running.read(first).state == "running"
    assert running.steer(second, "cancel").state == "cancelled"
    cluster = running.run()
    assert (specs(cluster), running.world.machines) == (before, machines)
    assert [item.status for item in (cluster, cluster.default_workers)] == 2 * ["UPDATE_COMPLETE"]
    assert not any(group.status.busy or group.status.failed for group in cluster.nodegroups)
    with running.context.database.read() as tx:
        assert list(tx.keys.get(cluster.uuid, running.context.sealer).generations) == [0]


def test_a_cancel_that_a_later_request_relies_on_is_refused_and_changes_nothing(running):
    running.resize(3)
    running.turn()
    growth = running.resize(5)
    running.update_group(WORKERS, min_node_count=5)
    with pytest.raises(ConflictError, match="min_node_count"):
        running.steer(growth, "cancel")
    assert not running.read(growth).cancel_requested
    assert len(running.run().default_workers.nodes) == 5


def test_a_smaller_count_ends_a_resize_that_is_stuck(running):
    running.world.broken = {"default-worker-4"}
    running.resize(4)
    running.run(until=lambda: len(running.world.members(WORKERS)) == 4 and not running.world.pending)
    running.resize(3)
    assert running.run().status == "UPDATE_COMPLETE"
    assert running.world.members(WORKERS) == ["default-worker-1", "default-worker-2", "default-worker-3"]


def test_the_cancel_of_a_smaller_count_brings_back_what_that_had_called_off(running):
    first = running.resize(4)
    running.run(until=lambda: len(running.world.members(WORKERS)) == 4)
    second = running.resize(2)
    running.run(until=lambda: running.read(first).finished_at)
    assert len(running.world.members(WORKERS)) == 2
    running.steer(second, "cancel")
    cluster = running.run()
    assert (cluster.status, cluster.node_count, len(running.world.members(WORKERS))) == ("UPDATE_COMPLETE", 4, 4)


def test_certificates_are_renewed_on_a_cluster_that_has_failed(running):
    running.world.broken = {"default-worker-3"}
    running.resize(3)
    failed = running.run()
    assert failed.status == "UPDATE_FAILED"
    old = set(running.world.machines)
    running.certified_at = dict.fromkeys(old, datetime.now(UTC) - timedelta(days=300))
    running.check_health()
    cluster = running.run()
    assert (running.history()[-1].action, running.history()[-1].state) == ("renew-certificates", "succeeded")
    assert not old & running.world.machines.keys()
    assert (cluster.status, cluster.status_reason) == (failed.status, failed.status_reason)


@pytest.mark.parametrize("error", [MoorageError, UnavailableError])
def test_a_node_that_cannot_be_uncordoned_is_reported_and_the_others_are_freed(running, error):
    def refuse(moment, step):
        if step == steps.Cordon("default-worker-1", leaving=False):
            raise error("the webhook says no")

    upgrade, nodes = running.upgrade(max_batch_size=2), running.world.nodes
    running.run(until=lambda: nodes["default-worker-1"].leaving and nodes["default-worker-2"].leaving)
    running.at_moment = refuse
    running.steer(upgrade, "cancel")
    reason = running.run().status_reason
    assert "could not clean up" in reason
    assert "default-worker-1 after all: the webhook says no" in reason
    assert [name for name, node in nodes.items() if node.leaving] == ["default-worker-1"]


@pytest.mark.parametrize(
    "damage", ["parameters = '{\"edits\": 7}'", "nodegroups = '7'", "action = 'from-the-future'", "state = 'odd'"]
)
def test_an_operation_that_cannot_be_read_fails_and_blocks_nothing(running, damage):
    def damaged():
        operation = running.resize(3)
        with running.context.database.write() as tx:
            tx.connection.exec_driver_sql(f"UPDATE operations SET {damage} WHERE uuid = '{operation.uuid}'")
        return operation

    operation = damaged()
    assert running.run().status == "UPDATE_FAILED"
    assert running.read(operation).state == "failed"
    assert "cannot be read" in running.read(operation).reason
    damaged()
    running.delete()
    assert running.run() is None
    assert not running.world.hub


@pytest.mark.parametrize("verb", ["pause", "cancel"])
def test_controllers_that_cannot_be_stopped_are_reported(running, verb):
    def refuse(target, *, held):
        raise MoorageError("the management cluster says no")

    running.driver.capabilities |= {Capability.CONTROLLERS}
    running.driver.hold = refuse
    upgrade = running.upgrade(force=True)
    running.turn()
    running.steer(upgrade, verb)
    cluster = running.run()
    assert cluster.status == "UPDATE_FAILED"
    assert "the management cluster says no" in cluster.status_reason


def test_a_new_kind_needs_nothing_outside_its_own_module(running):
    greeted = []

    class Greet(Action):
        message = "Greeting {name}"
        name: str

        def execute(self, run):
            greeted.append(self.name)

    class Greeting(ClusterKind):
        action = "greet"
        success_message = "Everyone is greeted"

        names: list[str]

        def steps(self, state):
            yield from state.completed.once(Greet(" and ".join(self.names)))

    with running.context.database.write() as tx:
        request = Request(Greeting(names=["{you}", "me"]), "Accepted a greeting")
        operation = transitions.submit(running.context, tx, tx.clusters.get(running.uuid), None, request)
    assert running.cluster.status == "UPDATE_IN_PROGRESS"
    assert running.run().status == "UPDATE_COMPLETE"
    assert greeted == ["{you} and me"]
    with running.context.database.read() as tx:
        messages = [event.message for event in tx.operations.events(operation.uuid)]
    assert messages == ["Accepted a greeting", "Greeting {you} and me", "Everyone is greeted"]
