"""The settings `hosts_*`."""

from pydantic import BaseModel, Field


class HostsSettings(BaseModel):
    downloads_url: str | None = Field(
        None, description="A mirror of the makers' static builds. With it, every host gets those"
    )
    patience_seconds: float = Field(
        30, ge=0, description="How long a host that is to be freed may be unreachable before it is left for later"
    )
