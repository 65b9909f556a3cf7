from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from moorage.api.magnum.common import NO_QUERY, Accepted, Body, Call, Link, Options, Text
from moorage.model.credentials import Authority
from moorage.model.errors import InvalidError, NotFoundError
from moorage.services import certificates

router = APIRouter(prefix="/certificates", tags=["certificates"])
_CAS = {"etcd": Authority.ETCD, "front-proxy": Authority.FRONT_PROXY, "front_proxy": Authority.FRONT_PROXY}
_FIVE_YEARS = 5 * 365 * 24 * 3600


class CaQuery(Options):
    ca_cert_type: str | None = None


class RotationQuery(Options):
    service_account_key: bool = Field(False, description="Also replace the key that signs service accounts' tokens")


class SigningRequest(Body):
    cluster_uuid: Text
    csr: str = Field(min_length=1, max_length=65536)
    ca_cert_type: Text | None = None
    expires_in: int | None = Field(None, ge=1, le=_FIVE_YEARS, description="Seconds; Moorage's own addition")


class Certificate(BaseModel):
    cluster_uuid: str
    pem: str
    links: list[Link]


class SignedCertificate(Certificate):
    csr: str
    ca_cert_type: str | None = None


@router.get("/{cluster}", response_model=Certificate)
def show_ca(call: Call, cluster: str, query: Annotated[CaQuery, Query()]) -> dict[str, Any]:
    return _record(call, *certificates.get_ca(call.context, call.caller, cluster, _kind(query.ca_cert_type)))


@router.post(
    "", status_code=201, response_model=SignedCertificate, response_model_exclude_unset=True, dependencies=NO_QUERY
)
def sign_certificate(call: Call, body: SigningRequest) -> dict[str, Any]:
    lifetime = timedelta(seconds=body.expires_in) if body.expires_in else None
    try:
        signed = certificates.sign(
            call.context, call.caller, body.cluster_uuid, _kind(body.ca_cert_type), body.csr, lifetime
        )
    except NotFoundError as error:  # The cluster is named in the body, so Magnum answers 400.
        raise InvalidError(str(error)) from error
    return body.model_dump(include={"csr", "ca_cert_type"}, exclude_none=True) | _record(call, *signed)


@router.patch("/{cluster}", status_code=202)
def rotate_ca(call: Call, cluster: str, query: Annotated[RotationQuery, Query()]) -> Accepted:
    operation = certificates.rotate_cas(call.context, call.caller, cluster, account_key=query.service_account_key)
    return call.accepted(operation)


def _kind(name: str | None) -> Authority:
    """As in Magnum, any other name means the Kubernetes CA."""
    return _CAS.get(name or "", Authority.KUBERNETES)


def _record(call: Call, cluster_id: str, pem: str) -> dict[str, Any]:
    return {"cluster_uuid": cluster_id, "pem": pem, "links": call.links(f"certificates/{cluster_id}")}
