"""One entry of the audit trail."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    uuid: str
    created_at: datetime
    request_id: str
    user_id: str
    user_name: str
    project_id: str
    action: str
    """The policy rule that was asked."""
    call: str
    subject: str | None
    outcome: Literal["accepted", "refused"]
    detail: str | None
