"""The documents that need no token."""

from typing import Any

from fastapi import APIRouter, Request

from moorage.api.magnum import common, microversion

router = APIRouter(tags=["discovery"])
_COLLECTIONS = (
    "clustertemplates",
    "clusters",
    "certificates",
    "federations",
    "quotas",
    "mservices",
    "stats",
    "credentials",
    "operations",
)
_RESOURCES = {name: f"{name}/" for name in _COLLECTIONS} | {"nodegroups": "clusters/{cluster_id}/nodegroups"}


@router.get("/")
async def list_versions(request: Request) -> dict[str, Any]:
    version = {
        "id": "v1",
        "status": "CURRENT",
        "min_version": str(microversion.MINIMUM),
        "max_version": str(microversion.MAXIMUM),
        "links": [{"href": f"{common.base_url(request)}v1/", "rel": "self"}],
    }
    description = "Makes container clusters and keeps them running, through OpenStack Magnum's API."
    return {"name": "Moorage", "description": description, "versions": [version]}


@router.get("/v1")
async def show_version(request: Request) -> dict[str, Any]:
    base = common.base_url(request)
    return {
        "id": "v1",
        "media_types": [{"base": "application/json", "type": "application/vnd.openstack.magnum.v1+json"}],
        "links": [
            {"href": f"{base}v1/", "rel": "self"},
            {"href": f"{base}openapi.json", "rel": "describedby", "type": "application/json"},
        ],
        **{name: common.links(base, path) for name, path in _RESOURCES.items()},
    }


@router.get("/healthcheck")
async def check_health() -> dict[str, Any]:
    return {"detailed": False, "reasons": ["OK"]}
