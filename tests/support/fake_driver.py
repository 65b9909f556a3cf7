"""A driver whose machines are files. The name of a cluster, a node group or an image says how it behaves.

fail*       its machines report a fault
stuck*      its machines boot only once the file `release-NAME` is in the driver's folder
slow*       starting its masters blocks until that file is there
small*      a group's third machine reports a fault
stubborn*   it cannot be deleted until that file is there
clinging*   its credential cannot be revoked
flaky*      its cloud does not answer every other call

An image is `ubuntu` (Kubernetes 1.34) or `WORD-1.NN`. With `noworkers` for WORD, only its masters work.
"""

import json
import re
import shutil
import time
import uuid
from datetime import UTC, datetime
from itertools import count

from moorage.drivers.contract import (
    Capability,
    ClusterType,
    Credential,
    Driver,
    Image,
    InvalidError,
    Machine,
    MoorageError,
    Observation,
    UnavailableError,
)


class FakeDriver(Driver):
    provides = (ClusterType("vm", "ubuntu", "kubernetes"),)
    capabilities = frozenset({Capability.ROTATE_CA, Capability.STOP})
    observe_every_seconds = 0.05
    _calls = count()

    def describe_image(self, image_id, coe, labels, caller):
        match = re.fullmatch(r"ubuntu|[a-z]+-(1\.\d+)", image_id)
        if not match:
            raise InvalidError(f"There is no image {image_id!r}")
        return Image("ubuntu", f"v{match[1] or '1.34'}.3")

    def check_template(self, template, caller):
        _known("flavor", template.flavor_id, "m1.small", "m1.large")
        _known("network", template.external_network_id, "public")
        _known("network_driver", template.network_driver, "flannel", "calico")

    def check_cluster(self, target, caller):
        cluster = target.cluster
        for group in cluster.nodegroups:
            _known("flavor", group.flavor_id, "m1.small", "m1.large")
        if cluster.node_count + cluster.master_count > 50:
            raise InvalidError("The cloud has room for 50 machines")
        _known("network", cluster.fixed_network, "public")

    def observe(self, target):
        cluster = target.cluster
        folder = self.context.folder / cluster.uuid
        if not folder.exists():
            return Observation(exists=False)
        machines = []
        for group, number in _machines(folder):
            try:
                facts = json.loads((folder / f"{group}.{number}").read_text())
            except FileNotFoundError:
                continue
            names = (cluster.name, group, facts.pop("image"))
            machines.append(
                Machine(
                    name=f"{group}.{number}",
                    nodegroup=group,
                    waiting_for="the release" if any(self._held(item, "stuck") for item in names) else None,
                    fault="it was told to fail" if _fails(names, number) else None,
                    log_tail="still booting",
                    certified_at=datetime.fromtimestamp(facts.pop("made"), UTC),
                    **facts,
                )
            )
        return Observation(
            exists=True,
            infrastructure_ready=True,
            machines=tuple(machines),
            has_kubernetes=False,
            api_address="https://127.0.0.1:1",
            stack_id=f"fake-{cluster.uuid}",
            coe_version=min((item.version for item in machines if item.nodegroup == "default-master"), default=None),
        )

    def ensure_infrastructure(self, target):
        self._call_cloud(target)
        (self.context.folder / target.cluster.uuid).mkdir(parents=True, exist_ok=True)

    def ensure_nodegroup(self, target, group):
        self._call_cloud(target)
        deadline = time.monotonic() + 300
        while self._held(target.cluster.name, "slow") and time.monotonic() < deadline:
            time.sleep(0.02)
        folder = self.context.folder / target.cluster.uuid
        numbers = [number for name, number in _machines(folder) if name == group.name]
        used = [*numbers, *(number for name, number in _machines(folder / "gone") if name == group.name)]
        first = max(used, default=-1) + 1
        for number in numbers:
            _change(folder / f"{group.name}.{number}", running=True)
        for number in range(first, first + group.node_count - len(numbers)):
            made_from = {"revision": group.revision, "image": group.image_id, "version": group.wanted_version}
            made_from["address"] = f"192.0.2.{1 + len(_machines(folder)) + len(_machines(folder / 'gone'))}"
            _change(folder / f"{group.name}.{number}", running=True, made=time.time(), **made_from)

    def delete_machine(self, target, group, name):
        self._call_cloud(target)
        folder = self.context.folder / target.cluster.uuid
        (folder / "gone").mkdir(exist_ok=True)
        if (folder / name).exists():
            (folder / name).rename(folder / "gone" / name)

    def delete_nodegroup(self, target, group):
        folder = self.context.folder / target.cluster.uuid
        for name, number in _machines(folder):
            if name == group.name:
                (folder / f"{name}.{number}").unlink()

    def stop(self, target):
        for path in (self.context.folder / target.cluster.uuid).glob("*.*"):
            _change(path, running=False)

    def issue_credential(self, cluster, caller):
        credential = Credential(id=f"{cluster.name}-{uuid.uuid4()}", user_id=caller.user_id, secret=SECRET)
        (self.context.folder / "credentials").mkdir(parents=True, exist_ok=True)
        (self.context.folder / "credentials" / credential.id).touch()
        return credential

    def rotate_credential(self, target):
        (self.context.folder / f"credential-{target.cluster.uuid}").write_text(target.credential.user_id)

    def revoke_credential(self, credential):
        if credential.id.startswith("clinging"):
            raise MoorageError("The cloud refuses")
        (self.context.folder / "credentials" / credential.id).unlink(missing_ok=True)

    def delete_infrastructure(self, target):
        self._call_cloud(target)
        if self._held(target.cluster.name, "stubborn"):
            raise MoorageError("The cloud refuses to remove the network")
        shutil.rmtree(self.context.folder / target.cluster.uuid, ignore_errors=True)

    def _held(self, name, prefix):
        return name.startswith(prefix) and not (self.context.folder / f"release-{name}").exists()

    def _call_cloud(self, target):
        if target.cluster.name.startswith("flaky") and next(self._calls) % 2 == 0:
            raise UnavailableError("The cloud answered 503")


SECRET = "a-secret-of-the-fake-cloud"


def machines(server, cluster):
    return [f"{group}.{number}" for group, number in _machines(server.home.driver_folder("fake") / cluster.uuid)]


def credentials(server, name):
    return [path.name for path in (server.home.driver_folder("fake") / "credentials").glob(f"{name}-*")]


def stop_machine(server, cluster, name):
    _change(server.home.driver_folder("fake") / cluster.uuid / name, running=False)


def age_machine(server, cluster, name, days):
    _change(server.home.driver_folder("fake") / cluster.uuid / name, made=time.time() - days * 86400)


def release(server, name):
    folder = server.home.driver_folder("fake")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"release-{name}").touch()


def _change(path, **facts):
    draft = path.with_name(f"draft-{uuid.uuid4()}")
    draft.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | facts))
    draft.rename(path)


def _machines(folder):
    parts = (path.name.rpartition(".") for path in folder.glob("*.*"))
    return sorted((group, int(number)) for group, _, number in parts)


def _fails(names, number):
    if names[2].startswith("noworkers") and names[1] != "default-master":
        return True
    return any(name.startswith("fail") or (name.startswith("small") and number >= 2) for name in names)


def _known(kind, name, *known):
    if name is not None and name not in known:
        raise InvalidError(f"There is no {kind} {name!r}")
