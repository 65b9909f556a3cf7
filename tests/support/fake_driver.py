"""A driver whose machines are empty files. The name of a cluster, or of a node group, says how it behaves.

fail*       its machines report a fault
stuck*      its machines boot only once the file `release-NAME` is in the driver's folder
slow*       starting its masters blocks until that file is there
small*      a group's third machine reports a fault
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
        _known("flavor", template.flavor_id, "m1.small", "m1.large")
        _known("network", template.external_network_id, "public")
        _known("network_driver", template.network_driver, "flannel", "calico")

    def check_cluster(self, cluster, template):
        for group in cluster.nodegroups:
            _known("flavor", group.flavor_id, "m1.small", "m1.large")
            _known("image", group.image_id, "ubuntu")
        if cluster.node_count + cluster.master_count > 50:
            raise InvalidError("The cloud has room for 50 machines")
        _known("network", cluster.fixed_network, "public")

    def observe(self, cluster):
        folder = self.context.folder / cluster.uuid
        if not folder.exists():
            return Observation(exists=False)
        machines = [
            Machine(
                name=f"{group}.{number}",
                nodegroup=group,
                running=not (folder / f"{group}.{number}").read_text(),
                address=f"192.0.2.{index}",
                waiting_for="the release" if any(self._held(item, "stuck") for item in (cluster.name, group)) else None,
                fault="it was told to fail" if _fails(cluster.name, group, number) else None,
                log_tail="still booting",
            )
            for index, (group, number) in enumerate(_machines(folder), 1)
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
        while self._held(target.cluster.name, "slow") and time.monotonic() < deadline:
            time.sleep(0.02)
        folder = self.context.folder / target.cluster.uuid
        numbers = [number for name, number in _machines(folder) if name == group.name]
        used = [*numbers, *(number for name, number in _machines(folder / "gone") if name == group.name)]
        first = max(used, default=-1) + 1
        for number in (*numbers, *range(first, first + group.node_count - len(numbers))):
            (folder / f"{group.name}.{number}").write_text("")

    def delete_machine(self, target, group, name):
        folder = self.context.folder / target.cluster.uuid
        (folder / "gone").mkdir(exist_ok=True)
        if (folder / name).exists():
            (folder / name).rename(folder / "gone" / name)

    def delete_nodegroup(self, cluster, group):
        folder = self.context.folder / cluster.uuid
        for name, number in _machines(folder):
            if name == group.name:
                (folder / f"{name}.{number}").unlink()

    def rotate_credential(self, target):
        (self.context.folder / f"credential-{target.cluster.uuid}").write_text(target.cluster.user_id)

    def delete_infrastructure(self, cluster):
        if self._held(cluster.name, "stubborn"):
            raise MoorageError("The cloud refuses to remove the network")
        shutil.rmtree(self.context.folder / cluster.uuid, ignore_errors=True)

    def _held(self, name, prefix):
        return name.startswith(prefix) and not (self.context.folder / f"release-{name}").exists()


def machines(server, cluster):
    return [f"{group}.{number}" for group, number in _machines(server.home.driver_folder("fake") / cluster.uuid)]


def stop_machine(server, cluster, name):
    (server.home.driver_folder("fake") / cluster.uuid / name).write_text("stopped")


def _machines(folder):
    parts = (path.name.rpartition(".") for path in folder.glob("*.*"))
    return sorted((group, int(number)) for group, _, number in parts)


def _fails(cluster, group, number):
    return any(name.startswith("fail") or (name.startswith("small") and number >= 2) for name in (cluster, group))


def release(server, name):
    folder = server.home.driver_folder("fake")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"release-{name}").touch()


def _known(kind, name, *known):
    if name is not None and name not in known:
        raise InvalidError(f"There is no {kind} {name!r}")
