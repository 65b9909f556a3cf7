"""What every driver must do. A new driver adds one entry to DRIVERS."""

from dataclasses import replace
from importlib.metadata import entry_points

import pytest

from moorage.drivers.contract import Capability, Driver, DriverContext, InvalidError, Target
from moorage.drivers.local.driver import LocalDriver
from moorage.drivers.registry import ENTRY_POINT_GROUP
from moorage.pki import certificates
from tests.support import host
from tests.support.fake_driver import FakeDriver
from tests.support.records import a_cluster, a_template
from tests.support.server import eventually

# The class, its options, an image that it has, and what it needs of this machine.
DRIVERS = {
    "fake": (FakeDriver, {}, "ubuntu", lambda: None),
    "local": (
        LocalDriver,
        {"egress": False, "allow_non_admins": False, "cgroup_parent": None},
        "k8s-1.34",
        host.require_nodes,
    ),
}


@pytest.fixture(params=DRIVERS)
def name(request):
    DRIVERS[request.param][3]()
    return request.param


@pytest.fixture
def new_driver(name, tmp_path):
    """Each call stands for a restart of the server."""
    kind, options, _, _ = DRIVERS[name]
    return lambda: kind(DriverContext(folder=tmp_path / name, options=options, toolbox=host.toolbox()))


@pytest.fixture
def driver(new_driver):
    return new_driver()


@pytest.fixture
def target(name, driver):
    template = a_template(driver=name, image_id=DRIVERS[name][2], flavor_id="m1.small")
    cluster = a_cluster(template, node_count=2)
    keys = certificates.new_cluster_keys(cluster.uuid)
    yield Target(cluster=cluster, template=template, keys=keys, progress=lambda *_: None)
    driver.delete_infrastructure(cluster)


def places(observation):
    return [(machine.name, machine.nodegroup, machine.address, machine.running) for machine in observation.machines]


def test_every_installed_driver_is_held_to_the_contract():
    assert {point.name for point in entry_points(group=ENTRY_POINT_GROUP)} <= DRIVERS.keys()


def test_it_provides_the_type_of_its_image_and_of_its_builtin_templates(driver, target):
    for template in (target.template, *driver.builtin_templates()):
        assert (template.server_type, driver.image_os(template.image_id), template.coe) in driver.provides
        driver.check_template(template)


def test_it_implements_what_it_declares(driver):
    assert (Capability.LOAD_IMAGE in driver.capabilities) == (type(driver).load_image is not Driver.load_image)


def test_refusals_name_the_value_and_checks_make_nothing(driver, target):
    with pytest.raises(InvalidError, match="no-such-image"):
        driver.image_os("no-such-image")
    with pytest.raises(InvalidError, match="no-such-flavor"):
        driver.check_template(replace(target.template, flavor_id="no-such-flavor"))
    with pytest.raises(InvalidError, match="no-such-flavor"):
        driver.check_cluster(a_cluster(target.template, flavor_id="no-such-flavor"), target.template)
    driver.check_cluster(target.cluster, target.template)
    assert not driver.observe(target.cluster).exists
    assert not driver.context.folder.exists()


def test_steps_can_be_repeated_by_a_new_server(new_driver, target):
    cluster = target.cluster
    for _ in range(2):
        new_driver().ensure_infrastructure(target)
        assert new_driver().observe(cluster).infrastructure_ready
    for group in cluster.nodegroups:
        new_driver().ensure_nodegroup(target, group)
    first = new_driver().observe(cluster)
    assert [machine.nodegroup for machine in first.machines] == ["default-master", "default-worker", "default-worker"]
    assert all(machine.running for machine in first.machines)
    assert (
        len({machine.name for machine in first.machines}) == len({machine.address for machine in first.machines}) == 3
    )

    new_driver().ensure_infrastructure(target)
    for group in cluster.nodegroups:
        new_driver().ensure_nodegroup(target, group)
    driver = new_driver()
    eventually(lambda: not any(machine.waiting_for for machine in driver.observe(cluster).machines), "the machines")
    again = driver.observe(cluster)
    assert (places(again), again.api_address) == (places(first), first.api_address)

    workers = cluster.workers[0]
    for _ in range(2):
        new_driver().delete_machine(target, workers, first.machines[2].name)
        assert places(driver.observe(cluster)) == places(first)[:2]
    new_driver().ensure_nodegroup(target, replace(workers, node_count=1))
    new_driver().ensure_nodegroup(target, workers)
    *kept, new = driver.observe(cluster).machines
    assert [machine.name for machine in kept] == [machine.name for machine in first.machines[:2]]
    assert new.name != first.machines[2].name

    for _ in range(2):
        new_driver().delete_nodegroup(cluster, cluster.workers[0])
        assert places(driver.observe(cluster)) == places(first)[:1]


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_delete_works_after_any_number_of_steps(driver, target, steps):
    cluster = target.cluster
    if steps:
        driver.ensure_infrastructure(target)
    for group in cluster.nodegroups[: max(0, steps - 1)]:
        driver.ensure_nodegroup(target, group)
    for _ in range(2):
        driver.delete_infrastructure(cluster)
        seen = driver.observe(cluster)
        assert (seen.exists, seen.machines) == (False, ())
    assert not list(driver.context.folder.glob("*"))
