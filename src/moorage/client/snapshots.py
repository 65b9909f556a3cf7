import hashlib
import tempfile
from os import PathLike
from pathlib import Path

from moorage.client.operations import ChangingResource, OnProgress
from moorage.client.records import Operation, Snapshot, parse
from moorage.model.errors import MoorageError


class Snapshots(ChangingResource):
    """A snapshot is named by its id, or by the first eight characters of that."""

    def create(self, cluster: str, *, timeout: float | None = None, on_progress: OnProgress | None = None) -> Snapshot:
        """Returns once it is verified and stored."""
        reply = self._connection.send("POST", "clusters", cluster, "snapshots")
        self._follow(reply, True, timeout, on_progress)
        return self.get(reply.json()["uuid"], reply.json()["snapshot_id"])

    def start(self, cluster: str) -> Operation:
        """As `create`, but it returns once the request is accepted."""
        return self._follow(self._connection.send("POST", "clusters", cluster, "snapshots"), False, None, None)

    def get(self, cluster: str, snapshot: str) -> Snapshot:
        found = [item for item in self.list(cluster) if item.id.startswith(snapshot.strip().lower())]
        if len(found) != 1 or len(snapshot.strip()) < 8:
            raise MoorageError(
                f"The cluster {cluster} has no snapshot {snapshot!r}; see: moorage snapshot list {cluster}"
            )
        return found[0]

    def delete(self, cluster: str, snapshot: str) -> None:
        self._connection.send("DELETE", "clusters", cluster, "snapshots", snapshot)

    def download(self, cluster: str, snapshot: str, file: str | PathLike[str]) -> None:
        """A private file, which plain etcd can restore. It appears whole, or not at all."""
        path, digest = Path(file), hashlib.sha256()
        with tempfile.TemporaryDirectory(prefix=".moorage-", dir=path.parent) as folder:
            (draft := Path(folder, "draft")).touch(mode=0o600)
            stream = self._connection.stream("GET", "clusters", cluster, "snapshots", snapshot, "file")
            with stream as reply, draft.open("wb") as output:
                for piece in reply.iter_bytes():
                    digest.update(piece)
                    output.write(piece)
            if digest.hexdigest() != reply.headers["Moorage-Sha256"]:
                raise MoorageError("The snapshot was damaged on its way; download it again")
            draft.replace(path)

    def secrets_encryption(self, cluster: str) -> str | None:
        """The EncryptionConfiguration with which another API server can read a snapshot's Secrets."""
        configuration: str | None = self._connection.get("clusters", cluster, "secrets-encryption")["configuration"]
        return configuration

    def restore(
        self,
        cluster: str,
        snapshot: str,
        *,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Operation:
        """Undo every change to the cluster's objects since. The contents of volumes are not part of it."""
        reply = self._connection.send("POST", "clusters", cluster, "snapshots", snapshot, "actions", "restore")
        return self._follow(reply, wait, timeout, on_progress)

    def list(self, cluster: str) -> list[Snapshot]:
        """The newest first."""
        return [parse(Snapshot, item) for item in self._connection.get("clusters", cluster, "snapshots")["snapshots"]]
