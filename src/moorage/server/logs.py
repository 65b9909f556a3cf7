"""Log lines for people, or in JSON. Either kind names the request, and the operation that it led to."""

import json
import logging
from datetime import UTC, datetime

from moorage.util import origin


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        cause = origin.current.get()
        if not self._as_json:
            return super().format(record) + (f" [{cause.request_id}]" if cause and cause.request_id else "")
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": cause and cause.request_id,
            "operation_id": cause and cause.operation_id,
            "user_id": cause and cause.caller and cause.caller.user_id,
            "exception": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({name: value for name, value in fields.items() if value})


def set_up(level: str, form: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=form == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("moorage").setLevel(level.upper())
