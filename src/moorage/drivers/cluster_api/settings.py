"""The settings `cluster_api_*`."""

from pydantic import BaseModel, Field

from moorage.config.types import FullPath


class ClusterApiSettings(BaseModel):
    kubeconfig: FullPath | None = Field(
        None, description="The management cluster: the current context of this kubeconfig"
    )
    addons: FullPath | None = Field(
        None, description="An Armada manifest to replace the default network plug-in, cloud controller and CSI driver"
    )
    reach_clusters: bool = Field(
        True,
        description="Whether Moorage can call the clusters' own APIs. If not, add-ons are the operator's to install",
    )
