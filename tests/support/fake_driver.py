"""A driver whose machines are empty files. A cluster's name says how it behaves.

fail*       its machines report a fault
stuck*      its machines boot only once the file `release-NAME` is in the driver's folder
slow*       starting its masters blocks until that file is there
stubborn*   it cannot be deleted until that file is there
"""

import shutil
import time

from moorage.drivers.contract import ClusterType, Driver, InvalidError, Machine, MoorageError, Observation


class FakeDriver(Driver):
    provides = (ClusterType("vm", "ubuntu", "kubernetes"),)
    observe_every_seconds = 0.05

    def image_os(self, image_id):
        _known("image", image_id, "ubuntu")
        return "ubuntu"

    def check_template(self, template):
        _known("flavor", template.flavor_id, "m1.small")
        _known("network", template.external_network_id, "public")
        _known("network_driver", template.network_driver, "flannel", "calico")

    def check_cluster(self, cluster, template):
        _known("flavor", cluster.flavor_id, "m1.small")
        _known("network", cluster.fixed_network, "public")

    def observe(self, cluster):
        folder = self.context.folder / cluster.uuid
        if not folder.exists():
            return Observation(exists=False)
        machines = [
            Machine(
                name=path.name,
                nodegroup=path.name.rpartition(".")[0],
                running=True,
                address=f"192.0.2.{index}",
                waiting_for="the release" if self._held(cluster, "stuck") else None,
                fault="it was told to fail" if cluster.name.startswith("fail") else None,
                log_tail="still booting",
            )
            for index, path in enumerate(sorted(folder.glob("*")), 1)
        ]
        return Observation(
            exists=True,
            infrastructure_ready=True,
            machines=tuple(machines),
            has_kubernetes=False,
            api_address="https://127.0.0.1:1",
            stack_id=f"fake-{cluster.uuid}",
            coe_version="v1.34.3",
        )

    def ensure_infrastructure(self, target):
        (self.context.folder / target.cluster.uuid).mkdir(parents=True, exist_ok=True)

    def ensure_nodegroup(self, target, group):
        deadline = time.monotonic() + 300
        while self._held(target.cluster, "slow") and time.monotonic() < deadline:
            time.sleep(0.02)
        for index in range(group.node_count):
            (self.context.folder / target.cluster.uuid / f"{group.name}.{index}").touch()

    def delete_nodegroup(self, cluster, group):
        for path in (self.context.folder / cluster.uuid).glob(f"{group.name}.*"):
            path.unlink()

    def delete_infrastructure(self, cluster):
        if self._held(cluster, "stubborn"):
            raise MoorageError("The cloud refuses to remove the network")
        shutil.rmtree(self.context.folder / cluster.uuid, ignore_errors=True)

    def _held(self, cluster, prefix):
        return cluster.name.startswith(prefix) and not (self.context.folder / f"release-{cluster.name}").exists()


def release(server, name):
    folder = server.home.driver_folder("fake")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"release-{name}").touch()


def _known(kind, name, *known):
    if name is not None and name not in known:
        raise InvalidError(f"There is no {kind} {name!r}")
