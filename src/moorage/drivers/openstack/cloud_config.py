"""The Secret from which the cloud controller and the CSI drivers learn of their cloud."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moorage.drivers.contract import Credential, Target, UnavailableError
from moorage.drivers.openstack.offer import OVN, Offer
from moorage.kube import background
from moorage.kube.api import KNOWN, MERGE_PATCH, Api, KubeError
from moorage.kube.connection import Access
from moorage.kube.objects import Object, dig

NAMESPACE, SECRET = "kube-system", "cloud-config"


@dataclass(frozen=True, kw_only=True)
class CloudFacts:
    auth_url: str
    external_network_id: str
    offer: Offer | None
    """None for a cluster that was made before Moorage asked."""
    wanted_provider: str | None
    algorithm: str
    monitors: bool
    network_name: str | None = None
    """The nodes' own, where they may have further ones."""

    @property
    def has_octavia(self) -> bool:
        return self.offer is None or self.offer.balancer_providers is not None

    @property
    def provider(self) -> str | None:
        return self.offer.balancer_provider(self.wanted_provider) if self.offer else self.wanted_provider


def data(cloud: CloudFacts, credential: Credential, region: str | None, ca_bundle: str) -> dict[str, str]:
    """A Secret's: cloud.conf for the cloud controller and Cinder, and the rest for Manila."""
    sections: dict[str, dict[str, Any]] = {
        "Global": {
            "auth-url": cloud.auth_url,
            "application-credential-id": credential.id,
            "application-credential-secret": credential.secret,
            "region": region,
            "ca-file": "/etc/config/cacert" if ca_bundle else None,
        },
        "LoadBalancer": {
            # The cloud controller would exit.
            "enabled": None if cloud.has_octavia else False,
            "floating-network-id": cloud.external_network_id,
            "lb-provider": cloud.provider,
            # OVN has only the one.
            "lb-method": "SOURCE_IP_PORT" if cloud.provider == OVN else cloud.algorithm,
            "create-monitor": cloud.monitors,
            # OVN keeps the client's address, to which the node ports may be closed.
            "manage-security-groups": cloud.provider == OVN or None,
        },
        "Networking": {"internal-network-name": cloud.network_name or None},
        "BlockStorage": {"ignore-volume-az": bool(cloud.offer and not cloud.offer.zones_match) or None},
    }
    for_manila = {
        "os-authURL": cloud.auth_url,
        **({"os-region": region} if region else {}),
        "os-applicationCredentialID": credential.id,
        "os-applicationCredentialSecret": credential.secret,
        **({"os-certAuthority": ca_bundle} if ca_bundle else {}),
    }
    conf = "".join(
        f"[{title}]\n" + "".join(_line(key, item) for key, item in lines.items() if item is not None)
        for title, lines in sections.items()
        if set(lines.values()) != {None}
    )
    files = {"cloud.conf": conf, **({"cacert": ca_bundle} if ca_bundle else {}), **(for_manila if cloud.offer else {})}
    return encoded(files)


def encoded(files: Mapping[str, str]) -> dict[str, str]:
    return {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}


def secret(held: Mapping[str, str]) -> Object:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET, "namespace": NAMESPACE}, "data": held}


def renew(target: Target, address: str, new: Object, credential_id: str) -> None:
    """Puts the Secret in place, and restarts what mounts it, since each reads it only as it starts."""
    api = Api(Access.as_admin(address, target.keys))
    restart = {"spec": {"template": {"metadata": {"annotations": {"moorage/credential": credential_id}}}}}

    async def replace() -> None:
        try:
            await api.apply(new)
            for resource in (KNOWN["Deployment"], KNOWN["DaemonSet"], KNOWN["StatefulSet"]):
                for item in (await api.listing(resource, NAMESPACE))[0]:
                    volumes = dig(item, "spec", "template", "spec", "volumes", default=())
                    if any(dig(volume, "secret", "secretName") == SECRET for volume in volumes):
                        path = resource.path(NAMESPACE, item["metadata"]["name"])
                        await api.send("PATCH", path, restart, media=MERGE_PATCH)
        except KubeError as error:
            raise UnavailableError(str(error)) if error.status >= 500 else error from None
        finally:
            await api.close()

    background.run(replace())


def _line(key: str, value: object) -> str:
    """The format has JSON's escapes for a quote and a backslash, and none for other alphabets."""
    return f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
