"""A cluster as the API shows it: with its groups' totals in place of the groups."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from moorage.model.status import Status


class ClusterOverview(Struct, frozen=True, gc=False):
    """A frozen dataclass takes twenty times as long to make, which a page of them would notice."""

    master_count: int
    master_addresses: Sequence[str]
    node_count: int
    node_addresses: Sequence[str]
    template_labels: Mapping[str, str]
    # The rest are the columns of those names.
    uuid: str
    name: str
    project_id: str
    user_id: str
    cluster_template_id: str
    template_as_sent: str
    driver: str
    create_timeout: int
    keypair: str | None
    flavor_id: str | None
    master_flavor_id: str | None
    docker_volume_size: int | None
    fixed_network: str | None
    fixed_subnet: str | None
    floating_ip_enabled: bool
    master_lb_enabled: bool
    discovery_url: str | None
    labels: Mapping[str, str]
    status: Status
    status_reason: str | None
    health_status: str | None
    health_status_reason: Mapping[str, str]
    stack_id: str | None
    api_address: str | None
    coe_version: str | None
    container_version: str | None
    created_at: datetime
    updated_at: datetime | None
