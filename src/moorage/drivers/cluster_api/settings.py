"""The settings `cluster_api_*`."""

from ipaddress import IPv4Network

from pydantic import BaseModel, Field, field_validator

from moorage.config.types import CommaList, FullPath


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
    default_labels: dict[str, str] = Field(
        {}, description="Labels for new clusters that do not set them. A cluster keeps those that it was made with"
    )
    allowed_cidrs: CommaList[IPv4Network] = Field(
        [], description="Where Moorage and the management cluster call from; added to `api_master_lb_allowed_cidrs`"
    )
    autoscaler_image: str = Field(
        "registry.k8s.io/autoscaling/cluster-autoscaler", description="cluster-autoscaler's image, without a tag"
    )

    @field_validator("default_labels", mode="before")
    @classmethod
    def _as_labels(cls, given: object) -> object:
        """TOML has numbers and booleans, and a label is text."""
        if not isinstance(given, dict):
            return given
        if "auto_scaling_enabled" in given:
            raise ValueError("auto_scaling_enabled can have no default, since each group needs bounds of its own")
        return {key: str(value).lower() if isinstance(value, int) else value for key, value in given.items()}
