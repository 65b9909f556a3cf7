from typing import Any

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from moorage.api.magnum.common import NO_QUERY, Accepted, Call, Time, wrapping
from moorage.model.snapshot import Cause
from moorage.services import snapshots

router = APIRouter(prefix="/clusters/{cluster}", tags=["snapshots"], dependencies=NO_QUERY)
_FILE = "application/octet-stream"


class Snapshot(BaseModel):
    id: str
    cluster_id: str
    created_at: Time
    cause: Cause
    coe_version: str | None
    size: int
    sha256: str = Field(description="With the size, of the file as it is downloaded")


class AcceptedSnapshot(Accepted):
    snapshot_id: str = Field(description="It is listed once the operation has succeeded")


class SecretsEncryption(BaseModel):
    configuration: str | None = Field(description="For --encryption-provider-config; null if Secrets are not encrypted")


@router.get("/snapshots", **wrapping("snapshots", Snapshot, paged=False))
def list_snapshots(call: Call, cluster: str) -> dict[str, Any]:
    """The newest first."""
    found = snapshots.list_snapshots(call.context, call.caller, cluster)
    return {"snapshots": [{**vars(item), "id": item.uuid} for item in found]}


@router.post("/snapshots", status_code=202)
def create_snapshot(call: Call, cluster: str) -> AcceptedSnapshot:
    operation, snapshot_id = snapshots.create_snapshot(call.context, call.caller, cluster)
    return AcceptedSnapshot(uuid=call.accepted(operation).uuid, snapshot_id=snapshot_id)


@router.delete("/snapshots/{snapshot}", status_code=204)
def delete_snapshot(call: Call, cluster: str, snapshot: str) -> None:
    snapshots.delete_snapshot(call.context, call.caller, cluster, snapshot)


@router.get("/snapshots/{snapshot}/file", response_class=StreamingResponse, responses={200: {"content": {_FILE: {}}}})
def download_snapshot(call: Call, cluster: str, snapshot: str) -> StreamingResponse:
    """Decrypted, as `etcdctl snapshot save` wrote it."""
    found, contents = snapshots.download(call.context, call.caller, cluster, snapshot)
    headers = {"Content-Length": str(found.size), "Moorage-Sha256": found.sha256}
    return StreamingResponse(contents, media_type=_FILE, headers=headers)


@router.post("/snapshots/{snapshot}/actions/restore", status_code=202)
def restore_snapshot(call: Call, cluster: str, snapshot: str) -> Accepted:
    """Every change to the cluster's objects since is undone. The contents of volumes are not part of it."""
    return call.accepted(snapshots.restore(call.context, call.caller, cluster, snapshot))


@router.get("/secrets-encryption")
def show_secrets_encryption(call: Call, cluster: str) -> SecretsEncryption:
    return SecretsEncryption(configuration=snapshots.secrets_configuration(call.context, call.caller, cluster))
