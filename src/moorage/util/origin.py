"""Which request, or which operation, the running code serves: for logs, traces and the audit trail."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from moorage.model.identity import Caller


@dataclass
class Origin:
    request_id: str
    call: str = ""
    """The method and the path."""
    operation_id: str | None = None
    caller: Caller | None = None
    action: str = ""
    subject: str | None = None
    detail: str | None = None
    is_audited: bool = False
    warnings: list[str] = field(default_factory=list)
    """For the reply, and for the events of its operation."""

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def note_question(self, caller: Caller, rule: str, target: object) -> None:
        """The first rule that a request is held to names what it does."""
        if self.caller is None:
            self.caller, self.action = caller, rule
        if self.subject is None and hasattr(target, "uuid"):
            self.subject = f"{getattr(target, 'name', '')} {target.uuid}".strip()


current: ContextVar[Origin | None] = ContextVar("origin", default=None)
