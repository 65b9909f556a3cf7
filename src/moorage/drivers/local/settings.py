"""The settings `local_*`."""

from pydantic import BaseModel, Field

from moorage.config.types import FullPath


class LocalSettings(BaseModel):
    egress: bool = Field(True, description="Whether nodes can connect beyond this machine. Read as a cluster starts")
    allow_non_admins: bool = Field(
        False, description="Let members use the local driver, and so act as the server's user"
    )
    cgroup_parent: FullPath | None = Field(
        None, description="A delegated cgroup v2 folder to make clusters under, instead of systemd scopes"
    )
