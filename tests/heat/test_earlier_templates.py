"""An operator's copy of the first release's server.yaml."""

import subprocess

from moorage.drivers.heat import builtin
from moorage.drivers.heat.driver import HeatDriver
from moorage.drivers.testing import new_context
from tests.heat.agent import files_of
from tests.heat.world import World
from tests.support.server import REPOSITORY, Server


def test_it_still_makes_clusters_and_the_doctor_says_what_it_lacks(openstack, tmp_path):
    command = ["git", "-C", REPOSITORY, "show", "191dd51:src/moorage/drivers/heat/templates/server.yaml"]
    (tmp_path / "server.yaml").write_bytes(subprocess.check_output(command))
    (own := tmp_path / "mesos.yaml").write_text(builtin.MESOS_UBUNTU.template.read_text())
    driver = HeatDriver(new_context(tmp_path, openstack.cloud.settings | {"template_files": {"mesos-ubuntu": own}}))
    assert ["keys readable" in item.detail for item in driver.diagnose() if item.level != "ok"] == [True]

    settings = openstack.cloud.settings | {"heat_template_files": f'{{"mesos-ubuntu": "{own}"}}'}
    with (
        Server(tmp_path, enabled_drivers="heat", **settings) as server,
        World("copy", openstack, server.start(), tmp_path) as world,
    ):
        world.use_mesos()
        world.client.clusters.create("copy", template="first", node_count=0)
        assert "PRIVATE KEY" in files_of(world.servers()["master-0"]["user_data"])["/etc/moorage/pki/mesos.key"]
        world.delete()
