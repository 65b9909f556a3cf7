"""What Magnum's drivers keep in the management cluster beside a Cluster: its credential, keys and Helm release."""

import base64
import gzip
import json
from collections.abc import Sequence
from contextlib import suppress

import yaml

from moorage.drivers.cluster_api import names
from moorage.drivers.cluster_api.management import Management
from moorage.drivers.contract import Cluster, Credential, MoorageError
from moorage.kube import objects
from moorage.kube.api import KNOWN, MERGE_PATCH, Api, KubeError
from moorage.kube.objects import Object
from moorage.model.provenance import Maker

_FILE = "clouds.yaml"
_RESOURCE_SETS = f"addons.{names.CORE}/v1beta2"


def credential(management: Management, cluster: Cluster) -> Credential | None:
    """The one that the provider uses."""
    if not (secret := management.fetch("Secret", names.namespace(cluster), _credential_name(cluster))):
        return None
    (auth,) = _logins(clouds := _clouds(secret))
    with suppress(KeyError):
        return Credential(
            id=auth["application_credential_id"], secret=auth["application_credential_secret"], user_id=""
        )
    raise MoorageError(
        f"The Secret {_credential_name(cluster)} holds no application credential for {', '.join(clouds['clouds'])}"
    )


def set_credential(management: Management, cluster: Cluster, new: Credential) -> None:
    if not (secret := management.fetch("Secret", names.namespace(cluster), _credential_name(cluster))):
        return
    for auth in _logins(clouds := _clouds(secret)):
        auth.update(application_credential_id=new.id, application_credential_secret=new.secret)
    patch = {"data": {_FILE: base64.b64encode(json.dumps(clouds).encode()).decode()}}
    path = KNOWN["Secret"].path(names.namespace(cluster), _credential_name(cluster))
    management.call(lambda api: api.send("PATCH", path, patch, media=MERGE_PATCH))


def remove(management: Management, cluster: Cluster) -> None:
    """Once the Cluster has gone. The release's record goes last, since it is the list of the rest."""
    namespace, name = names.namespace(cluster), names.of_cluster(cluster)

    async def delete_all(api: Api) -> None:
        releases, _ = await api.listing(KNOWN["Secret"], namespace, labelSelector=f"owner=helm,name={name}")
        keys, _ = await api.listing(KNOWN["Secret"], namespace, labelSelector=f"{names.CLUSTER_NAME}={name}")
        own = (cluster.uuid, f"{name}-cloud-provider")
        items = [
            *(item for release in releases for item in _manifest(release)),
            *({"apiVersion": _RESOURCE_SETS, "kind": "ClusterResourceSet", "metadata": {"name": item}} for item in own),
            *({"metadata": {"name": item}, "kind": "Secret"} for item in (*own, _credential_name(cluster))),
            *keys,
            *releases,
        ]
        for item in items:
            if resource := await api.resource_of({"apiVersion": "v1", **item}):
                try:
                    await api.send("DELETE", resource.path(namespace, item["metadata"]["name"]))
                except KubeError as error:
                    # Moorage's role need not reach every kind that a chart may hold, and none of those costs anything.
                    if error.status not in (403, 404):
                        raise

    management.call(delete_all)


def _credential_name(cluster: Cluster) -> str:
    assert cluster.provenance
    return f"{cluster.provenance.name}-cloud-{'credentials' if cluster.provenance.maker is Maker.HELM else 'config'}"


def _clouds(secret: Object) -> Object:
    return dict(yaml.safe_load(base64.b64decode(secret["data"][_FILE])))


def _logins(clouds: Object) -> list[dict[str, str]]:
    return [cloud["auth"] for cloud in clouds["clouds"].values()]


def _manifest(release: Object) -> Sequence[Object]:
    """Kubernetes encodes a Secret's data, which Helm has encoded already."""
    record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(release["data"]["release"]))))
    return objects.parse(record.get("manifest", "").encode())
