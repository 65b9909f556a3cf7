"""How the drivers reach the cloud. Callers' tokens come from the Keystone of the setting keystone_url."""

from typing import Literal

from pydantic import BaseModel, Field

from moorage.config.types import FullPath


class CloudSettings(BaseModel):
    """Part of the server's settings."""

    openstack_cloud: str | None = Field(
        None, description="The entry of clouds.yaml that holds Moorage's own account in the cloud"
    )
    openstack_clouds_file: FullPath | None = Field(
        None, description="That clouds.yaml, if it is not where OpenStack's clients look"
    )
    openstack_region: str | None = Field(None, description="The region that clusters are made in, if there are several")
    openstack_interface: Literal["public", "internal", "admin"] = Field(
        "public", description="Which of the catalog's endpoints Moorage calls. Clusters call the public ones"
    )
    openstack_ca_file: FullPath | None = Field(
        None, description="The authorities that sign the cloud's certificates, else keystone_ca_file. Clusters get them"
    )
