"""What an operator chooses for the Heat driver."""

from pydantic import BaseModel, Field

from moorage.config.types import CommaList, FullPath


class HeatSettings(BaseModel):
    """Part of the server's settings."""

    heat_enabled_definitions: CommaList[str] = Field(
        ["kubernetes-fedora-coreos", "kubernetes-flatcar", "swarm-fedora-coreos", "mesos-ubuntu"],
        description="The template definitions that new clusters may use; the first that provides a type is chosen",
    )
    heat_template_files: dict[str, FullPath] = Field(
        {}, description="By a definition's name, a Heat template to use in the place of its own"
    )
    heat_etcd_discovery_url: str | None = Field(
        None,
        description="An etcd discovery service, with `{size}` for the number of masters. Else membership is static",
    )
    heat_swarm_discovery_url: str | None = Field(
        None, description="A swarm's `discovery_url`, with `{cluster_id}`, for a template of your own that uses one"
    )
    heat_boot_timeout_minutes: int = Field(
        20, ge=1, le=720, description="How long a new server has to start its programs"
    )
    heat_downloads_url: str | None = Field(
        None,
        description="A mirror from which nodes get Kubernetes, etcd and the CNI plug-ins, if their image lacks them",
    )
