"""What Magnum made for a cluster beside its machines, and would have removed with it."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from moorage.drivers.contract import Target
from moorage.drivers.openstack.connections import Cloud
from moorage.model.errors import MoorageError
from moorage.model.provenance import STATE_KEY
from moorage.operations.magnum import certificates
from moorage.operations.magnum.source import Source

_REFERENCES = ("ca_cert_ref", "magnum_cert_ref", "etcd_ca_cert_ref", "front_proxy_ca_cert_ref")
_TRUST = ("trust_id", "trustee_user_id", "trustee_password")


def as_state(source: Source, row: Mapping[str, Any]) -> dict[str, Any]:
    """For the cluster's state, from its row in Magnum's database. This is a stored format."""
    references = [row[name] for name in _REFERENCES if row.get(name)]
    facts = {name: row.get(name) for name in ("user_id", *_TRUST)}
    return {STATE_KEY: {"source": asdict(source), "certificates": references, **facts}}


def remove(target: Target, cloud: Cloud) -> list[str]:
    """Returns a remark on each thing that could not be removed. None of them keeps the cluster."""
    made, uuid, remarks = target.state.read().get(STATE_KEY, {}), target.cluster.uuid, []

    def keystone(method: str, path: str) -> Any:
        with cloud.as_service() as connection:
            reply = connection.session.request(f"{cloud.auth_url}/{path}", method, raise_exc=False)
            if reply.status_code != 404:
                connection.raise_for_status(reply)
            return reply.json() if reply.status_code == 200 else {}

    def application_credentials() -> None:
        for item in keystone("GET", path := f"users/{made['user_id']}/application_credentials").get(
            "application_credentials", ()
        ):
            if item["name"] == uuid or item["name"].startswith(f"magnum-{uuid}"):
                keystone("DELETE", f"{path}/{item['id']}")

    things: dict[str, Callable[[], object]] = {
        "trust": lambda: made["trust_id"] and keystone("DELETE", f"OS-TRUST/trusts/{made['trust_id']}"),
        "trustee": lambda: made["trustee_user_id"] and keystone("DELETE", f"users/{made['trustee_user_id']}"),
        "application credential": application_credentials,
        "stored certificates": lambda: certificates.delete(Source(**made["source"]), cloud, made["certificates"]),
    }
    for name, attempt in things.items() if made else ():
        try:
            attempt()
        except (MoorageError, OSError) as error:
            remarks.append(f"Could not remove Magnum's {name}: {error}")
    return remarks
