"""Log lines for people, or in JSON. Either kind names the request, and the operation that it led to."""

import json
import logging
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from moorage.util import origin

MOST_BYTES = 10 * 1024 * 1024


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


class _RotatingHandler(logging.StreamHandler[TextIO]):
    """For a process whose standard output and error are its log, so that a crash's last lines are in there too."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A full disk, say. The line still goes to the old file if it can.
            if os.fstat(sys.stderr.fileno()).st_size > MOST_BYTES:
                with open_file(self._path) as file:
                    os.dup2(file.fileno(), sys.stdout.fileno())
                    os.dup2(file.fileno(), sys.stderr.fileno())
        super().emit(record)


def open_file(path: Path) -> TextIO:
    """For appending. A full log first takes the place of the one before it."""
    if path.exists() and path.stat().st_size > MOST_BYTES:
        path.replace(path.with_name(f"{path.name}.1"))
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w")


def set_up(level: str, form: str, file: Path | None = None) -> None:
    """`file` is where standard error already leads, if that is ours to rotate."""
    handler = _RotatingHandler(file) if file else logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=form == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("moorage").setLevel(level.upper())
