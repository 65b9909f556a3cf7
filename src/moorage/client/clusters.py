from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal

from moorage.client import patches
from moorage.client.operations import ChangingResource, OnProgress, Operations
from moorage.client.records import Cluster, Node, Operation, UpgradePlan, parse
from moorage.model.errors import MoorageError
from moorage.pki import certificates, kubeconfig

CaName = Literal["kubernetes", "etcd", "front-proxy"]
KUBECONFIG_LIFETIME = timedelta(hours=12)


class Clusters(ChangingResource):
    """Long work waits by default, for `timeout` seconds at most. With `wait=False` it returns once accepted."""

    def create(
        self,
        name: str,
        *,
        template: str,
        master_count: int = 1,
        node_count: int = 1,
        flavor_id: str | None = None,
        master_flavor_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
        **fields: str | int | bool | None,
    ) -> Cluster:
        """`fields` are any of the API's other fields, such as `merge_labels` or `create_timeout`."""
        body = {
            "name": name,
            "cluster_template_id": template,
            "master_count": master_count,
            "node_count": node_count,
            "flavor_id": flavor_id,
            "master_flavor_id": master_flavor_id,
            "labels": dict(labels or {}),
            **fields,
        }
        reply = self._connection.send("POST", "clusters", json=body)
        return self.get(self._follow(reply, wait, timeout, on_progress).cluster_id)

    def get(self, cluster: str) -> Cluster:
        return parse(Cluster, self._connection.get("clusters", cluster))

    def update(
        self,
        cluster: str,
        *,
        name: str | None = None,
        node_count: int | None = None,
        master_count: int | None = None,
        labels: Mapping[str, str] | None = None,
        set_labels: Mapping[str, str] | None = None,
        remove_labels: Sequence[str] = (),
        rollback: bool = False,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Cluster:
        """`labels` replaces them all. `node_count` is that of the default workers.

        With `rollback`, a change that fails is undone by a second operation, and still raises here.
        """
        fields = {"name": name, "node_count": node_count, "master_count": master_count}
        patch = patches.build({**fields, "labels": None if labels is None else dict(labels)}, set_labels, remove_labels)
        reply = self._connection.send("PATCH", "clusters", cluster, json=patch, params={"rollback": rollback})
        if patch:
            self._follow(reply, wait, timeout, on_progress)
        return self.get(reply.json()["uuid"])

    def resize(
        self,
        cluster: str,
        node_count: int,
        *,
        nodegroup: str | None = None,
        nodes_to_remove: Sequence[str] = (),
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Operation:
        """Of the default workers, unless `nodegroup` names another. A node is given by its name or address."""
        body = {"node_count": node_count, "nodegroup": nodegroup, "nodes_to_remove": list(nodes_to_remove)}
        reply = self._connection.send("POST", "clusters", cluster, "actions", "resize", json=body)
        return self._follow(reply, wait, timeout, on_progress)

    def plan_resize(
        self, cluster: str, node_count: int, *, nodegroup: str | None = None, nodes_to_remove: Sequence[str] = ()
    ) -> UpgradePlan:
        """Its warnings name the data that the resize would lose."""
        body = {"node_count": node_count, "nodegroup": nodegroup, "nodes_to_remove": list(nodes_to_remove)}
        return parse(UpgradePlan, self._call("POST", "clusters", cluster, "actions", "plan-resize", json=body))

    def upgrade(
        self,
        cluster: str,
        template: str,
        *,
        max_batch_size: int = 1,
        nodegroup: str | None = None,
        force: bool = False,
        rollback: bool = False,
        batch_minutes: int | None = None,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Operation:
        """With `rollback`, an upgrade that fails is undone by a second operation, and still raises here."""
        body = {"cluster_template": template, "max_batch_size": max_batch_size, "nodegroup": nodegroup}
        body |= {"force": force, "rollback": rollback, "timeout": batch_minutes}
        reply = self._connection.send("POST", "clusters", cluster, "actions", "upgrade", json=body)
        return self._follow(reply, wait, timeout, on_progress)

    def plan_upgrade(
        self, cluster: str, template: str, *, max_batch_size: int = 1, nodegroup: str | None = None
    ) -> UpgradePlan:
        """The pre-flight alone."""
        body = {"cluster_template": template, "max_batch_size": max_batch_size, "nodegroup": nodegroup}
        return parse(UpgradePlan, self._call("POST", "clusters", cluster, "actions", "plan-upgrade", json=body))

    def rotate_ca(
        self,
        cluster: str,
        *,
        service_account_key: bool = False,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Operation:
        """Replace the cluster's three CAs. Afterwards every earlier kubeconfig is refused.

        With `service_account_key`, so is every earlier token of a service account.
        """
        query = {"service_account_key": True} if service_account_key else {}
        reply = self._connection.send("PATCH", "certificates", cluster, params=query)
        return self._follow(reply, wait, timeout, on_progress)

    def stop(
        self, cluster: str, *, wait: bool = True, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> Operation:
        """Its volumes, its address and its kubeconfigs are kept for `start`."""
        reply = self._connection.send("POST", "clusters", cluster, "actions", "stop")
        return self._follow(reply, wait, timeout, on_progress)

    def start(
        self, cluster: str, *, wait: bool = True, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> Operation:
        reply = self._connection.send("POST", "clusters", cluster, "actions", "start")
        return self._follow(reply, wait, timeout, on_progress)

    def nodes(self, cluster: str) -> Sequence[Node]:
        return [parse(Node, item) for item in self._connection.get("clusters", cluster, "nodes")["nodes"]]

    def logs(self, cluster: str, node: str, *, lines: int = 100) -> Mapping[str, str]:
        """By program, the last lines that it has logged on that node."""
        return dict(self._connection.get("clusters", cluster, "nodes", node, "logs", lines=lines)["logs"])

    def render(self, name: str, *, template: str, **fields: object) -> Sequence[Mapping[str, Any]]:
        """What `create` would send to the driver's cloud, with secrets masked."""
        body = {"name": name, "cluster_template_id": template, **fields}
        return list(self._call("POST", "clusters", "actions", "render", json=body)["documents"])

    def rotate_credential(
        self, cluster: str, *, wait: bool = True, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> Operation:
        """Replace the cluster's cloud credential, and become its owner."""
        return self._follow(self._connection.send("PATCH", "credentials", cluster), wait, timeout, on_progress)

    def delete(
        self, cluster: str, *, wait: bool = True, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> Operation:
        return self._follow(self._connection.send("DELETE", "clusters", cluster), wait, timeout, on_progress)

    def wait(self, cluster: str, *, timeout: float | None = None, on_progress: OnProgress | None = None) -> Operation:
        """Wait for the cluster's newest operation, and so for all that came before it."""
        (newest,) = self._connection.get("clusters", cluster, "operations", limit=1)["operations"]
        return Operations(self._connection).wait(newest["id"], timeout=timeout, on_progress=on_progress)

    def load_image(
        self,
        cluster: str,
        archive: str | PathLike[str] | IO[bytes],
        *,
        name: str | None = None,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Operation:
        """Put the images of an OCI or Docker archive on every node. `name` renames its only image."""
        with Path(archive).open("rb") if isinstance(archive, str | PathLike) else nullcontext(archive) as file:
            upload: dict[str, Any] = {"params": {"name": name} if name else {}}
            upload["headers"] = {"Content-Type": "application/octet-stream"}
            upload["content"] = iter(lambda: file.read(1024 * 1024), b"")
            reply = self._connection.send("POST", "clusters", cluster, "actions", "load-image", **upload)
        return self._follow(reply, wait, timeout, on_progress)

    def ca(self, cluster: str, authority: CaName = "kubernetes") -> str:
        """The CA's certificate, in PEM."""
        return str(self._connection.get("certificates", cluster, ca_cert_type=authority)["pem"])

    def sign(
        self, cluster: str, csr: str, *, authority: CaName = "kubernetes", lifetime: timedelta | None = None
    ) -> str:
        """A certificate for the PEM request; for five years unless `lifetime` says less."""
        seconds = None if lifetime is None else int(lifetime.total_seconds())
        body = {"cluster_uuid": cluster, "csr": csr, "ca_cert_type": authority, "expires_in": seconds}
        return str(self._call("POST", "certificates", json=body)["pem"])

    def kubeconfig(self, cluster: str, *, lifetime: timedelta = KUBECONFIG_LIFETIME) -> str:
        """The text of an admin's kubeconfig. Its key is made here, and never reaches the server."""
        found = self.get(cluster)
        if not found.api_address:
            raise MoorageError(f"The cluster {found.name} has no API: it is {found.status} ({found.status_reason})")
        if not found.api_address.startswith("https://"):
            raise MoorageError(f"{found.name} does not run Kubernetes, so it has no kubeconfig; see: moorage env")
        request, key = certificates.new_admin_request()
        certificate = self.sign(found.uuid, request, lifetime=lifetime)
        return kubeconfig.render(found.name, found.api_address, self.ca(found.uuid), certificate, key)

    def list(self) -> list[Cluster]:
        return [parse(Cluster, item) for item in self._connection.get_all("clusters", "clusters", "detail")]
