"""What every driver must do. A driver's own test module imports all this, and adds three fixtures.

`new_driver` makes the driver, and each call stands for a restart of the server. `template` is one that it can make
a cluster from, and `caller` someone who may.
"""

from dataclasses import replace

import pytest

from moorage.drivers.contract import Capability, Driver, InvalidError
from tests.support.records import a_cluster, a_target
from tests.support.server import eventually

_OPTIONAL = {Capability.LOAD_IMAGE: "load_image", Capability.SNAPSHOT: "snapshot", Capability.CONTROLLERS: "hold"}


@pytest.fixture
def driver(new_driver):
    return new_driver()


@pytest.fixture
def target(driver, template, caller):
    made = a_target(template, node_count=2)
    cluster = replace(made.cluster, project_id=caller.project_id, user_id=caller.user_id)
    credential = driver.issue_credential(cluster, caller)
    keyring = replace(made.keyring(), credentials=(credential,) if credential else ())
    target = replace(made, cluster=cluster, keyring=lambda: keyring)
    yield target
    delete(driver, target)
    if credential:
        for _ in range(2):
            driver.revoke_credential(credential)


def delete(driver, target):
    def is_gone():
        seen = driver.observe(target)
        if seen.exists and not seen.waiting_for:
            driver.delete_infrastructure(target)
        return not seen.exists

    driver.delete_infrastructure(target)
    eventually(is_gone, "the cluster to go")


def ensure(driver, target, group):
    """As the planner does: again until the machines are there, but never while the group is busy."""

    def is_done():
        if group.name in driver.observe(target).busy_groups:
            return False
        driver.ensure_nodegroup(target, group)
        return sum(item.nodegroup == group.name for item in driver.observe(target).machines) >= group.node_count

    if Capability.CONTROLLERS in driver.capabilities:
        driver.ensure_nodegroup(target, group)
    else:
        eventually(is_done, f"the machines of {group.name}")


def make_infrastructure(driver, target):
    driver.ensure_infrastructure(target)
    if Capability.CONTROLLERS not in driver.capabilities:
        eventually(lambda: driver.observe(target).infrastructure_ready, "the infrastructure")


def settled(driver, target):
    def look():
        seen = driver.observe(target)
        return not (seen.busy_groups or any(machine.waiting_for for machine in seen.machines)) and seen

    return eventually(look, "the machines")


def places(observation):
    return [(item.name, item.nodegroup, item.address, item.running, item.revision) for item in observation.machines]


def test_it_provides_the_type_of_its_image_and_of_its_builtin_templates(driver, template, caller):
    for item in (template, *driver.builtin_templates()):
        image = driver.describe_image(item.image_id, item.coe, item.labels, caller)
        assert (item.server_type, image.os, item.coe) in driver.provides
        driver.check_template(item, caller)


def test_it_implements_what_it_declares(driver):
    for capability, name in _OPTIONAL.items():
        assert (capability in driver.capabilities) == (getattr(type(driver), name) is not getattr(Driver, name))


def test_refusals_name_the_value_and_checks_make_nothing(driver, target, template, caller):
    with pytest.raises(InvalidError, match="no-such-image"):
        driver.describe_image("no-such-image", "kubernetes", {}, caller)
    with pytest.raises(InvalidError, match="no-such-flavor"):
        driver.check_template(replace(template, flavor_id="no-such-flavor"), caller)
    with pytest.raises(InvalidError, match="no-such-flavor"):
        driver.check_cluster(replace(target, cluster=a_cluster(template, flavor_id="no-such-flavor")), caller)
    driver.check_cluster(target, caller)
    assert not driver.observe(target).exists


def test_steps_can_be_repeated_by_a_new_server(new_driver, target):
    cluster, driver = target.cluster, new_driver()
    for _ in range(2):
        make_infrastructure(new_driver(), target)
    for group in cluster.nodegroups:
        ensure(driver, target, group)
    first = settled(driver, target)
    assert [machine.nodegroup for machine in first.machines] == ["default-master", "default-worker", "default-worker"]
    assert first.infrastructure_ready
    assert all(machine.running and machine.revision == cluster.masters.revision for machine in first.machines)
    assert len({item.name for item in first.machines}) == len({item.address for item in first.machines}) == 3

    make_infrastructure(driver := new_driver(), target)
    for group in cluster.nodegroups:
        ensure(driver, target, group)
    again = settled(driver, target)
    assert (places(again), again.api_address) == (places(first), first.api_address)

    workers, chosen = cluster.workers[0], first.machines[1].name
    kept = [place for place in places(first) if place[0] != chosen]
    for _ in range(2):
        if Capability.CONTROLLERS in (driver := new_driver()).capabilities:
            driver.ensure_nodegroup(target, replace(workers, node_count=1, nodes_to_remove=(chosen,)))
        else:
            driver.delete_machine(target, workers, chosen)
        assert places(settled(driver, target)) == kept
    driver.ensure_nodegroup(target, replace(workers, node_count=1))
    assert places(settled(driver, target)) == kept
    ensure(driver, target, workers)
    *old, new = places(settled(driver, target))
    assert old == kept
    assert new[0] != chosen

    for _ in range(2):
        (driver := new_driver()).delete_nodegroup(target, workers)
        assert places(settled(driver, target)) == kept[:1]


def test_a_machine_keeps_the_revision_that_it_was_made_from(driver, target):
    make_infrastructure(driver, target)
    workers = replace(target.cluster.default_workers, node_count=1)
    for group in (target.cluster.masters, workers, later := replace(workers, node_count=2, shape="later")):
        ensure(driver, target, group)
        eventually(lambda: not driver.observe(target).busy_groups, "the cloud")
    # Controllers replace the earlier one by themselves.
    first = later if Capability.CONTROLLERS in driver.capabilities else workers
    assert [item.revision for item in driver.observe(target).machines[1:]] == [first.revision, later.revision]


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_delete_works_after_any_number_of_steps(driver, target, steps):
    if steps:
        make_infrastructure(driver, target)
    for group in target.cluster.nodegroups[: max(0, steps - 1)]:
        ensure(driver, target, group)
    for _ in range(2):
        delete(driver, target)
        assert driver.observe(target).machines == ()
    assert not list(driver.context.folder.glob(f"*{target.cluster.uuid}*"))
