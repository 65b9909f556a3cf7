"""The settings `heat_*`."""

from pydantic import BaseModel, Field

from moorage.config.types import CommaList, FullPath


class HeatSettings(BaseModel):
    enabled_definitions: CommaList[str] = Field(
        ["kubernetes-fedora-coreos", "kubernetes-flatcar", "swarm-fedora-coreos", "mesos-ubuntu"],
        description="The template definitions that new clusters may use; the first that provides a type is chosen",
    )
    template_files: dict[str, FullPath] = Field(
        {}, description="By a definition's name, a Heat template to use in the place of its own"
    )
    etcd_discovery_url: str | None = Field(
        None,
        description="An etcd discovery service, with `{size}` for the number of masters. Else membership is static",
    )
    swarm_discovery_url: str | None = Field(
        None, description="A swarm's `discovery_url`, with `{cluster_id}`, for a template of your own that uses one"
    )
    cloud_provider: bool = Field(
        True,
        description="The default of the label `cloud_provider_enabled`, for new Kubernetes clusters",
    )
    addons: FullPath | None = Field(
        None, description="An Armada manifest to replace the default cloud controller, CSI drivers and other add-ons"
    )
    boot_timeout_minutes: int = Field(20, ge=1, le=720, description="How long a new server has to start its programs")
    downloads_url: str | None = Field(
        None,
        description="A mirror from which nodes get Kubernetes, etcd and the CNI plug-ins, if their image lacks them",
    )
